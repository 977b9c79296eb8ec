package kanban

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func must[T any](t testing.TB) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newBoard(t testing.TB, root string) *Board {
	t.Helper()
	b := must[*Board](t)(Open(root, DefaultBoard))
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func assertStatus(t *testing.T, b *Board, id string, expected Status) Task {
	t.Helper()
	got := must[Task](t)(b.Task(t.Context(), id))
	if got.Status != expected {
		t.Fatalf("%s is %s, expected %s", got.Title, got.Status, expected)
	}
	return got
}

func assertRefusal(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, expected a refusal (%v) that says %q", err, kind, text)
	}
}

func TestChildrenWaitForParents(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	one, two := task(b.Create(ctx, Draft{Title: "one"})), task(b.Create(ctx, Draft{Title: "two"}))
	child := task(b.Create(ctx, Draft{Title: "child", Parents: []string{one.ID, two.ID}}))
	assertRefusal(t, b.Link(ctx, child.ID, one.ID), ErrConflict, "cycle")
	assertRefusal(t, b.Link(ctx, one.ID, one.ID), ErrConflict, "cycle")
	_, err := b.Move(ctx, child.ID, Move{Action: Complete})
	assertRefusal(t, err, ErrConflict, "waits for")

	task(b.Move(ctx, one.ID, Move{Action: Complete}))
	assertStatus(t, b, child.ID, Todo)
	task(b.Move(ctx, two.ID, Move{Action: Archive}))
	assertStatus(t, b, child.ID, Ready)
	task(b.Move(ctx, child.ID, Move{Action: Complete}))
	task(b.Move(ctx, one.ID, Move{Action: Reopen}))
	assertStatus(t, b, child.ID, Todo)
}

func TestWaitSeesAnotherConnection(t *testing.T) {
	root := t.TempDir()
	reader, writer := newBoard(t, root), newBoard(t, root)
	got := make(chan []Event)
	go func() {
		events, _ := reader.WaitForEvents(context.Background(), EventFilter{Kinds: []string{"commented"}, Assignee: "Coder"})
		got <- events
	}()
	task := must[Task](t)(writer.Create(t.Context(), Draft{Title: "x", Assignee: "coder"}))
	must[Comment](t)(writer.Comment(t.Context(), task.ID, "me", "hello"))
	if events := <-got; len(events) != 1 || string(events[0].Payload) != `{"author":"me"}` {
		t.Errorf("got %+v", events)
	}
}

func TestExportThenImportKeepsEverything(t *testing.T) {
	from, to, ctx, task := newBoard(t, t.TempDir()), newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	parent := task(from.Create(ctx, Draft{Title: "<parent>", Skills: []string{"go"}, Workspace: "worktree:/repo", IdempotencyKey: "k"}))
	child := task(from.Create(ctx, Draft{Title: "child", Parents: []string{parent.ID}, Priority: 3, Workspace: "dir:/srv"}))
	task(from.Claim(ctx, parent.ID, Claim{}))
	task(from.Move(ctx, parent.ID, Move{Action: Complete, Summary: "did it", Metadata: json.RawMessage(`{"n":1}`)}))
	must[Comment](t)(from.Comment(ctx, child.ID, "me", "hello"))

	var contents Contents
	must[any](t)(nil, json.Unmarshal(must[[]byte](t)(json.Marshal(must[Contents](t)(from.Export(ctx)))), &contents))
	first, again := must[ImportResult](t)(to.Import(ctx, contents)), must[ImportResult](t)(to.Import(ctx, contents))
	if first.Added != 2 || again.Added != 0 || again.Existing != 2 {
		t.Errorf("got %+v, then %+v", first, again)
	}
	for _, id := range []string{parent.ID, child.ID} {
		expected, _ := json.Marshal(must[Detail](t)(from.GetDetail(ctx, id)))
		if got, _ := json.Marshal(must[Detail](t)(to.GetDetail(ctx, id))); string(got) != string(expected) {
			t.Errorf("got  %s\nwant %s", got, expected)
		}
	}
	if tasks := must[[]Task](t)(to.List(ctx, Filter{})); len(tasks) != 2 || tasks[0].ID != child.ID {
		t.Errorf("got %+v", tasks)
	}
}
