package projectcopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/berth/berth/internal/wire/worktree"
)

// Apply merges the sandbox's changes below paths, or all of them, into the project's working tree.
// After a conflict or an error, nothing has changed.
func (c Copy) Apply(ctx context.Context, paths []string) (Result, error) {
	operation, err := c.beginOperation()
	if err != nil {
		return Result{}, err
	}
	defer operation.close()
	changes, err := operation.listGuestChanges(ctx, paths)
	if err != nil {
		return Result{}, err
	}
	if err := c.checkVersions(changes); err != nil || len(changes) == 0 {
		return Result{}, err
	}
	if changes, err = operation.relinkVirtualenvs(ctx, changes); err != nil {
		return Result{}, err
	}
	unlock, err := lockProject(ctx, c.Source.Dir)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	root, err := worktree.OpenRoot(c.Source.Dir)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	plan := merger{operation: operation, destination: hostTree{root, operation.newPack()}, labels: [2]string{"host", "sandbox"}}
	if err := plan.merge(ctx, changes); err != nil || len(plan.conflicts) > 0 {
		return Result{Conflicts: plan.conflicts}, err
	}
	described, err := operation.describeChanges(ctx, plan.updates, nil)
	if err != nil {
		return Result{}, err
	}
	backups, err := operation.backUpDiscardedFiles(ctx, plan.updates, described)
	if err != nil {
		removeBackups(backups)
		return Result{}, fmt.Errorf("apply to %s: %w", c.Source.Dir, err)
	}
	operation.advanceBaseline(changes)
	err = operation.commitUpdates(ctx, root, plan.updates)
	if err != nil && !c.Store.NeedsRecovery() { // an apply that needs recovery may be committed
		removeBackups(backups)
		backups = nil
	}
	for _, one := range backups {
		operation.Notify(fmt.Sprintf("the sandbox deleted or reverted files that you had not committed, so %s keeps your versions: %s",
			one.dir, formatPaths(one.paths)))
	}
	if changed, isChanged := errors.AsType[concurrentChangeError](err); isChanged {
		return Result{Conflicts: []Conflict{{Path: string(changed), Reason: "it changed on the host during the apply; try again"}}}, nil
	}
	if err != nil {
		return Result{}, fmt.Errorf("apply to %s: %w", c.Source.Dir, err)
	}
	return Result{Changes: described}, nil
}

// advanceBaseline makes the sandbox's versions the baseline's, so that the next apply brings only what is new.
func (o *operation) advanceBaseline(changes []change) {
	for _, one := range changes {
		o.baseline.setFile(one.path, baselineFile{version: one.next, guestStamp: one.stamp})
		o.baseline.AppliedPaths = append(o.baseline.AppliedPaths, []byte(one.path))
	}
	slices.SortFunc(o.baseline.AppliedPaths, bytes.Compare)
	o.baseline.AppliedPaths = slices.CompactFunc(o.baseline.AppliedPaths, bytes.Equal)
}

// hostTree is the project's working tree as the destination of a merge.
type hostTree struct {
	root     *worktree.Root
	contents *pack
}

func (t hostTree) readVersion(name string) (version, worktree.Stamp, error) {
	return t.contents.readVersion(t.root, name)
}

func (t hostTree) listFiles(dir string) (files []string, err error) {
	children, err := t.root.ReadDir(dir + "/")
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, child := range children {
		below := []string{dir + "/" + child.Path}
		if child.IsDir() {
			if below, err = t.listFiles(below[0]); err != nil {
				return nil, err
			}
		}
		files = append(files, below...)
	}
	return files, err
}
