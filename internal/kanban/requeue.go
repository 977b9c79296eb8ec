package kanban

import (
	"fmt"
	"slices"
)

// Every cycle of transitions returns a task to the queue. Between two moves by a person,
// the failure limit bounds the returns that are failures, and these bound all the others.
const (
	// MaxRequeues is how often workers and dispatchers may queue a task again.
	MaxRequeues = 20
	// MaxCooldowns is how often they may queue it with a hold. At the default cooldown_seconds that takes 25 hours.
	MaxCooldowns = 300
)

// isAutomatic reports whether a worker or a dispatcher makes the move.
func (m Move) isAutomatic() bool { return m.Automatic || !slices.Contains(manualActions, m.Action) }

// limitRequeues counts a move that has queued t again, and blocks t instead once a limit is reached.
func (tx *Tx) limitRequeues(t *Task, runID int64, m Move) {
	if !m.isAutomatic() {
		t.resetRequeueCounts()
		return
	}
	if m.FailureLimit > 0 || !slices.Contains([]Status{Ready, Review, Triage}, t.Status) {
		return
	}
	count := &t.RequeueCount
	limit := MaxRequeues
	if m.Hold != "" {
		count = &t.CooldownCount
		limit = MaxCooldowns
	}
	if *count < limit {
		*count++
		return
	}
	t.Status = Blocked
	t.HoldReason = ""
	t.HoldUntil = 0
	t.BlockReason = fmt.Sprintf("it was queued again %d times with no action by a person, last by %s; unblock it to continue", limit, m.Action)
	tx.RecordEvent(t.ID, runID, "gave_up", Payload{"limit": limit, "error": t.BlockReason})
}

func (t *Task) resetRequeueCounts() {
	t.RequeueCount = 0
	t.CooldownCount = 0
}

// needsManualAction is Task.NeedsManualAction in SQL.
const needsManualAction = "(status = 'review' AND assignee = '' OR status = 'triage' AND block_recurrences > 1)"

// NeedsManualAction reports whether dispatchers skip a task although they take others from its column:
// a review that has no reviewer, or a task that repeated blocks have sent to triage.
func (t Task) NeedsManualAction() bool {
	return t.Status == Review && t.Assignee == "" || t.Status == Triage && t.BlockRecurrences > 1
}
