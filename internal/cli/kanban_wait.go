package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/manager"
)

// exitUnfinished is the exit code of a wait after which a task is not done.
const exitUnfinished = 1

// noticeDelay is how long a wait lasts before it prints why tasks do not start.
const noticeDelay = 2 * time.Second

func (k *boardApp) newWaitVerb() *cobra.Command {
	var timeout duration
	var dispatching bool
	cmd := k.newVerb("wait [ID...]", "Wait until tasks are finished or need a person", cobra.ArbitraryArgs,
		func(ctx context.Context, ids []string) error {
			d, err := k.newDispatcher()
			if err == nil && len(ids) > 0 {
				_, err = k.readTasks(ctx, ids)
			}
			if err != nil {
				return err
			}
			waitCtx, cancel := context.WithCancel(ctx)
			if timeout > 0 {
				defer time.AfterFunc(time.Duration(timeout), cancel).Stop()
			}
			var background sync.WaitGroup
			background.Go(func() { k.runDispatchLoop(waitCtx, d, dispatching) })
			if dispatching {
				err = dispatch.WaitUntilQuiescent(waitCtx, k.board, ids)
			} else { // a worker that is no profile may claim any ready task
				background.Go(func() {
					if backoff.Sleep(waitCtx, noticeDelay) == nil {
						k.reportMissingSetup(waitCtx, ids)
					}
				})
				err = k.board.WaitUntil(waitCtx, func(tx *kanban.Tx) (bool, error) {
					return tx.IsQuiescent(ids, d.Policy.ListDispatchedStatuses()), nil
				})
			}
			cancel()
			background.Wait()
			timedOut := errors.Is(err, context.Canceled) && ctx.Err() == nil
			if err != nil && !timedOut {
				return err
			}
			if dispatching {
				k.reportMissingSetup(ctx, ids)
			}
			return k.reportWait(ctx, ids, timedOut)
		})
	cmd.Long = `Wait until each of the given tasks, or of all tasks, is done, archived, or
waits for a person. The exit code is 0 if all are done or archived, 1 if not, and
124 after the timeout. Without a gateway it still records the runs that have started.`
	cmd.Flags().Var(&timeout, "timeout", "the timeout of the wait")
	cmd.Flags().BoolVar(&dispatching, "dispatch", false, "dispatch the board meanwhile, as a gateway would")
	return cmd
}

// runDispatchLoop does a gateway's work until ctx ends: all of it if dispatching, and
// otherwise only the recording of ended runs, once there is no gateway.
func (k *boardApp) runDispatchLoop(ctx context.Context, d dispatch.Dispatcher, dispatching bool) {
	if !dispatching {
		hasNoGateway := func() bool { return !dispatch.IsRunning(k.board.Root) }
		if !(backoff.Policy{Initial: time.Second}).WaitUntil(ctx, hasNoGateway) {
			return
		}
		defer time.AfterFunc(noticeDelay, func() {
			if s, err := k.board.Stats(ctx); err == nil && s.ByStatus[kanban.Ready]+s.ByStatus[kanban.Todo] > 0 && hasNoGateway() {
				k.printNotices("no gateway is dispatching, so no further task will start; run `berth gateway start`, or wait with --dispatch")
			}
		}).Stop()
	}
	loop := dispatch.Loop{Root: k.board.Root, Only: k.board.Slug, Log: d.Log, ReconcileOnly: !dispatching}
	loop.Run(ctx)
}

// reportMissingSetup prints which tasks no dispatcher will start. The wait itself reports an unreadable board.
func (k *boardApp) reportMissingSetup(ctx context.Context, ids []string) {
	for _, status := range []kanban.Status{kanban.Ready, kanban.Review} {
		var waiting []manager.WaitingTask
		if len(ids) == 0 {
			waiting, _ = manager.ExplainQueues(ctx, k.board, maxPrintedPerKind, status)
		} else {
			tasks, _ := k.readTasks(ctx, ids[:min(len(ids), maxPrintedPerKind)])
			tasks = slices.DeleteFunc(tasks, func(task kanban.Task) bool { return task.Status != status })
			waiting, _ = manager.ExplainWaiting(ctx, k.board, tasks...)
		}
		for _, task := range waiting {
			if task.Reason.NeedsSetup() {
				k.printNotices(task.ID + " " + task.Reason.String())
			}
		}
	}
}

// readTasks returns the named tasks, or with no names all.
func (k *boardApp) readTasks(ctx context.Context, ids []string) (tasks []kanban.Task, err error) {
	if len(ids) == 0 {
		return k.board.List(ctx, kanban.Filter{})
	}
	tasks = make([]kanban.Task, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		tasks[i], err = k.board.Task(ctx, ids[i])
	}
	return tasks, err
}

func (k *boardApp) reportWait(ctx context.Context, ids []string, timedOut bool) error {
	tasks, err := k.readTasks(ctx, ids)
	if err != nil {
		return err
	}
	unfinished := slices.DeleteFunc(slices.Clone(tasks), func(t kanban.Task) bool { return t.Status.IsFinished() })
	if k.json {
		err = k.printJSON(tasks)
	} else {
		for _, t := range unfinished {
			_ = k.printTaskStatus(t, nil)
		}
		_, err = fmt.Fprintf(k.stdout, "%d of %d done\n", len(tasks)-len(unfinished), len(tasks))
	}
	switch {
	case err != nil:
		return err
	case timedOut:
		return exitCode(berth.ExitTimeout)
	case len(unfinished) > 0:
		return exitCode(exitUnfinished)
	}
	return nil
}
