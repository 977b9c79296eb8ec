package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/kanban"
)

const (
	initialRetryDelay = 50 * time.Millisecond
	// maxRetryDelay bounds the wait before another try, and maxLockRetryDelay that for another process's lock.
	maxRetryDelay     = 10 * time.Second
	maxLockRetryDelay = 500 * time.Millisecond
)

// followTask reconciles the task until it needs nothing more, or ctx ends. It
// calls requestTick after each status check of a live worker, which a tick should evaluate.
func (r *taskReconciler) followTask(ctx context.Context, requestTick func()) {
	defer r.close()
	var logged string
	retry := backoff.Policy{Initial: initialRetryDelay, Max: maxRetryDelay}
	var delay time.Duration
	for {
		delay = retry.NextDelay(delay)
		err := r.withTaskLock(ctx, func(ctx context.Context) error { return r.reconcileUntilDone(ctx, requestTick) })
		if errors.Is(err, errTaskLocked) {
			delay = min(delay, maxLockRetryDelay)
			if err = r.reloadRun(ctx); err == nil && r.w != nil {
				err = errTaskLocked
			}
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errTaskLocked) && err.Error() != logged {
			logged = err.Error()
			r.log.Warn("cannot reach the worker; trying again", "error", err)
		}
		r.close()
		if backoff.Sleep(ctx, delay) != nil {
			return
		}
	}
}

func (r *taskReconciler) reconcileUntilDone(ctx context.Context, requestTick func()) error {
	for {
		changed := r.Board.Changed()
		if err := r.runPendingSteps(ctx); err != nil || r.w == nil {
			return err
		}
		if r.w.Run.Worker == kanban.WorkerExited { // a tick has yet to end its run
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := r.watchWorker(ctx); err != nil {
			return err
		}
		// A worker that is due to be killed is not polled, since it may not respond.
		if err := r.reloadRun(ctx); err != nil || r.w == nil {
			return err
		}
		if run := r.w.Run; run.EndedAt != 0 && run.StopAt <= r.Board.Clock().Unix() {
			continue
		}
		if err := r.recordLiveStatus(ctx); err != nil {
			return err
		}
		requestTick()
	}
}

// watchWorker returns when the worker has exited, its run has ended, or it is time to look at it or end it.
func (r *taskReconciler) watchWorker(parent context.Context) error {
	run := r.w.Run
	period := min(run.ClaimTTL/2, 300)
	if r.Policy.StaleSeconds > 0 {
		period = min(period, int64(r.Policy.StaleSeconds)/4)
	}
	due := run.SeenAt + max(period, 1)
	if run.EndedAt != 0 {
		due = run.StopAt
	}
	ctx, cancel := context.WithTimeout(parent, time.Unix(due, 0).Sub(r.Board.Clock()))
	defer cancel()
	go func() {
		_ = r.Board.WaitUntil(ctx, func(tx *kanban.Tx) (bool, error) { return tx.GetRun(run.ID).EndedAt != run.EndedAt, nil })
		cancel()
	}()
	if err := r.w.Wait(ctx); ctx.Err() == nil {
		return err
	}
	return parent.Err()
}
