package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

const (
	lockRetryDelay = time.Millisecond
	// maxStatusWait is how long a sandbox has to say how its worker is.
	maxStatusWait = 30 * time.Second
)

// taskReconciler takes the workers of one task through their states, one run at a time.
// Each step is on the board before the next is taken, so whoever holds
// the task's lock after a crash carries on from there.
type taskReconciler struct {
	Dispatcher
	task string
	log  *slog.Logger
	// w is the current worker, as the board last described it.
	w *worker.Worker
	// statusTimeout is how long a sandbox has to report its worker's status.
	statusTimeout time.Duration
	// stopOnly starts no worker. It is for a process that is no dispatcher, whose environment a worker must not inherit.
	stopOnly bool
}

func (d Dispatcher) newTaskReconciler(task string) *taskReconciler {
	return &taskReconciler{Dispatcher: d, task: task, log: d.getLogger().With("task", task), statusTimeout: maxStatusWait}
}

func (r *taskReconciler) close() {
	if r.w != nil {
		r.w.Close()
		r.w = nil
	}
}

func getTaskLockPath(board kanban.Location, task string) string {
	return filepath.Join(board.Dir(), "workers", task+".lock")
}

// errTaskLocked means that another process has the task's lock.
var errTaskLocked = errors.New("another process holds the task's lock")

func (r *taskReconciler) withTaskLock(ctx context.Context, fn func(context.Context) error) error {
	path := getTaskLockPath(r.Board.Location, r.task)
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil && !os.IsExist(err) {
		return err
	}
	lock := flock.New(path)
	defer func() { _ = lock.Close() }()
	if held, err := lock.TryLock(); !held {
		return cmp.Or(err, errTaskLocked)
	}
	return fn(ctx)
}

// runUnlessLocked runs fn, unless another process holds the task's lock.
func (r *taskReconciler) runUnlessLocked(ctx context.Context, fn func(context.Context) error) error {
	if err := r.withTaskLock(ctx, fn); !errors.Is(err, errTaskLocked) {
		return err
	}
	return nil
}

// reloadRun reads the next run to reconcile. It leaves r.w nil if there is none.
func (r *taskReconciler) reloadRun(ctx context.Context) error {
	return r.Board.View(ctx, func(tx *kanban.Tx) (err error) {
		run, found := tx.NextUnreconciled(r.task)
		if r.w != nil && r.w.Run.ID != run.ID {
			r.close()
		}
		if found {
			r.w = cmp.Or(r.w, &worker.Worker{Board: r.Board.Location})
			r.w.Run = run
			r.w.Task, err = tx.Task(r.task)
		}
		return err
	})
}

// readWorkerStatus looks at the task's live worker, if it has one, and records nothing.
func (r *taskReconciler) readWorkerStatus(ctx context.Context) (run int64, status kanban.WorkerStatus, err error) {
	if err := r.reloadRun(ctx); err != nil || r.w == nil || r.w.Run.Worker != kanban.WorkerLive {
		return 0, status, err
	}
	status, err = r.queryWorkerStatus(ctx)
	return r.w.Run.ID, status, err
}

func (r *taskReconciler) queryWorkerStatus(ctx context.Context) (kanban.WorkerStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, r.statusTimeout)
	defer cancel()
	return r.w.QueryStatus(ctx)
}

// recordLiveStatus tells the board how the task's live worker is.
func (r *taskReconciler) recordLiveStatus(ctx context.Context) error {
	run, status, err := r.readWorkerStatus(ctx)
	if err != nil || run == 0 {
		return err
	}
	return r.recordExit(ctx, status)
}

