package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

const (
	// refreshTimeout is how long a reader of the board waits for a sandbox to report its worker's status.
	refreshTimeout = 5 * time.Second
	// refreshInterval is the delay between two refreshes for a reader that follows the board.
	refreshInterval = time.Second
)

// ApplyTransition applies change in one transaction, and then ends the workers of the runs that it ended.
// Every front end changes a task's status through it. A worker that cannot be ended is reported to log, which may be nil.
func ApplyTransition(ctx context.Context, board *kanban.Board, log *slog.Logger, change func(*kanban.Tx) error) error {
	changed := map[string]bool{}
	err := board.Update(ctx, func(tx *kanban.Tx) error {
		lastEvent := tx.LastEvent()
		if err := change(tx); err != nil {
			return err
		}
		for _, event := range tx.ListEvents(kanban.EventFilter{After: lastEvent}) {
			changed[event.TaskID] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	d := Dispatcher{Board: board, Log: log}
	// The change is committed, so its workers are ended even if the caller disconnects.
	if err := d.stopWorkers(context.WithoutCancel(ctx), func(task string) bool { return changed[task] }); err != nil {
		d.getLogger().Warn("a worker may still be running", "error", err)
	}
	return nil
}

// MoveTask is ApplyTransition for one move of one task.
func MoveTask(ctx context.Context, board *kanban.Board, log *slog.Logger, id string, move kanban.Move) (task kanban.Task, err error) {
	if err := move.Action.CheckManual(); err != nil {
		return task, err
	}
	err = ApplyTransition(ctx, board, log, func(tx *kanban.Tx) (err error) {
		task, err = tx.Move(id, move)
		return err
	})
	return task, err
}

// ReconcileBoard records the workers that have exited while no gateway ran, ends their runs and cleans up after them.
// It starts nothing. Every front end calls it before it reads the board. Failures go to log, which may be nil.
func ReconcileBoard(ctx context.Context, board *kanban.Board, log *slog.Logger) {
	d := Dispatcher{Board: board, Log: log}
	tasks, err := d.listUnreconciled(ctx) // the caller's own read reports an unreadable board
	if err != nil || len(tasks) == 0 || IsRunning(board.Root) {
		return
	}
	if err := d.reconcileExits(ctx); err != nil && ctx.Err() == nil {
		d.getLogger().Warn("the status of running tasks may be outdated", "error", err)
	}
}

// StartRefreshing calls ReconcileBoard periodically, until ctx ends or stop is called.
func StartRefreshing(ctx context.Context, board *kanban.Board, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	group.Go(func() {
		for backoff.Sleep(ctx, refreshInterval) == nil {
			ReconcileBoard(ctx, board, log)
		}
	})
	return func() {
		cancel()
		group.Wait()
	}
}

func (d Dispatcher) reconcileExits(ctx context.Context) error {
	err := d.forEachReconciler(ctx, func(r *taskReconciler) error {
		if isOwnTask(r.task) {
			return nil
		}
		r.statusTimeout = refreshTimeout
		return r.runUnlessLocked(ctx, r.recordIfExited)
	})
	if err != nil {
		return err
	}
	if err := d.endExitedRuns(ctx); err != nil {
		return err
	}
	return d.stopWorkers(ctx, func(string) bool { return true })
}

// recordIfExited writes nothing about a live worker, so reading the board never makes a run stale.
func (r *taskReconciler) recordIfExited(ctx context.Context) error {
	runID, status, err := r.readWorkerStatus(ctx)
	if err != nil || runID == 0 || !status.Exited {
		return err
	}
	return r.recordExit(ctx, status)
}

// endExitedRuns leaves manual claims alone: only a dispatcher expires them.
func (d Dispatcher) endExitedRuns(ctx context.Context) error {
	var exited []kanban.ActiveTask
	err := d.Board.View(ctx, func(tx *kanban.Tx) error {
		exited = listExited(tx)
		return nil
	})
	if err != nil || len(exited) == 0 {
		return err
	}
	settings, err := loadSettings(d.Board.Root)
	if err != nil {
		return err
	}
	d.Policy = settings.policy
	return d.Board.Update(ctx, func(tx *kanban.Tx) error {
		_, _, err := d.endFinishedRuns(tx, listExited(tx))
		return err
	})
}

func listExited(tx *kanban.Tx) (exited []kanban.ActiveTask) {
	for _, active := range tx.ListActive() {
		if active.Run.Worker == kanban.WorkerExited {
			exited = append(exited, active)
		}
	}
	return exited
}

// stopWorkers ends the selected tasks' workers whose runs are over, and stops or removes their sandboxes.
func (d Dispatcher) stopWorkers(ctx context.Context, selected func(task string) bool) error {
	return d.forEachReconciler(ctx, func(r *taskReconciler) error {
		if !selected(r.task) || isOwnTask(r.task) {
			return nil
		}
		if err := r.reloadRun(ctx); err != nil || r.w == nil || r.w.Run.EndedAt == 0 {
			return err
		}
		r.stopOnly = true
		return r.reconcile(ctx)
	})
}

// isOwnTask reports whether this process belongs to the task's worker, and so would end itself with it.
func isOwnTask(task string) bool { return worker.ReadBinding().Task == task }

// reconcile runs runPendingSteps under the task's lock. While another process holds the lock, it waits
// only if a worker is due to start or end, since the holder may be a reader that does neither.
func (r *taskReconciler) reconcile(ctx context.Context) error {
	for range (backoff.Policy{Initial: lockRetryDelay, Max: initialRetryDelay, Timeout: maxStatusWait}).Attempts(ctx) {
		if err := r.withTaskLock(ctx, r.runPendingSteps); !errors.Is(err, errTaskLocked) {
			return err
		}
		if err := r.reloadRun(ctx); err != nil || r.w == nil {
			return err
		}
		run := r.w.Run
		dueToStart := run.Worker == kanban.WorkerPending && !r.stopOnly
		dueToEnd := run.Worker.MayBeAlive() && run.EndedAt != 0 && run.StopAt <= r.Board.Clock().Unix()
		if !dueToStart && !dueToEnd {
			return nil
		}
	}
	return errTaskLocked
}
