package kanban

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

// BlockDependency is the kind of block that ends by itself, when the task's parents finish.
const BlockDependency = "dependency"

// BlockNeedsInput is the kind of block that asks a person a question. However often it recurs, the task stays blocked.
const BlockNeedsInput = "needs_input"

// BlockKinds are the kinds of block.
var BlockKinds = []string{BlockNeedsInput, "capability", "transient", BlockDependency}

// Move requests a transition. Only Action is required.
type Move struct {
	Action Action `json:"action"`
	// ExpectedStatus lets a request that is repeated, or made from an outdated view, act at most once.
	ExpectedStatus Status `json:"expected_status,omitempty" doc:"If set, a task with another status is left as it is, with 409."`
	// RunID, if set, refuses the move unless that is the task's current run.
	RunID  int64  `json:"run_id,omitempty"`
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Summary and Metadata, a JSON object, are kept with the run and shown to the task's children.
	Summary  string          `json:"summary,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Result goes with Complete, Kind with Block, and Reviewer with RequestReview.
	Result   string `json:"result,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Reviewer string `json:"reviewer,omitempty"`

	// Automatic means that a worker or a dispatcher makes the move, which then counts towards MaxRequeues.
	Automatic bool `json:"-"`
	// EndedAt, if set, is when the run ended. It defaults to the time of the move.
	EndedAt int64 `json:"-"`
	// Grace is the number of seconds for which the run's worker may still run.
	Grace int64 `json:"-"`
	// FailureLimit, if set, counts the move as a failure, and blocks the task at that many in a row.
	FailureLimit int `json:"-"`
	// Hold, if set, is why the dispatcher leaves the task alone for HoldFor seconds.
	Hold    string `json:"-"`
	HoldFor int64  `json:"-"`
}

func (m *Move) normalizeFields() (err error) {
	if m.Metadata = bytes.TrimSpace(m.Metadata); len(m.Metadata) == 0 || string(m.Metadata) == "null" {
		m.Metadata = nil
	} else if m.Metadata[0] != '{' || !json.Valid(m.Metadata) {
		return newRejection(ErrInvalid, `the metadata must be a JSON object, such as {"tests": 12}, not %.80q`, m.Metadata)
	}
	if err := checkChoice("kind of block", m.Kind, BlockKinds); m.Kind != "" && err != nil {
		return err
	}
	m.Reviewer, err = normalizeAssignee(m.Reviewer)
	return cmp.Or(err, checkText("author", m.Actor, maxLine), checkText("reason", m.Reason, maxText), checkText("summary", m.Summary, maxText),
		checkText("metadata", string(m.Metadata), maxText), checkText("result", m.Result, maxText))
}

// Move applies a transition. It only changes the records: front ends call dispatch.MoveTask, which also ends the worker of a run.
func (tx *Tx) Move(id string, m Move) (Task, error) {
	t, err := tx.GetOwnedTask(id, m.RunID)
	if err = cmp.Or(err, m.normalizeFields()); err != nil {
		return t, err
	}
	if err := t.CheckStatus(m.ExpectedStatus); err != nil {
		return t, err
	}
	rule, err := tx.findTransition(t, m.Action)
	if err != nil {
		return t, err
	}
	run := tx.getLastRun(id)
	payload := Payload{"from": t.Status, "actor": m.Actor, "reason": m.Reason, "summary": m.Summary, "kind": m.Kind}
	if m.Action == Reopen {
		payload["previous_result"] = t.Result
	}
	m.EndedAt = cmp.Or(m.EndedAt, tx.Now)
	from := t.Status
	if err := tx.applyTransition(&t, run, rule, m); err != nil {
		return t, err
	}
	runID := tx.endRun(&t, run, rule, m)
	tx.RecordEvent(id, runID, rule.event, payload)
	tx.escalateTask(&t, runID, m)
	tx.limitRequeues(&t, runID, m)
	if t.Status == Ready && tx.UnfinishedParent(id) != "" {
		t.Status = Todo
	}
	saveRecord(tx, "tasks", &t)
	if m.Action == RequestChanges && m.Reason != "" {
		insertRecord(tx, "comments", &Comment{TaskID: id, Author: m.Actor, Body: m.Reason, CreatedAt: tx.Now})
	}
	return t, tx.cascadeStatus(t, from, m.isAutomatic())
}