// recordExit saves the log and the branch of a worker that has exited, and only then
// says that it has, so that a task which is done has both.
func (r *taskReconciler) recordExit(ctx context.Context, status kanban.WorkerStatus) error {
	var fetched kanban.Fetch
	var fetchErr error
	var uncommittedPaths string
	if status.Exited && status.ExitCode == nil {
		if err := r.w.KillOrphans(ctx); err != nil {
			return err
		}
	}
	if status.Exited {
		if err := r.w.SaveLog(ctx); err != nil {
			return fmt.Errorf("cannot copy its log: %w", err)
		}
		if r.w.Task.WorkspaceKind == kanban.Worktree {
			var earlier []kanban.Fetch
			if err := r.Board.View(ctx, func(tx *kanban.Tx) error { earlier = tx.ListFetches(r.task); return nil }); err != nil {
				return err
			}
			if fetched, fetchErr = r.w.FetchBranch(ctx, earlier); worker.IsTransient(ctx, fetchErr) {
				return fetchErr
			}
			uncommittedPaths = r.w.DescribeUncommittedChanges(ctx)
		}
	}
	return r.Board.Update(ctx, func(tx *kanban.Tx) error {
		if fetched.Branch != "" {
			tx.RecordFetch(r.task, r.w.Run.ID, fetched)
		}
		if fetchErr != nil {
			r.log.Warn("some commits were not fetched, and are only in the workspace", "error", fetchErr)
			tx.RecordEvent(r.task, r.w.Run.ID, kanban.BranchNotFetched, kanban.Payload{"error": fetchErr.Error()})
		}
		if uncommittedPaths != "" {
			tx.RecordEvent(r.task, r.w.Run.ID, kanban.UncommittedChanges, kanban.Payload{"text": uncommittedPaths})
		}
		tx.RecordWorkerStatus(r.w.Run.ID, status)
		return nil
	})
}

