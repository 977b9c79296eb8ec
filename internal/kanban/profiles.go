package kanban

import "context"

// CheckIdle refuses while a profile has a task running, or a worker that has not been released.
func (b *Board) CheckIdle(ctx context.Context, profile string) error {
	return b.View(ctx, func(tx *Tx) error { return tx.checkIdle(profile) })
}

func (tx *Tx) checkIdle(profile string) error {
	for _, id := range tx.queryTexts(`SELECT id FROM tasks WHERE status = 'running' AND assignee = ?1
		UNION ALL SELECT task_id FROM runs WHERE worker IN ('pending', 'starting', 'live', 'exited') AND profile = ?1 LIMIT 1`, profile) {
		return newRejection(ErrConflict, "profile %s is at work on %s of board %s; let it finish, or block it and run `berth kanban dispatch`",
			profile, id, tx.board.Slug)
	}
	return nil
}

// RenameProfile gives a profile's tasks and runs to its new name. It is no new
// assignment, so counts of failures and holds stay.
func (b *Board) RenameProfile(ctx context.Context, from, to string) error {
	return b.Update(ctx, func(tx *Tx) error {
		if err := tx.checkIdle(from); err != nil {
			return err
		}
		tasks := tx.execAndCount("UPDATE tasks SET assignee = ?2 WHERE assignee = ?1", from, to)
		tx.exec("UPDATE tasks SET implementer = ?2 WHERE implementer = ?1", from, to)
		tx.exec("UPDATE runs SET profile = ?2 WHERE profile = ?1", from, to)
		// Even with no task, this has dispatchers look at the profiles again.
		tx.RecordEvent("", 0, "profile_renamed", Payload{"from": from, "to": to, "tasks": tasks})
		return nil
	})
}

// UnassignProfile takes a profile's unfinished tasks away from it, and returns
// their ids. They are blocked, so that neither the default assignee nor a later
// profile of that name takes them up unasked. Finished tasks keep their history.
func (b *Board) UnassignProfile(ctx context.Context, profile string) ([]string, error) {
	return updateValue(ctx, b, func(tx *Tx) ([]string, error) {
		if err := tx.checkIdle(profile); err != nil {
			return nil, err
		}
		ids := tx.queryTexts("SELECT id FROM tasks WHERE assignee = ? AND status NOT IN ('done', 'archived') ORDER BY seq", profile)
		for _, id := range ids {
			t, err := tx.Assign(id, "", "profile delete")
			if _, refused := tx.findTransition(t, Block); err == nil && refused == nil {
				_, err = tx.Move(id, Move{Action: Block, Reason: "its profile, " + profile + ", was deleted; assign it and unblock it"})
			}
			if err != nil {
				return nil, err
			}
		}
		tx.exec("UPDATE tasks SET implementer = '' WHERE implementer = ?", profile)
		tx.exec("UPDATE runs SET worker = ?2 WHERE worker = ?3 AND profile = ?1", profile, WorkerRemoved, WorkerParked)
		return ids, nil
	})
}
