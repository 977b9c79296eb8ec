package kanban

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

var addFixture = flag.Bool("add-fixture", false, "store a board of the present format in testdata")

func fixturePath(version int) string { return fmt.Sprintf("testdata/board-%d.db.gz", version) }

// populateBoard gives a board one of every kind of record.
func populateBoard(t *testing.T, b *Board) {
	ctx, task := t.Context(), must[Task](t)
	parent := task(b.Create(ctx, Draft{Title: "parent 任务", Command: "make", Assignee: "coder", Skills: []string{"go"}, IdempotencyKey: "key"}))
	child := task(b.Create(ctx, Draft{Title: "child", Parents: []string{parent.ID}, Workspace: "worktree:/repo"}))
	task(b.Claim(ctx, parent.ID, Claim{}))
	must[Comment](t)(b.Comment(ctx, child.ID, "me", "a comment"))
	must[any](t)(nil, b.SetSetting(ctx, SettingName, "Fixture"))
}

// Every format that was ever released must open, and work.
func TestStoredBoardsOpen(t *testing.T) {
	if *addFixture {
		b := newBoard(t, t.TempDir())
		populateBoard(t, b)
		var packed bytes.Buffer
		must[any](t)(nil, b.Close())
		w := gzip.NewWriter(&packed)
		must[int](t)(w.Write(must[[]byte](t)(os.ReadFile(b.Path()))))
		must[any](t)(nil, w.Close())
		must[any](t)(nil, os.WriteFile(fixturePath(schemaVersion), packed.Bytes(), 0o644))
	}
	schema := func(b *Board) string {
		return must[string](t)(viewValue(t.Context(), b, func(tx *Tx) (string, error) {
			return strings.Join(tx.queryTexts("SELECT sql FROM sqlite_schema ORDER BY name"), "\n"), nil
		}))
	}
	for version := 1; version <= schemaVersion; version++ {
		root, ctx := t.TempDir(), t.Context()
		packed := must[*gzip.Reader](t)(gzip.NewReader(bytes.NewReader(must[[]byte](t)(os.ReadFile(fixturePath(version))))))
		must[any](t)(nil, os.WriteFile(filepath.Join(root, "kanban.db"), must[[]byte](t)(io.ReadAll(packed)), 0o600))
		b := newBoard(t, root)
		if got, expected := schema(b), schema(newBoard(t, t.TempDir())); got != expected {
			t.Errorf("format %d migrates to\n%s\nwant\n%s", version, got, expected)
		}
		parent := must[Task](t)(b.Create(ctx, Draft{Title: "again", IdempotencyKey: "key"}))
		must[Task](t)(b.Move(ctx, parent.ID, Move{Action: Complete, RunID: 1, Summary: "made", Metadata: json.RawMessage(`{"n":1}`)}))
		ready := must[[]Task](t)(b.List(ctx, Filter{Status: Ready}))
		text := must[string](t)(b.BuildWorkerContext(ctx, ready[0].ID))
		for _, expected := range []string{"parent 任务", "made", `{"n":1}`, "a comment", "wt/" + ready[0].ID} {
			if !strings.Contains(text, expected) {
				t.Errorf("format %d: the child's briefing lacks %q:\n%s", version, expected, text)
			}
		}
	}
}

func TestFormat2LosesOnlyTheStaleCopyOfAResult(t *testing.T) {
	b := newBoard(t, t.TempDir())
	reopened := taskIn(t, b, Ready).ID
	done := taskIn(t, b, Ready).ID
	for _, id := range []string{reopened, done} {
		must[Task](t)(b.Move(t.Context(), id, Move{Action: Complete, Summary: "result"}))
	}
	must[Task](t)(b.Move(t.Context(), reopened, Move{Action: Reopen}))
	must[any](t)(nil, b.conn.Exec(`UPDATE tasks SET result = 'result'; DROP INDEX tasks_updated; ALTER TABLE tasks DROP COLUMN requeue_count;
		ALTER TABLE tasks DROP COLUMN cooldown_count; ALTER TABLE tasks DROP COLUMN image;
		ALTER TABLE tasks DROP COLUMN snapshot; PRAGMA user_version = 2`))

	migrated := newBoard(t, b.Root)
	for id, expected := range map[string]string{reopened: "", done: "result"} {
		if detail := must[Detail](t)(migrated.GetDetail(t.Context(), id)); detail.Task.Result != expected || detail.Runs[0].Summary != "result" {
			t.Errorf("got %+v, expected the result %q", detail, expected)
		}
	}
}

