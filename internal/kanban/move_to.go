package kanban

import "slices"

// CheckStatus refuses a request that was made for a task with another status. An empty expected status matches any.
func (t Task) CheckStatus(expected Status) error {
	if expected != "" && expected != t.Status {
		return newRejection(ErrConflict, "%s is %s, and not %.40s as expected; nothing was changed", t.ID, t.Status, expected)
	}
	return nil
}

// ListTargets returns the statuses that MoveTo accepts for a task with this status.
func (s Status) ListTargets() []Status {
	return slices.DeleteFunc(slices.Clone(Statuses), func(target Status) bool {
		_, err := ActionFor(s, target)
		return err != nil && (s != Ready || target != Todo)
	})
}

// MoveTo gives a task the status target, or fails. It chooses move.Action itself.
// A task that is moved to Todo waits there until it is promoted, or its last unfinished parent finishes.
func (tx *Tx) MoveTo(id string, target Status, move Move) (Task, error) {
	task, err := tx.GetOwnedTask(id, move.RunID)
	if err != nil {
		return task, err
	}
	if err := task.CheckStatus(move.ExpectedStatus); err != nil {
		return task, err
	}
	// An action that queues a task may return it to a review or a triage, which the next action ends.
	for task.Status != Ready || target != Todo {
		if move.Action, err = ActionFor(task.Status, target); err != nil {
			return task, err
		}
		task, err = tx.Move(id, move)
		if err != nil || task.Status == target || target != Ready && target != Todo {
			return task, err
		}
		move = Move{Actor: move.Actor}
	}
	task.Status = Todo
	saveRecord(tx, "tasks", &task)
	tx.RecordEvent(id, 0, "demoted", Payload{"actor": move.Actor})
	return task, nil
}
