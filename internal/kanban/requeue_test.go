package kanban

import (
	"strings"
	"testing"
)

func TestAReviewLoopIsBlockedUntilAPersonActs(t *testing.T) {
	b := newBoard(t, t.TempDir())
	task := taskIn(t, b, Ready)
	for range 2 {
		runCount := 0
		for ; task.Status != Blocked && runCount <= 2*MaxRequeues; runCount++ {
			action := map[Status]Action{Ready: RequestReview, Review: RequestChanges}[task.Status]
			must[Task](t)(b.Claim(t.Context(), task.ID, Claim{}))
			task = must[Task](t)(b.Move(t.Context(), task.ID, Move{Action: action, Reviewer: "critic", Automatic: true}))
		}
		if runCount != MaxRequeues+1 || !strings.Contains(task.BlockReason, "no action by a person") {
			t.Fatalf("after %d runs: %+v", runCount, task)
		}
		must[Task](t)(b.Move(t.Context(), task.ID, Move{Action: Unblock, Automatic: true}))
		assertStatus(t, b, task.ID, Blocked)
		task = must[Task](t)(b.Move(t.Context(), task.ID, Move{Action: Unblock}))
	}
}

func TestAReviewWithoutAReviewerReturnsToTheImplementer(t *testing.T) {
	b := newBoard(t, t.TempDir())
	for _, actions := range [][]Action{{Complete}, {RequestChanges}, {Archive}, {Block, Promote}, {Complete, Reopen}} {
		task := must[Task](t)(b.Move(t.Context(), taskIn(t, b, Running).ID, Move{Action: RequestReview}))
		if !task.NeedsManualAction() {
			t.Errorf("%s reviews it", task.Assignee)
		}
		for _, action := range actions {
			task = must[Task](t)(b.Move(t.Context(), task.ID, Move{Action: action}))
		}
		if task.Assignee != "coder" {
			t.Errorf("after %v the assignee is %q", actions, task.Assignee)
		}
	}
}

func TestLatestSummaryIsTheCurrentResult(t *testing.T) {
	b := newBoard(t, t.TempDir())
	// A step is an action, with its summary after "=".
	for steps, expected := range map[string]string{
		"complete=one":                                "one",
		"complete=one archive":                        "one",
		"complete=one reopen":                         "",
		"complete=one reopen archive":                 "",
		"complete=one reopen complete":                "",
		"complete=one reopen complete=two":            "two",
		"block=one complete":                          "",
		"request-review=one":                          "one",
		"request-review=one complete":                 "one",
		"request-review=one request-changes=two":      "",
		"request-review=one complete reopen complete": "",
	} {
		id := taskIn(t, b, Running).ID
		for step := range strings.FieldsSeq(steps) {
			action, summary, _ := strings.Cut(step, "=")
			must[Task](t)(b.Move(t.Context(), id, Move{Action: Action(action), Summary: summary}))
		}
		detail := must[Detail](t)(b.GetDetail(t.Context(), id))
		if detail.LatestSummary != expected || detail.Task.Result != "" && detail.Task.Result != expected {
			t.Errorf("%s: got the summary %q and the result %q, expected %q", steps, detail.LatestSummary, detail.Task.Result, expected)
		}
	}
}
