package kanban

import (
	"errors"
	"math"
	"strings"
	"testing"
)

func TestImportRefusesWhatNoVerbWouldTake(t *testing.T) {
	b, long := newBoard(t, t.TempDir()), strings.Repeat("x", maxText+1)
	good := Task{ID: "good", Title: "good", Status: Ready}
	for expected, c := range map[string]Contents{
		"needs a title":             {Tasks: []Task{{ID: "a"}}},
		"the body has":              {Tasks: []Task{{ID: "a", Title: "a", Body: long}}},
		"without NUL":               {Tasks: []Task{{ID: "a", Title: "a", Command: "\x00"}}},
		"max_runtime_seconds":       {Tasks: []Task{{ID: "a", Title: "a", MaxRuntimeSeconds: math.MaxInt64}}},
		"unlike -1":                 {Tasks: []Task{{ID: "a", Title: "a", ConsecutiveFailures: -1}}},
		"cannot be the id":          {Tasks: []Task{{ID: "../a", Title: "a"}}},
		"two tasks":                 {Tasks: []Task{good}},
		"two runs":                  {Runs: []Run{{ID: 1, TaskID: "good"}, {ID: 1, TaskID: "good"}}},
		"the comment has":           {Comments: []Comment{{TaskID: "good", Body: long}}},
		"event 9223372036854775807": {Events: []Event{{ID: math.MaxInt64, TaskID: "good"}}}, // after which no event would fit
		"upgrade Berth":             {Version: contentsVersion + 1},
	} {
		c.Tasks = append(c.Tasks, good)
		if _, err := b.Import(t.Context(), c); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if left := must[Contents](t)(b.Export(t.Context())); len(left.Tasks)+len(left.Events) > 0 {
		t.Errorf("the board has %+v", left)
	}
}

func TestImportRepairsWithoutLoss(t *testing.T) {
	b, title := newBoard(t, t.TempDir()), strings.Repeat("é", maxLine)
	done := must[ImportResult](t)(b.Import(t.Context(),
		Contents{Tasks: []Task{{ID: "a", Title: title, Body: "body", Assignee: "../up", Status: Ready, WorkerPID: 7}}}))
	got := must[Task](t)(b.Task(t.Context(), "a"))
	if len(got.Title) > maxLine || got.Body != title+"\n\nbody" || got.Assignee != "" || got.WorkerPID != 0 || len(done.Notes) != 2 {
		t.Errorf("got %+v, %q", got, done.Notes)
	}
}

func TestATaskShowsItsWorkersPID(t *testing.T) {
	b, task := newBoard(t, t.TempDir()), must[Task](t)
	id := task(b.Create(t.Context(), Draft{Title: "a"})).ID
	run := task(b.Claim(t.Context(), id, Claim{})).CurrentRunID
	must[any](t)(nil, b.Update(t.Context(), func(tx *Tx) error { tx.RecordSpawn(tx.GetRun(run), "job", 42, ""); return nil }))
	running, done := task(b.Task(t.Context(), id)), task(b.Move(t.Context(), id, Move{Action: Complete, Summary: "made"}))
	for expected, task := range map[string]Task{`"worker_pid":42`: running, `"worker_pid":null`: done} {
		if text := must[[]byte](t)(task.MarshalJSON()); !strings.Contains(string(text), expected) {
			t.Errorf("%s lacks %s", text, expected)
		}
	}
}
