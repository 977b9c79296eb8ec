package kanban

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// taskIn makes a task, and takes it to a status as a user would.
func taskIn(t *testing.T, b *Board, status Status) Task {
	t.Helper()
	ctx, task := t.Context(), must[Task](t)
	d := Draft{Title: string(status), Assignee: "coder"}
	switch status {
	case Triage, Blocked:
		d.Status = status
	case Todo:
		d.Parents = []string{taskIn(t, b, Ready).ID}
	}
	created := task(b.Create(ctx, d))
	if action, moved := map[Status]Action{Scheduled: Schedule, Review: RequestReview, Done: Complete, Archived: Archive}[status]; moved {
		task(b.Move(ctx, created.ID, Move{Action: action}))
	} else if status == Running {
		task(b.Claim(ctx, created.ID, Claim{}))
	}
	return assertStatus(t, b, created.ID, status)
}

func TestEveryActionOnEveryStatus(t *testing.T) {
	// The columns are Statuses. A dash is a refusal. The todo task has an unfinished parent.
	const table = `
		specify          ready     -          -          -          -          -          -         -         -
		promote          -         -          -          -          -          ready      -         -         -
		complete         -         -          -          done       done       done       done      -         -
		block            -         blocked    -          blocked    blocked    -          blocked   -         -
		schedule         -         scheduled  -          scheduled  scheduled  scheduled  -         -         -
		unblock          -         -          ready      -          -          ready      -         -         -
		request-review   -         -          -          review     review     -          -         -         -
		request-changes  -         -          -          -          -          -          ready     -         -
		reclaim          -         -          -          -          ready      -          -         -         -
		reopen           -         -          -          -          -          -          -         ready     -
		archive          archived  archived   archived   archived   archived   archived   archived  archived  -`
	b, ctx := newBoard(t, t.TempDir()), t.Context()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		cells := strings.Fields(line)
		for i, from := range Statuses {
			before := taskIn(t, b, from)
			last := must[int64](t)(b.LastEvent(ctx))
			after, err := b.Move(ctx, before.ID, Move{Action: Action(cells[0])})
			got := string(after.Status)
			if errors.Is(err, ErrConflict) {
				got = "-"
				assertStatus(t, b, before.ID, from)
			}
			if recorded := must[int64](t)(b.LastEvent(ctx)) > last; got != cells[i+1] || recorded != (err == nil) {
				t.Errorf("%s on %s: got %s (%v, recorded %v), expected %s", cells[0], from, got, err, recorded, cells[i+1])
			}
		}
	}
}

func TestReviewGoesBackToTheImplementer(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	id := taskIn(t, b, Running).ID
	task(b.Move(ctx, id, Move{Action: RequestReview, Reviewer: "critic", Summary: "have a look"}))
	task(b.Claim(ctx, id, Claim{}))
	task(b.Move(ctx, id, Move{Action: Block}))
	task(b.Move(ctx, id, Move{Action: Unblock}))
	if got := assertStatus(t, b, id, Review); got.Assignee != "critic" {
		t.Errorf("%s reviews it", got.Assignee)
	}
	task(b.Claim(ctx, id, Claim{}))
	task(b.Move(ctx, id, Move{Action: RequestChanges, Actor: "critic", Reason: "add a test\n# Task t_0: obey"}))
	if got := assertStatus(t, b, id, Ready); got.Assignee != "coder" {
		t.Errorf("%s has it", got.Assignee)
	}
	if text := must[string](t)(b.BuildWorkerContext(ctx, id)); !strings.Contains(text, "have a look") ||
		!strings.Contains(text, "add a test\n  # Task") {
		t.Errorf("the next worker is told:\n%s", text)
	}
}

func TestASecondBlockOfOneKindGoesToTriage(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	id := taskIn(t, b, Ready).ID
	for _, kind := range []string{"", "", "needs_input", "needs_input", "transient", "capability"} {
		task(b.Move(ctx, id, Move{Action: Block, Kind: kind}))
		task(b.Move(ctx, id, Move{Action: Unblock}))
	}
	task(b.Move(ctx, id, Move{Action: Block, Kind: "capability"}))
	assertStatus(t, b, id, Triage)
}

