package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

// Retention is how long what finished tasks leave behind is kept.
type Retention struct {
	Workspaces, Events, Logs time.Duration
	// DiscardUnsaved deletes a workspace even if it holds unsaved work.
	DiscardUnsaved bool
}

// Collection is what CollectGarbage removed.
type Collection struct {
	DryRun     bool     `json:"dry_run"`
	Workspaces []string `json:"workspaces"`
	// Kept are workspaces that were due, and were not removed.
	Kept   []Reason `json:"kept"`
	Events int      `json:"events"`
	Logs   int      `json:"logs"`
}

// CollectGarbage removes the workspaces, events and logs of finished tasks.
func (d Dispatcher) CollectGarbage(ctx context.Context, retention Retention, isDryRun bool) (Collection, error) {
	c := Collection{DryRun: isDryRun, Workspaces: []string{}, Kept: []Reason{}}
	now := d.Board.Clock()
	transact := d.Board.DryRun
	if !isDryRun {
		defer d.Board.ReleaseReserve()()
		if err := d.Reconcile(ctx); err != nil {
			return c, err
		}
		transact = d.Board.Update
	}
	var due []string
	err := d.Board.View(ctx, func(tx *kanban.Tx) error {
		for _, t := range tx.ListCollectable(now.Add(-retention.Workspaces).Unix()) {
			due = append(due, t.ID)
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	finder := d.newUnsavedWorkFinder()
	for _, id := range due {
		if !retention.DiscardUnsaved {
			reason, err := finder.checkTask(ctx, id)
			if err != nil {
				reason = err.Error()
			}
			if reason != "" {
				c.Kept = append(c.Kept, Reason{id, reason})
				continue
			}
		}
		if !isDryRun {
			if err := d.DiscardTask(ctx, id); err != nil {
				c.Kept = append(c.Kept, Reason{id, err.Error()})
				continue
			}
		}
		c.Workspaces = append(c.Workspaces, id)
	}
	// A transaction that has failed finds no task, so the logs are selected in one of their own.
	var logs []string
	err = d.Board.View(ctx, func(tx *kanban.Tx) (err error) {
		logs, err = d.listOldLogs(tx, now.Add(-retention.Logs))
		return err
	})
	if err != nil {
		return c, err
	}
	err = transact(ctx, func(tx *kanban.Tx) error {
		for _, id := range c.Workspaces {
			if isDryRun {
				tx.MarkCollected(id)
			}
		}
		c.Events = tx.PruneEvents(now.Add(-retention.Events).Unix())
		return nil
	})
	for _, path := range logs {
		c.Logs++
		if !isDryRun { // even if the disk had no free space to prune the events
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return c, err
}

func (d Dispatcher) listOldLogs(tx *kanban.Tx, before time.Time) (paths []string, err error) {
	dir := filepath.Dir(d.Board.LogPath("any"))
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		id, _, isLog := strings.Cut(entry.Name(), ".log")
		if info, err := entry.Info(); err == nil && isLog && info.Mode().IsRegular() && info.ModTime().Before(before) {
			if t, err := tx.Task(id); errors.Is(err, kanban.ErrNotFound) || t.Status.IsFinished() {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return paths, err
}

// DiscardTask removes the sandboxes and the workspace of a finished task.
func (d Dispatcher) DiscardTask(ctx context.Context, id string) (err error) {
	// A gateway may hold the lock while it releases the task's sandbox.
	retry := backoff.Policy{Initial: initialRetryDelay, Timeout: maxStatusWait}
	retry.WaitUntil(ctx, func() bool {
		r := d.newTaskReconciler(id)
		defer r.close()
		err = r.withTaskLock(ctx, r.discardTask)
		return !errors.Is(err, errTaskLocked)
	})
	return err
}

func (r *taskReconciler) discardTask(ctx context.Context) error {
	if err := r.runPendingSteps(ctx); err != nil {
		return err
	}
	if t, err := r.Board.Task(ctx, r.task); err != nil || r.w != nil || !t.Status.IsFinished() {
		return cmp.Or(err, fmt.Errorf("%s is still in use", r.task))
	}
	if err := r.purgeTask(ctx); err != nil {
		return err
	}
	return os.Remove(getTaskLockPath(r.Board.Location, r.task))
}

func (r *taskReconciler) purgeTask(ctx context.Context) error {
	detail, err := r.Board.GetDetail(ctx, r.task)
	if err == nil {
		err = worker.Purge(ctx, r.Board.Location, detail.Task, detail.Runs)
	}
	if err != nil {
		return err
	}
	return r.Board.Update(ctx, func(tx *kanban.Tx) error { tx.MarkCollected(r.task); return nil })
}

// DeleteTask removes an archived task, and all that it has left behind.
func (d Dispatcher) DeleteTask(ctx context.Context, id string) error {
	defer d.Board.ReleaseReserve()()
	if err := d.DiscardTask(ctx, id); err != nil {
		return err
	}
	if err := d.Board.Delete(ctx, id); err != nil {
		return err
	}
	path := d.Board.LogPath(id)
	_ = os.Remove(path)
	for n := 1; os.Remove(fmt.Sprint(path, ".", n)) == nil; n++ {
	}
	return nil
}

// ArchiveBoard takes a named board out of use, and returns where its records now are.
// It refuses while the board has a worker. confirm may refuse too: it is given the
// tasks that have sandboxes or workspaces, which nothing could find afterwards and so are deleted.
func (d Dispatcher) ArchiveBoard(ctx context.Context, confirm func(taskIDs []string) error) (string, error) {
	if d.Board.Slug == kanban.DefaultBoard {
		return d.Board.Archive() // which refuses
	}
	defer d.Board.ReleaseReserve()()
	var ids []string
	checkIdle := func(tx *kanban.Tx) error {
		ids = tx.ListUncollected()
		if len(tx.ListUnreconciled()) > 0 {
			return fmt.Errorf("board %s has workers, as for %s; archive their tasks first, or wait for them", d.Board.Slug, tx.ListUnreconciled()[0])
		}
		return nil
	}
	if err := d.Board.View(ctx, checkIdle); err != nil {
		return "", err
	}
	if err := confirm(ids); err != nil {
		return "", err
	}
	unlock, err := d.lockTicks(ctx) // so that nothing is claimed meanwhile
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := d.Board.View(ctx, checkIdle); err != nil {
		return "", err
	}
	for _, id := range ids {
		if err := d.newTaskReconciler(id).purgeTask(ctx); err != nil {
			return "", err
		}
	}
	return d.Board.Archive()
}