// The fixture was written by `berth kanban boards export` of release 1.0.
func TestAStoredExportImportsWhole(t *testing.T) {
	var stored Contents
	must[any](t)(nil, json.Unmarshal(must[[]byte](t)(os.ReadFile("testdata/export-1.json")), &stored))
	b := newBoard(t, t.TempDir())
	must[ImportResult](t)(b.Import(t.Context(), stored))
	imported := must[Contents](t)(b.Export(t.Context()))
	imported.Events = imported.Events[:len(imported.Events)-1] // that of the import
	actual := must[[]byte](t)(json.Marshal(imported))
	if expected := must[[]byte](t)(json.Marshal(stored)); !bytes.Equal(actual, expected) {
		t.Errorf("got      %s\nexpected %s", actual, expected)
	}
}

func TestAFileThatCannotBeUsedIsLeftAlone(t *testing.T) {
	sql := func(script string) func(string, []byte) {
		return func(path string, _ []byte) {
			conn := must[*sqlite3.Conn](t)(sqlite3.Open(path))
			must[any](t)(nil, conn.Exec(script))
			must[any](t)(nil, conn.Close())
		}
	}
	rewrite := func(change func([]byte) []byte) func(string, []byte) {
		return func(path string, intactData []byte) { must[any](t)(nil, os.WriteFile(path, change(intactData), 0o600)) }
	}
	for name, c := range map[string]struct {
		corrupt  func(path string, intactData []byte)
		expected string
	}{
		"text":      {rewrite(func([]byte) []byte { return bytes.Repeat([]byte("not a database\n"), 500) }), "is damaged"},
		"one byte":  {rewrite(func([]byte) []byte { return []byte("x") }), "is damaged"},
		"cut short": {rewrite(func(b []byte) []byte { return b[:len(b)/2] }), "is damaged"},
		"a bad page": {rewrite(func(b []byte) []byte {
			copy(b[len(b)-4096:], bytes.Repeat([]byte{0xff}, 4096))
			return b
		}), "is damaged"},
		"another program's": {sql("PRAGMA application_id = 0; PRAGMA user_version = 0"), "not a Berth board"},
		"newer":             {sql("PRAGMA user_version = 99"), "upgrade Berth"},
	} {
		b := newBoard(t, t.TempDir())
		populateBoard(t, b)
		must[any](t)(nil, b.Close())
		c.corrupt(b.Path(), must[[]byte](t)(os.ReadFile(b.Path())))
		before := must[[]byte](t)(os.ReadFile(b.Path()))
		if _, err := Open(b.Root, DefaultBoard); err == nil || !strings.Contains(err.Error(), c.expected) ||
			!strings.Contains(err.Error(), b.Path()) {
			t.Errorf("%s: got %v", name, err)
		}
		if !bytes.Equal(before, must[[]byte](t)(os.ReadFile(b.Path()))) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestJSONShowsEveryKeyAndAnyText(t *testing.T) {
	expected := Task{ID: "t_1", Title: "a \"b\" \\ \n\x1b <é>", Skills: []string{"x"}}
	text := must[[]byte](t)(expected.AppendJSON(nil))
	var got Task
	if err := json.Unmarshal(text, &got); err != nil || got.Title != expected.Title || got.Skills[0] != "x" {
		t.Errorf("%s reads as %+v, %v", text, got, err)
	}
	for _, part := range []string{`"assignee":null`, `"priority":0`, `"started_at":null`, `"consecutive_failures":0`} {
		if !bytes.Contains(text, []byte(part)) {
			t.Errorf("%s lacks %s", text, part)
		}
	}
}

func TestAFailureNamesTheFileOnce(t *testing.T) {
	b := newBoard(t, t.TempDir())
	for cause, expected := range map[error]string{sqlite3.FULL: "is full; free some space", sqlite3.READONLY: "readonly"} {
		if got := b.wrapError(b.wrapError(cause)).Error(); strings.Count(got, b.Path()) != 1 || !strings.Contains(got, expected) {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}