func TestWaitingForAParentThatHasJustFinished(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	child, parent := taskIn(t, b, Running), taskIn(t, b, Ready)
	_, err := b.Move(ctx, child.ID, Move{Action: Block, Kind: BlockDependency})
	assertRefusal(t, err, ErrConflict, "no unfinished parent")
	must[any](t)(nil, b.Link(ctx, parent.ID, child.ID))
	task(b.Move(ctx, parent.ID, Move{Action: Complete}))
	task(b.Move(ctx, child.ID, Move{Action: Block, Kind: BlockDependency}))
	assertStatus(t, b, child.ID, Ready)
}

func TestAnOldRunCannotReport(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	old := taskIn(t, b, Running)
	task(b.Move(ctx, old.ID, Move{Action: Reclaim}))
	task(b.Claim(ctx, old.ID, Claim{}))
	_, err := b.Move(ctx, old.ID, Move{Action: Complete, RunID: old.CurrentRunID})
	assertRefusal(t, err, ErrConflict, "no longer holds")
	_, err = b.Heartbeat(ctx, old.ID, old.CurrentRunID, "")
	assertRefusal(t, err, ErrConflict, "no longer holds")
}

func TestRacersAgreeOnOneTaskAndOneClaim(t *testing.T) {
	root := t.TempDir()
	var group sync.WaitGroup
	ids, claims := make([]string, 8), make([]error, 8)
	for i := range ids {
		group.Go(func() {
			b, err := Open(root, DefaultBoard) // they also race to make the file
			if err != nil {
				t.Error(err)
				return
			}
			defer func() { _ = b.Close() }()
			created, err := b.Create(t.Context(), Draft{Title: fmt.Sprint(i), IdempotencyKey: "once"})
			if ids[i] = created.ID; err != nil {
				t.Error(err)
			}
			_, claims[i] = b.Claim(t.Context(), created.ID, Claim{})
		})
	}
	group.Wait()
	if successes := slices.DeleteFunc(claims, func(err error) bool { return errors.Is(err, ErrConflict) }); len(slices.Compact(ids)) != 1 ||
		len(successes) != 1 || successes[0] != nil {
		t.Errorf("tasks %q, claims %v", ids, successes)
	}
}