// runPendingSteps takes every step that is due. It returns when there is nothing left,
// or when the next step waits for the worker or for a tick.
func (r *taskReconciler) runPendingSteps(ctx context.Context) error {
	for {
		err := r.reloadRun(ctx)
		if err != nil || r.w == nil {
			return err
		}
		run := r.w.Run
		switch hasEnded := run.EndedAt != 0; {
		case run.Worker == kanban.WorkerPending && hasEnded:
			err = r.setWorkerState(ctx, kanban.WorkerExited)
		case run.Worker == kanban.WorkerPending || run.Worker == kanban.WorkerStarting && !hasEnded:
			if r.stopOnly {
				return nil
			}
			err = r.launchWorker(ctx)
		case run.Worker == kanban.WorkerStarting && run.StopAt > r.Board.Clock().Unix():
			err = r.setWorkerState(ctx, kanban.WorkerLive) // it has reported, and so has started
		case run.Worker == kanban.WorkerExited && hasEnded:
			err = r.releaseSandbox(ctx)
		case hasEnded && run.StopAt <= r.Board.Clock().Unix():
			err = r.killWorker(ctx)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *taskReconciler) setWorkerState(ctx context.Context, to kanban.Worker) error {
	return r.Board.Update(ctx, func(tx *kanban.Tx) error { tx.SetWorker(r.w.Run.ID, to); return nil })
}

func (r *taskReconciler) launchWorker(ctx context.Context) error {
	defer r.w.Close() // these clients apply changed settings, and those that watch a worker must not
	run := r.w.Run
	history, err := r.readHistory(ctx)
	if err != nil {
		return err
	}
	if err := r.w.Prepare(ctx, history); err != nil {
		switch {
		case run.Worker == kanban.WorkerPending:
			return r.failToSpawn(ctx, err, kanban.WorkerExited)
		case worker.IsTransient(ctx, err):
			return err
		}
		return r.setWorkerState(ctx, kanban.WorkerLive) // the job may have started, which its status will show
	}
	taskContext, err := r.Board.BuildWorkerContext(ctx, r.task)
	if err != nil {
		return err
	}
	if run.Worker == kanban.WorkerPending {
		offset, err := r.w.StartLog(r.Policy.LogRotateBytes, r.Policy.LogBackups)
		if err != nil {
			return r.failToSpawn(ctx, err, kanban.WorkerExited)
		}
		begun := false
		err = r.Board.Update(ctx, func(tx *kanban.Tx) error {
			for _, notice := range r.w.Notices {
				r.log.Warn(notice)
				tx.RecordEvent(r.task, run.ID, kanban.WorkspaceNotice, kanban.Payload{"text": notice})
			}
			begun = tx.BeginWorker(run.ID, offset)
			return nil
		})
		if err != nil || !begun {
			return err
		}
	}
	job, err := r.w.Start(ctx, taskContext, r.Policy.getWorkerSettings(run.Profile))
	if worker.IsTransient(ctx, err) {
		return err
	}
	if err != nil {
		return r.failToSpawn(ctx, err, kanban.WorkerStarting)
	}
	r.log.Info("worker started", "run", run.ID, "profile", run.Profile)
	workspace := r.w.PublishWorkspace(ctx)
	return r.Board.Update(ctx, func(tx *kanban.Tx) error { tx.RecordSpawn(run, job.ID, job.PID, workspace); return nil })
}

// failToSpawn ends the run. An engine that is down does not count as a failure of the task.
func (r *taskReconciler) failToSpawn(ctx context.Context, cause error, workerState kanban.Worker) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	run := r.w.Run
	r.log.Warn("cannot start the worker", "run", run.ID, "profile", run.Profile, "error", cause)
	m := kanban.Move{Action: kanban.FailToSpawn, Reason: fmt.Sprintf("%.2000s", kanban.SanitizeText(cause.Error()))}
	if errors.Is(cause, berth.ErrUnavailable) {
		m.Hold = holdInfrastructure
		m.HoldFor = int64(r.Policy.CooldownSeconds)
	} else {
		m.FailureLimit = cmp.Or(r.w.Task.MaxRetries, r.Policy.FailureLimit)
	}
	return r.Board.Update(ctx, func(tx *kanban.Tx) (err error) {
		tx.SetWorker(run.ID, workerState)
		if tx.GetRun(run.ID).EndedAt == 0 {
			_, err = tx.Move(r.task, m)
		}
		return err
	})
}

// killWorker kills a worker whose run is over.
func (r *taskReconciler) killWorker(ctx context.Context) error {
	if err := r.w.Kill(ctx); err != nil {
		return err
	}
	status, err := r.queryWorkerStatus(ctx)
	if err == nil && !status.Exited {
		return errors.New("it was killed, and still runs")
	}
	if err == nil {
		err = r.recordExit(ctx, status)
	}
	if err == nil || worker.IsTransient(ctx, err) {
		return err
	}
	r.log.Warn("the worker was killed, and its log is lost", "error", err)
	return r.Board.Update(ctx, func(tx *kanban.Tx) error {
		if r.w.Task.WorkspaceKind == kanban.Worktree { // so that gc keeps the copy
			tx.RecordEvent(r.task, r.w.Run.ID, kanban.BranchNotFetched, kanban.Payload{"error": err.Error()})
		}
		tx.RecordWorkerStatus(r.w.Run.ID, kanban.WorkerStatus{Exited: true})
		return nil
	})
}

// releaseSandbox removes the sandbox of a finished task, and stops that of any other.
func (r *taskReconciler) releaseSandbox(ctx context.Context) error {
	release := r.w.Park
	state := kanban.WorkerParked
	event := "sandbox_stopped"
	if r.w.Task.Status.IsFinished() {
		release = r.w.Remove
		state = kanban.WorkerRemoved
		event = "sandbox_removed"
	}
	payload := kanban.Payload{}
	if err := release(ctx); worker.IsTransient(ctx, err) {
		return err
	} else if err != nil {
		r.log.Warn("cannot stop or remove the sandbox; `berth kanban gc` tries again", "error", err)
		event = "cleanup_failed"
		payload["error"] = err.Error()
	}
	return r.Board.Update(ctx, func(tx *kanban.Tx) error {
		t, err := tx.Task(r.task)
		if err == nil && (state == kanban.WorkerRemoved || !t.Status.IsFinished()) { // or it has just finished, and is removed next
			tx.SetWorker(r.w.Run.ID, state)
			tx.RecordEvent(r.task, r.w.Run.ID, event, payload)
		}
		return err
	})
}