// GetOwnedTask returns a task, but refuses if run is set and is not its current one.
func (tx *Tx) GetOwnedTask(id string, run int64) (Task, error) {
	t, err := tx.Task(id)
	if err == nil && run != 0 && run != t.CurrentRunID {
		return t, newRejection(ErrConflict, "run %d no longer holds %s, which is %s; stop working on it", run, id, t.Status)
	}
	return t, err
}

// applyTransition gives the task its new status, and the fields that go with the action.
func (tx *Tx) applyTransition(t *Task, last Run, rule transition, m Move) error {
	from := t.Status
	t.Status = rule.to
	t.BlockReason = ""
	t.HoldReason = ""
	t.HoldUntil = 0
	switch {
	case rule.to == origin:
		t.Status = cmp.Or(last.ClaimedFrom, Ready)
	case rule.to == resumed && tx.isRequeuedSince(last):
		t.Status = Ready
	case rule.to == resumed && last.ClaimedFrom == Triage && last.Outcome != "completed":
		t.Status = Triage
		t.BlockRecurrences = min(t.BlockRecurrences, 1) // or it would wait for a person again
	case rule.to == resumed && (last.Outcome == "review_requested" ||
		last.ClaimedFrom == Review && last.Outcome != "changes_requested" && last.Outcome != "completed"):
		t.Status = Review
	case rule.to == resumed:
		t.Status = Ready
	}
	if rule.resetsFailures {
		t.resetFailures()
	}
	if slices.Contains([]Action{Complete, Archive, Promote, Specify}, m.Action) { // these end a review that may have had no reviewer
		t.Assignee = cmp.Or(t.Assignee, t.Implementer)
	}
	switch m.Action {
	case Complete:
		t.CompletedAt = m.EndedAt
		t.Result = cmp.Or(m.Result, m.Summary)
		t.BlockKind = ""
		t.BlockRecurrences = 0
	case Reopen:
		t.CompletedAt = 0
		t.Assignee = cmp.Or(t.Implementer, t.Assignee)
		t.Implementer = ""
		t.Result = ""
	case Promote:
		t.Implementer = ""
	case Schedule:
		t.BlockReason = m.Reason
	case Block:
		if m.Kind == BlockDependency {
			// A parent may have finished just before its child could say that it waits.
			hasParentJustFinished := from == Running && tx.queryNumber("SELECT 1 FROM links CROSS JOIN tasks ON id = parent_id "+
				"WHERE child_id = ? AND completed_at >= ?", t.ID, last.StartedAt) != 0
			if !hasParentJustFinished && tx.UnfinishedParent(t.ID) == "" {
				return newRejection(ErrConflict, "%s has no unfinished parent to wait for; link one first, or block it with another kind", t.ID)
			}
			// A review or a split waits in its own column, or it would come back as the work itself.
			t.Status = cmp.Or(map[Status]Status{Running: last.ClaimedFrom, Review: Review}[from], Ready)
			break
		}
		if m.Kind == "" || m.Kind != t.BlockKind {
			t.BlockRecurrences = 0
		}
		t.BlockKind = m.Kind
		t.BlockReason = m.Reason
		t.BlockRecurrences++
	case Specify:
		if from == Running && last.ClaimedFrom != Triage {
			return newRejection(ErrConflict, "%s is being worked on, and is not in triage", t.ID)
		}
		t.BlockKind = ""
		t.BlockRecurrences = 0
		t.Implementer = ""
	case RequestReview:
		if from != Running || last.ClaimedFrom != Review {
			t.Implementer = t.Assignee
		}
		t.Assignee = m.Reviewer
	case RequestChanges:
		if from == Running && last.ClaimedFrom != Review {
			return newRejection(ErrConflict, "%s is being worked on, and is not under review", t.ID)
		}
		t.Assignee = cmp.Or(t.Implementer, t.Assignee)
		t.Implementer = ""
	}
	return nil
}

