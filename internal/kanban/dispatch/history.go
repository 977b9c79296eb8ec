package dispatch

import (
	"context"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

// readHistory describes the runs before the current one. It is zero once that one's worker may have started.
func (r *taskReconciler) readHistory(ctx context.Context) (history worker.History, err error) {
	task := r.w.Task
	if r.w.Run.Worker != kanban.WorkerPending {
		return history, nil
	}
	err = r.Board.View(ctx, func(tx *kanban.Tx) error {
		var previousStart int64
		for _, earlier := range tx.ListRuns(task.ID) {
			// An orchestrator's workspace must not replace that of a snapshot.
			isIgnored := task.Snapshot != "" && earlier.ClaimedFrom == kanban.Triage
			if earlier.ID < r.w.Run.ID && earlier.SeenAt != 0 && earlier.Worker != "" && !isIgnored {
				history.PreviousProfile = earlier.Profile
				previousStart = earlier.StartedAt
			}
		}
		if task.WorkspaceKind == kanban.Worktree {
			history.ResultBranch = tx.GetResultBranch(task)
			history.ParentBranches = tx.ListParentBranches(task, previousStart)
		}
		return nil
	})
	return history, err
}
