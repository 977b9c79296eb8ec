package dispatch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/kanban"
)

func panicOnError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBoard(t *testing.T) *kanban.Board {
	t.Helper()
	board, err := kanban.Open(t.TempDir(), kanban.DefaultBoard)
	panicOnError(t, err)
	t.Cleanup(func() { _ = board.Close() })
	return board
}

// claimTask adds a running task. Its profile does not exist, so it has no sandbox to reach.
func claimTask(t *testing.T, board *kanban.Board, claim kanban.Claim) kanban.Task {
	t.Helper()
	task, err := board.Create(t.Context(), kanban.Draft{Title: "task", Assignee: "absent", Command: "true"})
	panicOnError(t, err)
	task, err = board.Claim(t.Context(), task.ID, claim)
	panicOnError(t, err)
	return task
}

func showTask(t *testing.T, board *kanban.Board, id string) kanban.Detail {
	t.Helper()
	detail, err := board.GetDetail(t.Context(), id)
	panicOnError(t, err)
	return detail
}

func recordExit(t *testing.T, board *kanban.Board, task kanban.Task, exitedAt int64) {
	t.Helper()
	panicOnError(t, board.Update(t.Context(), func(tx *kanban.Tx) error {
		tx.RecordWorkerStatus(task.CurrentRunID, kanban.WorkerStatus{Exited: true, ExitCode: new(0), ExitedAt: exitedAt})
		return nil
	}))
}

func TestARunEndsWhenItsWorkerExited(t *testing.T) {
	// In seconds after the claim. The exit is noticed after 3600.
	for reported, expected := range map[int64]int64{7: 7, -500: 0, 9000: 3600} {
		synctest.Test(t, func(t *testing.T) {
			board := openBoard(t)
			task := claimTask(t, board, kanban.Claim{Dispatched: true})
			time.Sleep(time.Hour)
			recordExit(t, board, task, task.StartedAt+reported)
			time.Sleep(time.Hour)
			ReconcileBoard(t.Context(), board, nil)
			detail := showTask(t, board, task.ID)
			if end := task.StartedAt + expected; detail.Task.CompletedAt != end || detail.Runs[0].EndedAt != end {
				t.Errorf("exit reported after %d s: got %+v, expected the end at %d", reported, detail.Runs[0], end)
			}
		})
	}
}

func TestRefreshStartsNothingAndExpiresNoClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := openBoard(t)
		manual := claimTask(t, board, kanban.Claim{TTL: 60})
		pending := claimTask(t, board, kanban.Claim{Dispatched: true})
		exited := claimTask(t, board, kanban.Claim{Dispatched: true})
		defer StartRefreshing(t.Context(), board, nil)()
		time.Sleep(time.Minute + refreshInterval/2)
		recordExit(t, board, exited, 0)
		time.Sleep(refreshInterval)
		for id, expected := range map[string]kanban.Status{manual.ID: kanban.Running, pending.ID: kanban.Running, exited.ID: kanban.Done} {
			if detail := showTask(t, board, id); detail.Task.Status != expected {
				t.Errorf("got %+v, expected the status %s", detail.Runs, expected)
			}
		}
	})
}

// holdLock takes the task's lock as another process would, and releases it after duration.
func holdLock(t *testing.T, board *kanban.Board, id string, duration time.Duration) {
	t.Helper()
	go func() {
		_ = Dispatcher{Board: board}.newTaskReconciler(id).withTaskLock(t.Context(), func(context.Context) error {
			time.Sleep(duration)
			return nil
		})
	}()
	synctest.Wait()
}

func TestATransitionWaitsForTheTaskLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := openBoard(t)
		task := claimTask(t, board, kanban.Claim{Dispatched: true})
		holdLock(t, board, task.ID, 3*time.Second)
		_, err := MoveTask(t.Context(), board, nil, task.ID, kanban.Move{Action: kanban.Archive})
		panicOnError(t, err)
		if state := showTask(t, board, task.ID).Runs[0].Worker; state != kanban.WorkerRemoved {
			t.Errorf("the worker is %q", state)
		}
	})
}

func TestWaitingForTheTaskLockTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := openBoard(t)
		task := claimTask(t, board, kanban.Claim{Dispatched: true})
		holdLock(t, board, task.ID, 2*maxStatusWait)
		start := time.Now()
		err := Dispatcher{Board: board}.newTaskReconciler(task.ID).reconcile(t.Context())
		if elapsed := time.Since(start); !errors.Is(err, errTaskLocked) || elapsed.Round(time.Second) != maxStatusWait {
			t.Errorf("got %v after %v", err, elapsed)
		}
		time.Sleep(2 * maxStatusWait)
	})
}