// isRequeuedSince reports whether a person has made the task ready since a run began,
// and so ended the review or the triage that the run was part of.
func (tx *Tx) isRequeuedSince(run Run) bool {
	return tx.queryNumber(`SELECT 1 FROM events WHERE task_id = ?1 AND kind IN ('reopened', 'specified', 'promoted') AND payload != ''
		AND id > (SELECT ifnull(min(id), 0) FROM events WHERE task_id = ?1 AND run_id = ?2) LIMIT 1`, run.TaskID, run.ID) != 0
}

// endRun closes the task's run. A handoff from a task that was never claimed gets a run to hold it.
func (tx *Tx) endRun(t *Task, run Run, rule transition, m Move) (id int64) {
	if t.CurrentRunID == 0 {
		hasHandoff := m.Summary != "" || m.Metadata != nil || m.Action == RequestReview || m.Action == RequestChanges
		// Without a run of its own, this completion would show the summary of the one before.
		supersedes := m.Action == Complete && run.Summary != "" && tx.isRequeuedSince(run)
		if !hasHandoff && !supersedes || rule.outcome == "" {
			return 0
		}
		run = Run{TaskID: t.ID, Profile: cmp.Or(t.Implementer, t.Assignee), StartedAt: tx.Now}
		run.ID = insertRecord(tx, "runs", &run)
	}
	run.EndedAt = m.EndedAt
	run.Outcome = rule.outcome
	run.Summary = cmp.Or(m.Summary, m.Result)
	run.Metadata = m.Metadata
	if slices.Contains(manualActions, m.Action) {
		run.Summary = cmp.Or(run.Summary, m.Reason)
	} else {
		run.Error = m.Reason
	}
	if run.Worker.MayBeAlive() {
		run.StopAt = tx.Now + m.Grace
	}
	saveRecord(tx, "runs", &run)
	t.CurrentRunID = 0
	t.ClaimLock = ""
	t.ClaimExpires = 0
	t.WorkerPID = 0
	return run.ID
}

// escalateTask takes a task that keeps failing, or keeps being blocked, out of the queue.
func (tx *Tx) escalateTask(t *Task, run int64, m Move) {
	if m.FailureLimit > 0 {
		t.ConsecutiveFailures++
		t.LastFailureError = m.Reason
	}
	switch {
	case m.FailureLimit > 0 && t.ConsecutiveFailures >= m.FailureLimit:
		t.Status = Blocked
		t.BlockReason = m.Reason
		tx.RecordEvent(t.ID, run, "gave_up", Payload{"failures": t.ConsecutiveFailures, "limit": m.FailureLimit, "error": m.Reason})
	case m.Hold != "" && m.HoldFor > 0:
		t.HoldReason = m.Hold
		t.HoldUntil = tx.Now + m.HoldFor
		t.LastFailureError = m.Reason
		tx.RecordEvent(t.ID, run, "respawn_guarded", Payload{"reason": m.Hold, "until": t.HoldUntil})
	case m.Action == Block && t.Status == Blocked && t.BlockRecurrences > 1 && t.BlockKind != BlockNeedsInput:
		t.Status = Triage
		tx.RecordEvent(t.ID, run, "block_loop_detected", Payload{"kind": t.BlockKind, "recurrences": t.BlockRecurrences})
	}
}

// cascadeStatus carries a change of status over to the task's children and sandboxes.
func (tx *Tx) cascadeStatus(t Task, from Status, automatic bool) error {
	switch {
	case t.Status.IsFinished() && !from.IsFinished():
		tx.exec("UPDATE runs SET worker = 'exited' WHERE task_id = ? AND +worker = 'parked'", t.ID)
		for _, child := range tx.ListChildren(t.ID) {
			tx.promoteTask(child)
		}
	case from.IsFinished() && !t.Status.IsFinished():
		for _, id := range tx.ListChildren(t.ID) {
			child, err := tx.Task(id)
			if action, undo := map[Status]Action{Done: Reopen, Running: Reclaim}[child.Status]; undo {
				_, err = tx.Move(id, Move{Action: action, Automatic: automatic, Reason: "its parent " + t.ID + " was reopened"})
			}
			if err != nil {
				return err
			}
			tx.demoteTask(id)
		}
	}
	return nil
}
