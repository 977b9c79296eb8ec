package kanban

import "context"

// Link makes child wait for parent. Linking twice is no error.
func (b *Board) Link(ctx context.Context, parent, child string) error {
	return b.Update(ctx, func(tx *Tx) error { return tx.Link(parent, child) })
}

// Link makes child wait for parent.
func (tx *Tx) Link(parent, child string) error {
	added, err := tx.addLink(Link{parent, child})
	if !added {
		return err
	}
	tx.RecordEvent(child, 0, "linked", Payload{"parent": parent, "child": child})
	tx.demoteTask(child)
	return nil
}

func (tx *Tx) addLink(l Link) (added bool, err error) {
	for _, id := range []string{l.ParentID, l.ChildID} {
		if !tx.hasTask(id) {
			return false, tx.newNotFoundError(id)
		}
	}
	// A parent that waits for nothing closes no cycle, so a chain grows as quickly at its start as at its end.
	waits := l.ParentID == l.ChildID || tx.queryNumber("SELECT 1 FROM links WHERE child_id = ? LIMIT 1", l.ParentID) != 0
	if waits && tx.queryNumber(`WITH RECURSIVE below(id) AS (SELECT ?1 UNION SELECT child_id FROM links JOIN below ON parent_id = below.id)
		SELECT 1 FROM below WHERE id = ?2 LIMIT 1`, l.ChildID, l.ParentID) != 0 {
		return false, newRejection(ErrConflict, "%s cannot wait for %s: that would make a cycle", l.ChildID, l.ParentID)
	}
	return tx.execAndCount("INSERT OR IGNORE INTO links VALUES (?, ?)", l.ParentID, l.ChildID) > 0, nil
}

// Unlink frees child from waiting for parent.
func (b *Board) Unlink(ctx context.Context, parent, child string) error {
	return b.Update(ctx, func(tx *Tx) error {
		if tx.execAndCount("DELETE FROM links WHERE parent_id = ? AND child_id = ?", parent, child) == 0 {
			return newRejection(ErrNotFound, "%.80s does not wait for %.80s", child, parent)
		}
		tx.RecordEvent(child, 0, "unlinked", Payload{"parent": parent, "child": child})
		tx.promoteTask(child)
		return nil
	})
}

// ListParents returns the tasks that a task waits for.
func (tx *Tx) ListParents(id string) []string {
	return tx.queryTexts("SELECT parent_id FROM links CROSS JOIN tasks ON id = parent_id WHERE child_id = ? ORDER BY seq", id)
}

// ListChildren returns the tasks that wait for a task.
func (tx *Tx) ListChildren(id string) []string {
	return tx.queryTexts("SELECT child_id FROM links CROSS JOIN tasks ON id = child_id WHERE parent_id = ? ORDER BY seq", id)
}

// UnfinishedParent names a task that this one still waits for, or is empty.
func (tx *Tx) UnfinishedParent(id string) string {
	for _, parent := range tx.queryTexts("SELECT id FROM links CROSS JOIN tasks ON id = parent_id "+
		"WHERE child_id = ? AND status NOT IN ('done', 'archived') LIMIT 1", id) {
		return parent
	}
	return ""
}

// promoteTask makes a todo task ready if it has nothing left to wait for.
func (tx *Tx) promoteTask(id string) {
	if tx.UnfinishedParent(id) == "" && tx.execAndCount("UPDATE tasks SET status = 'ready' WHERE id = ? AND status = 'todo'", id) > 0 {
		tx.RecordEvent(id, 0, "promoted", nil)
		tx.Promoted++
	}
}

// demoteTask makes a ready task wait if it has an unfinished parent.
func (tx *Tx) demoteTask(id string) {
	if parent := tx.UnfinishedParent(id); parent != "" &&
		tx.execAndCount("UPDATE tasks SET status = 'todo' WHERE id = ? AND status = 'ready'", id) > 0 {
		tx.RecordEvent(id, 0, "dependency_wait", Payload{"parent": parent})
	}
}
