package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/retention"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/workspace"
)

// unsavedWorkFinder checks all the directories that DiscardTask deletes for a task.
type unsavedWorkFinder struct {
	Dispatcher
	// sandboxesByProfile is a cache.
	sandboxesByProfile map[string][]sandbox.Inventory
}

func (d Dispatcher) newUnsavedWorkFinder() unsavedWorkFinder {
	return unsavedWorkFinder{d, map[string][]sandbox.Inventory{}}
}

// FindUnsavedWork returns one reason for each of the tasks whose deletion would lose work.
func (d Dispatcher) FindUnsavedWork(ctx context.Context, taskIDs []string) ([]Reason, error) {
	finder := d.newUnsavedWorkFinder()
	var reasons []Reason
	for _, id := range taskIDs {
		reason, err := finder.checkTask(ctx, id)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			reasons = append(reasons, Reason{id, reason})
		}
	}
	return reasons, nil
}

// checkTask describes the task's unsaved work. It returns "" if there is none.
func (f unsavedWorkFinder) checkTask(ctx context.Context, id string) (string, error) {
	var task kanban.Task
	var profiles []string
	var fetchFailed bool
	err := f.Board.View(ctx, func(tx *kanban.Tx) (err error) {
		for _, run := range tx.ListRuns(id) {
			if run.Worker != "" {
				profiles = append(profiles, run.Profile)
			}
		}
		fetchFailed = tx.HasUnfetchedCommits(id)
		task, err = tx.Task(id)
		return err
	})
	if err != nil {
		return "", err
	}
	var reasons []string
	if task.WorkspaceKind != kanban.Dir {
		directory := workspace.Directory{Path: f.Board.OwnPath(id), MountPoint: backend.Workspace, Origin: task.Repository}
		reasons = workspace.FindUnsavedWork(ctx, directory)
	}
	slices.Sort(profiles)
	for _, profile := range slices.Compact(profiles) {
		if task.WorkspaceKind == kanban.Worktree && task.WorkspacePath == "" && task.Status.IsFinished() {
			reasons = append(reasons, f.checkRemoteCopy(ctx, task, profile)...)
		} else {
			reasons = append(reasons, f.checkSandboxes(ctx, task, profile)...)
		}
	}
	// A failed fetch can leave commits in the repository with no branch, where they count as saved.
	if len(reasons) == 0 && fetchFailed && task.Status == kanban.Done {
		reasons = append(reasons, "its last fetch failed; archive the task once the repository has its commits")
	}
	if err := ctx.Err(); err != nil {
		return "", fmt.Errorf("check %s for unsaved work: %w", id, err)
	}
	return strings.Join(reasons, "; "), nil
}

func (f unsavedWorkFinder) checkSandboxes(ctx context.Context, task kanban.Task, profile string) (reasons []string) {
	for _, inventory := range f.listSandboxes(profile) {
		if inventory.Task == worker.SandboxName(f.Board.Location, task.ID) {
			reasons = append(reasons, retention.FindUnsavedWorkInClone(ctx, inventory, task.Repository)...)
		}
	}
	return reasons
}

// checkRemoteCopy is checkSandboxes for a worktree that only a running sandbox can read. It starts that sandbox meanwhile.
func (f unsavedWorkFinder) checkRemoteCopy(ctx context.Context, task kanban.Task, profile string) (reasons []string) {
	reconciler := f.newTaskReconciler(task.ID)
	defer reconciler.close()
	err := reconciler.withTaskLock(ctx, func(ctx context.Context) error {
		if err := reconciler.reloadRun(ctx); err != nil || reconciler.w != nil {
			return cmp.Or(err, errors.New("the task has a worker"))
		}
		owner := &worker.Worker{Board: f.Board.Location, Task: task, Run: kanban.Run{Profile: profile}}
		defer owner.Close()
		release, err := owner.OpenPersistentFiles(ctx)
		if err != nil {
			return err
		}
		defer release()
		delete(f.sandboxesByProfile, profile)
		reasons = f.checkSandboxes(ctx, task, profile)
		delete(f.sandboxesByProfile, profile)
		return nil
	})
	if err != nil && !errors.Is(err, berth.ErrNoSandbox) {
		return []string{fmt.Sprintf("its copy in profile %s cannot be checked: %.300v", profile, err)}
	}
	return reasons
}

func (f unsavedWorkFinder) listSandboxes(profile string) []sandbox.Inventory {
	sandboxes, cached := f.sandboxesByProfile[profile]
	if !cached {
		// A sandbox whose profile or record cannot be read cannot be deleted either.
		sandboxes, _ = sandbox.ListInventories(sandbox.Options{Home: f.Board.Root, Profile: profile})
		f.sandboxesByProfile[profile] = sandboxes
	}
	return sandboxes
}