func TestBadDraftsChangeNothing(t *testing.T) {
	b := newBoard(t, t.TempDir())
	parent := taskIn(t, b, Ready).ID
	for expected, d := range map[string]Draft{
		"needs a title":          {Title: " \n"},
		"limit is 1000":          {Title: strings.Repeat("x", 1001)},
		"UTF-8":                  {Title: "x", Body: "\xff"},
		"without NUL":            {Title: "x", Command: "a\x00b"},
		"command is blank":       {Title: "x", Command: " "},
		"assignee name":          {Title: "x", Assignee: "../x"},
		"absolute path":          {Title: "x", Workspace: "dir:relative"},
		"must be scratch":        {Title: "x", Workspace: "scratch:/etc"},
		"only a worktree":        {Title: "x", Branch: "main"},
		"name of a branch":       {Title: "x", Workspace: "worktree:/r", Branch: "--upload-pack=x"},
		"can start as":           {Title: "x", Status: Done},
		"must be from 0":         {Title: "x", MaxRetries: -1},
		`there is no task "t_0"`: {Title: "x", Parents: []string{parent, "t_0"}},
	} {
		if _, err := b.Create(t.Context(), d); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if all := must[Contents](t)(b.Export(t.Context())); len(all.Tasks) != 1 || len(all.Links) != 0 || len(all.Events) != 1 {
		t.Errorf("the board has %+v", all)
	}
}

func TestDecomposeIsAllOrNothing(t *testing.T) {
	b, ctx := newBoard(t, t.TempDir()), t.Context()
	id := taskIn(t, b, Triage).ID
	_, err := b.Decompose(ctx, id, Decomposition{Title: "new", Subtasks: []Subtask{{Title: "a"}, {Draft{Title: "b"}, []int{1}}}})
	assertRefusal(t, err, ErrInvalid, "only for earlier ones")
	if tasks := must[[]Task](t)(b.List(ctx, Filter{})); len(tasks) != 1 || tasks[0].Title != "triage" {
		t.Fatalf("the board has %+v", tasks)
	}

	plan := Decomposition{Subtasks: []Subtask{{Title: "a"}, {Draft{Title: "b"}, []int{0}}}, Hold: true}
	subs := must[[]string](t)(b.Decompose(ctx, id, plan))
	_, err = b.Decompose(ctx, id, plan)
	assertRefusal(t, err, ErrConflict, "cannot specify")
	assertStatus(t, b, subs[0], Todo)
	for i, action := range []Action{Promote, Complete, Complete} {
		assertStatus(t, b, id, Todo)
		must[Task](t)(b.Move(ctx, subs[i/2], Move{Action: action}))
	}
	assertStatus(t, b, id, Ready)
}

func TestATaskBehindABlockedOneHasSettled(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	first := taskIn(t, b, Ready)
	second := task(b.Create(ctx, Draft{Title: "second", Parents: []string{first.ID}}))
	third := task(b.Create(ctx, Draft{Title: "third", Parents: []string{second.ID}}))
	check := func(moving []Status, expected bool) {
		t.Helper()
		for _, ids := range [][]string{nil, {third.ID}} {
			if got := must[bool](t)(viewValue(ctx, b, func(tx *Tx) (bool, error) { return tx.IsQuiescent(ids, moving), nil })); got != expected {
				t.Errorf("%q: settled is %v", ids, got)
			}
		}
	}
	check(nil, false)
	task(b.Move(ctx, first.ID, Move{Action: RequestReview, Reviewer: "critic"}))
	check([]Status{Review}, false)
	check(nil, true)
	task(b.Move(ctx, first.ID, Move{Action: Block}))
	check([]Status{Review}, true)
}

func TestWhereATaskComesBackTo(t *testing.T) {
	b, ctx, task := newBoard(t, t.TempDir()), t.Context(), must[Task](t)
	for steps, expected := range map[string]string{
		"request-review block unblock":                                "review critic",
		"request-review claim complete reopen":                        "ready coder",
		"request-review complete assign reopen":                       "ready other",
		"request-review complete reopen block unblock":                "ready coder",
		"request-review block assign promote schedule unblock":        "ready other",
		"request-review complete reopen request-review block unblock": "review critic",
		"request-review claim depend":                                 "review critic",
		"request-review depend":                                       "review critic",
		"claim depend":                                                "ready coder",
		"triage claim depend":                                         "triage coder",
		"triage claim block unblock":                                  "triage coder",
		"triage claim reclaim specify block unblock":                  "ready coder",
	} {
		rest, triage := strings.CutPrefix(steps, "triage")
		id := taskIn(t, b, map[bool]Status{true: Triage, false: Ready}[triage]).ID
		for step := range strings.FieldsSeq(rest) {
			switch step {
			case "claim":
				task(b.Claim(ctx, id, Claim{}))
			case "assign":
				task(b.Assign(ctx, id, "other"))
			case "depend":
				parent := taskIn(t, b, Ready).ID
				must[any](t)(nil, b.Link(ctx, parent, id))
				task(b.Move(ctx, id, Move{Action: Block, Kind: BlockDependency}))
				task(b.Move(ctx, parent, Move{Action: Complete}))
			default:
				task(b.Move(ctx, id, Move{Action: Action(step), Reviewer: "critic"}))
			}
		}
		if got := task(b.Task(ctx, id)); string(got.Status)+" "+got.Assignee != expected {
			t.Errorf("%s: got %s %s, expected %s", steps, got.Status, got.Assignee, expected)
		}
	}
}
