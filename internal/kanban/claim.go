package kanban

import (
	"cmp"
	"context"
	"fmt"
	"os"
)

// DefaultClaimTTL is the number of seconds for which a claim holds without a heartbeat.
const DefaultClaimTTL = 900

// Claim asks for a task.
type Claim struct {
	// Profile defaults to the task's assignee.
	Profile string
	// TTL is in seconds, and defaults to DefaultClaimTTL.
	TTL int64
	// Dispatched means that a dispatcher will start a worker for the run.
	Dispatched bool
}

// Claim starts a run of a task, for a caller who does the work itself. Of
// several callers, one succeeds. The task's CurrentRunID names the run.
func (b *Board) Claim(ctx context.Context, id string, c Claim) (Task, error) {
	return updateValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Claim(id, c) })
}

// Claim starts a run of a task.
func (tx *Tx) Claim(id string, c Claim) (Task, error) {
	t, err := tx.Task(id)
	if err != nil {
		return t, err
	}
	rule, err := tx.findTransition(t, claim)
	if err != nil {
		return t, err
	}
	if tx.hasWorker(id) {
		return t, newRejection(ErrConflict, "the last worker of %s has not ended yet; `berth kanban dispatch` ends it", id)
	}
	run := Run{
		TaskID: id, Profile: cmp.Or(c.Profile, t.Assignee), ClaimedFrom: t.Status, StartedAt: tx.Now,
		ClaimTTL: cmp.Or(max(c.TTL, 0), DefaultClaimTTL),
	}
	if c.Dispatched {
		run.Worker = WorkerPending
	}
	host, _ := os.Hostname()
	t.Status = rule.to
	t.CurrentRunID = insertRecord(tx, "runs", &run)
	t.StartedAt = cmp.Or(t.StartedAt, tx.Now)
	t.ClaimLock = fmt.Sprintf("%s:%d", host, os.Getpid())
	t.ClaimExpires = tx.Now + run.ClaimTTL
	t.LastHeartbeatAt = 0
	t.HoldReason = ""
	t.HoldUntil = 0
	saveRecord(tx, "tasks", &t)
	tx.RecordEvent(id, t.CurrentRunID, rule.event, Payload{"lock": t.ClaimLock, "expires": t.ClaimExpires, "profile": run.Profile})
	return t, nil
}

// Heartbeat shows that a task's worker is alive, and renews its claim. A run that is set must be the current one.
func (b *Board) Heartbeat(ctx context.Context, id string, run int64, note string) (Task, error) {
	return updateValue(ctx, b, func(tx *Tx) (Task, error) {
		t, err := tx.GetOwnedTask(id, run)
		if err = cmp.Or(err, checkText("note", note, maxLine)); err != nil {
			return t, err
		}
		if t.Status != Running {
			return t, newRejection(ErrConflict, "%s is %s, and only a running task has a heartbeat", id, t.Status)
		}
		t.LastHeartbeatAt = tx.Now
		tx.renewClaim(&t, "heartbeat", Payload{"note": note})
		return t, nil
	})
}

func (tx *Tx) renewClaim(t *Task, event string, payload Payload) {
	t.ClaimExpires = tx.Now + tx.getLastRun(t.ID).ClaimTTL
	payload["expires"] = t.ClaimExpires
	saveRecord(tx, "tasks", t)
	tx.RecordEvent(t.ID, t.CurrentRunID, event, payload)
}

func (tx *Tx) getLastRun(task string) Run {
	for _, run := range queryRecords[Run](tx, "runs WHERE task_id = ? ORDER BY id DESC LIMIT 1", task) {
		return run
	}
	return Run{}
}

func (tx *Tx) hasWorker(task string) bool {
	return tx.queryNumber("SELECT 1 FROM runs WHERE task_id = ? AND +worker IN ('pending', 'starting', 'live')", task) != 0
}
