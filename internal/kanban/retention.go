package kanban

import "context"

// ListCollectable returns the tasks that finished by a time and still have a
// workspace, once their workers are cleaned up and their children finished.
func (tx *Tx) ListCollectable(finishedBy int64) []Task {
	return queryRecords[Task](tx,
		`tasks WHERE id IN (SELECT task_id FROM runs WHERE worker IN ('parked', 'removed')) AND +status IN ('done', 'archived')
		AND NOT EXISTS (SELECT 1 FROM runs WHERE task_id = tasks.id AND (ended_at > ? OR +`+unreconciled+`))
		AND NOT EXISTS (SELECT 1 FROM links CROSS JOIN tasks c ON c.id = child_id WHERE parent_id = tasks.id AND c.status NOT IN ('done', 'archived'))
		ORDER BY seq`, finishedBy)
}

// The events that say whether the repository has a worktree's commits.
const (
	BranchFetched    = "branch_fetched"
	BranchNotFetched = "branch_not_fetched"
)

// HasUnfetchedCommits reports whether a task's copy may hold commits that its repository lacks.
func (tx *Tx) HasUnfetchedCommits(task string) bool {
	events := tx.ListEvents(EventFilter{Task: task, Kinds: []string{BranchFetched, BranchNotFetched}})
	return len(events) > 0 && events[len(events)-1].Kind == BranchNotFetched
}

// Fetch is the payload of a BranchFetched event. Events from 1.0 have only Branch.
type Fetch struct {
	// Branch is the repository's branch that received the commits, and Commit its new tip.
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Base is the last tip of the task's branch that no fetch for this task set.
	Base string `json:"base"`
}

// RecordFetch adds a BranchFetched event.
func (tx *Tx) RecordFetch(task string, run int64, fetch Fetch) {
	tx.RecordEvent(task, run, BranchFetched, Payload{"branch": fetch.Branch, "commit": fetch.Commit, "base": fetch.Base})
}

// ListFetches returns a task's fetches, oldest first.
func (tx *Tx) ListFetches(task string) []Fetch { return listPayloads[Fetch](tx, task, BranchFetched) }

// GetResultBranch returns the branch that has a task's latest commits.
func (tx *Tx) GetResultBranch(task Task) string {
	if fetches := tx.ListFetches(task.ID); len(fetches) > 0 {
		return fetches[len(fetches)-1].Branch
	}
	return task.BranchName
}

// MarkCollected records that nothing is left of a task's workers.
func (tx *Tx) MarkCollected(task string) {
	tx.exec("UPDATE runs SET worker = '' WHERE task_id = ? AND +worker IN ('parked', 'removed')", task)
	tx.exec("UPDATE tasks SET workspace_path = '' WHERE id = ? AND workspace_kind != 'dir'", task)
	tx.RecordEvent(task, 0, "workspace_removed", nil)
}

// PruneEvents deletes the events, from before a time, of finished tasks that have no workspace left.
func (tx *Tx) PruneEvents(before int64) int {
	return tx.execAndCount(`DELETE FROM events WHERE created_at < ? AND task_id NOT IN (
		SELECT id FROM tasks WHERE status NOT IN ('done', 'archived') UNION SELECT task_id FROM runs WHERE worker != '')`, before)
}

// ListUncollected names the tasks that have a worker, a sandbox or a workspace.
func (tx *Tx) ListUncollected() []string {
	return tx.queryTexts("SELECT DISTINCT +task_id FROM runs WHERE worker > ''")
}

// Delete removes an archived task, with its links, comments, runs and events.
func (b *Board) Delete(ctx context.Context, id string) error {
	return b.Update(ctx, func(tx *Tx) error {
		t, err := tx.Task(id)
		switch {
		case err != nil:
			return err
		case t.Status != Archived:
			return newRejection(ErrConflict, "%s is %s; archive it first", id, t.Status)
		case tx.queryNumber("SELECT 1 FROM runs WHERE task_id = ? AND worker != ''", id) != 0:
			return newRejection(ErrConflict, "%s still has a workspace; `berth kanban gc` removes it", id)
		}
		tx.exec("DELETE FROM links WHERE parent_id = ?1 OR child_id = ?1", id)
		for _, table := range []string{"comments", "runs", "events"} {
			tx.exec("DELETE FROM "+table+" WHERE task_id = ?", id)
		}
		tx.exec("DELETE FROM tasks WHERE id = ?", id)
		tx.RecordEvent(id, 0, "deleted", nil)
		return nil
	})
}
