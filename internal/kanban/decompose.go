package kanban

import (
	"cmp"
	"context"
)

// maxSubtasks bounds one decomposition.
const maxSubtasks = 200

// Subtask is one part of a triage task.
type Subtask struct {
	Draft
	// After lists the earlier subtasks that it waits for, counting from 0.
	After []int
}

// Decomposition takes a task out of triage. With no subtasks it only specifies it.
type Decomposition struct {
	// RunID, if set, must be the task's current run.
	RunID int64
	Actor string
	Grace int64
	// Automatic means that a worker decomposes the task.
	Automatic bool
	// Title and Body, if set, replace the task's.
	Title, Body string
	Subtasks    []Subtask
	// Assignee is given the task itself, if it has none.
	Assignee string
	// Hold leaves the subtasks in todo until they are promoted by hand.
	Hold bool
}

// Decompose creates all of the subtasks or none. The task then waits for them.
func (b *Board) Decompose(ctx context.Context, id string, d Decomposition) (subtasks []string, err error) {
	if len(d.Subtasks) > maxSubtasks {
		return nil, newRejection(ErrInvalid, "there are %d subtasks, and the limit is %d", len(d.Subtasks), maxSubtasks)
	}
	return updateValue(ctx, b, func(tx *Tx) ([]string, error) {
		t, err := tx.GetOwnedTask(id, d.RunID)
		if err == nil {
			_, err = tx.Edit(id, Edit{Title: new(cmp.Or(d.Title, t.Title)), Body: new(cmp.Or(d.Body, t.Body))})
		}
		if err != nil {
			return nil, err
		}
		ids := []string{}
		for i, s := range d.Subtasks {
			s.Parents = tx.ListParents(id)
			for _, earlierIndex := range s.After {
				if earlierIndex < 0 || earlierIndex >= i {
					return nil, newRejection(ErrInvalid, "subtask %d can wait only for earlier ones, counting from 0, and not for %d", i, earlierIndex)
				}
				s.Parents = append(s.Parents, ids[earlierIndex])
			}
			sub, err := tx.Create(s.Draft)
			if err != nil {
				return nil, err
			}
			if d.Hold {
				tx.exec("UPDATE tasks SET status = 'todo' WHERE id = ? AND status = 'ready'", sub.ID)
			}
			ids = append(ids, sub.ID)
		}
		for _, sub := range ids {
			if err := tx.Link(sub, id); err != nil {
				return nil, err
			}
		}
		if len(ids) > 0 {
			tx.RecordEvent(id, d.RunID, "decomposed", Payload{"subtasks": ids})
		}
		t, err = tx.Move(id, Move{Action: Specify, RunID: d.RunID, Actor: d.Actor, Grace: d.Grace, Automatic: d.Automatic})
		if err == nil && t.Assignee == "" {
			_, err = tx.Assign(id, d.Assignee, "decompose")
		}
		return ids, err
	})
}
