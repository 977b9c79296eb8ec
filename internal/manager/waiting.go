package manager

import (
	"context"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
)

// WaitingTask is a task that does not start, and the reason.
type WaitingTask struct {
	ID     string
	Reason dispatch.WaitReason
}

// ExplainWaiting returns those of tasks that do not start, in the same order.
func ExplainWaiting(ctx context.Context, board *kanban.Board, tasks ...kanban.Task) ([]WaitingTask, error) {
	reasons, err := dispatch.ExplainWaiting(ctx, board, tasks...)
	var waiting []WaitingTask
	for _, task := range tasks {
		if reason, isWaiting := reasons[task.ID]; isWaiting {
			waiting = append(waiting, WaitingTask{ID: task.ID, Reason: reason})
		}
	}
	return waiting, err
}

// ExplainQueues is ExplainWaiting for the first limit tasks of each status.
func ExplainQueues(ctx context.Context, board *kanban.Board, limit int, statuses ...kanban.Status) ([]WaitingTask, error) {
	var tasks []kanban.Task
	for _, status := range statuses {
		queue, err := board.List(ctx, kanban.Filter{Status: status, Limit: limit})
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, queue...)
	}
	return ExplainWaiting(ctx, board, tasks...)
}
