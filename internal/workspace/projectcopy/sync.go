package projectcopy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// Sync merges the project's changes on the host into the copy, and gives the copy's repositories the new commits.
// After a conflict nothing has changed, unless writesMarkers is set: then the rest is merged, and text files get conflict markers.
// A disk that cannot hold the new files changes none. A sync that was interrupted is completed by the next one.
func (c Copy) Sync(ctx context.Context, writesMarkers bool) (Result, error) {
	operation, err := c.beginOperation()
	if err != nil {
		return Result{}, err
	}
	defer operation.close()
	result, err := operation.syncCopy(ctx, writesMarkers)
	if err != nil {
		return Result{}, fmt.Errorf("sync from %s: %w", c.Source.Dir, err)
	}
	return result, nil
}

func (o *operation) syncCopy(ctx context.Context, writesMarkers bool) (Result, error) {
	listing, err := o.listSource(ctx)
	if err != nil {
		return Result{}, err
	}
	changes, err := o.listHostChanges(listing)
	if err != nil {
		return Result{}, err
	}
	tree, err := o.readGuestTree(ctx, listChangedPaths(changes))
	if err != nil {
		return Result{}, err
	}
	plan := merger{operation: o, destination: tree, labels: [2]string{"sandbox", "host"}, writesMarkers: writesMarkers}
	if err := plan.merge(ctx, changes); err != nil || len(plan.conflicts) > 0 && !writesMarkers {
		return Result{Conflicts: plan.conflicts}, err
	}
	result := Result{Conflicts: plan.conflicts}
	if len(plan.updates) > 0 {
		if result.Changes, err = o.compareVersions(ctx, plan.updates, nil); err != nil {
			return Result{}, err
		}
	}
	// A conflict without markers keeps its baseline, or an apply would overwrite the host's version.
	isUnmerged := map[string]bool{}
	for _, conflict := range plan.conflicts {
		isUnmerged[conflict.Path] = true
	}
	for _, update := range plan.updates {
		delete(isUnmerged, update.path)
	}
	for _, one := range changes {
		if !isUnmerged[one.path] {
			o.baseline.setFile(one.path, baselineFile{version: one.next, hostStamp: one.stamp})
		}
	}
	if err := o.saveBaselineAfter(func() error { return o.writeGuestUpdates(ctx, plan.updates) }); err != nil {
		return Result{}, err
	}
	if err := o.syncRepositories(ctx, listing); err != nil {
		return Result{}, fmt.Errorf("the files are merged, and the next sync brings the commits: %w", err)
	}
	return result, nil
}

func (o *operation) syncRepositories(ctx context.Context, listing *listing) error {
	previousHeads := maps.Clone(o.baseline.Heads)
	previousDigests := maps.Clone(o.baseline.RefDigests)
	previousConfigs := maps.Clone(o.baseline.Configs)
	previousGitDirs := o.baseline.GitDirs
	if o.baseline.Heads == nil {
		o.baseline.Heads = map[string]hostgit.Head{}
	}
	if o.baseline.RefDigests == nil {
		o.baseline.RefDigests = map[string]string{}
	}
	for _, repository := range listing.repositories {
		if err := o.syncRepository(ctx, repository); err != nil {
			return err
		}
		if err := o.syncConfig(ctx, repository); err != nil {
			return err
		}
	}
	o.baseline.adoptListing(listing)
	hasSameRefs := maps.Equal(o.baseline.Heads, previousHeads) && maps.Equal(o.baseline.RefDigests, previousDigests)
	if hasSameRefs && slices.Equal(o.baseline.GitDirs, previousGitDirs) && maps.EqualFunc(o.baseline.Configs, previousConfigs, bytes.Equal) {
		return nil
	}
	return o.saveBaseline(baselineName)
}

// listHostChanges returns the differences of listing from the baseline, sorted by path.
func (o *operation) listHostChanges(listing *listing) (changes []change, err error) {
	files := map[string]upload{}
	for name := range o.baseline.files {
		files[name] = upload{path: name, sourceDir: o.Source.Dir, sourceName: name} // it may still exist, although git ignores it
	}
	for _, file := range listing.files {
		files[file.path] = file
	}
	contents := o.newPack()
	var reader uploadReader
	defer reader.close()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := reader.read(files[name], func(entry worktree.Entry, content io.Reader) (err error) {
			if entry.IsUnreadable() {
				listing.addUnreadable(name)
				return nil
			}
			known := o.baseline.files[name]
			current := change{path: name, base: o.baseline.getVersion(name), stamp: entry.Stamp}
			if entry.IsFile() {
				if known != nil && known.hostStamp.IsUnchanged(entry.Stamp) {
					return nil
				}
				if current.next, err = contents.add(entry, content); err != nil {
					return err
				}
			}
			isEqual, err := current.base.isEqual(current.next)
			if !isEqual {
				changes = append(changes, current)
			} else if known != nil {
				known.hostStamp = entry.Stamp
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	o.reportUnreadable("on the host", listing.unreadablePaths)
	return changes, nil
}

// guestTree is the copy as the destination of a merge. It has content only for the paths that it was read for.
type guestTree struct {
	files map[string]baselineFile
	// filesByDir lists the files below each directory.
	filesByDir map[string][]string
}

func (o *operation) readGuestTree(ctx context.Context, paths []string) (guestTree, error) {
	tree := guestTree{files: map[string]baselineFile{}, filesByDir: map[string][]string{}}
	if len(paths) == 0 {
		return tree, nil
	}
	entries, err := o.scanGuest(ctx, nil)
	if err != nil {
		return tree, err
	}
	for name, file := range o.baseline.files {
		tree.files[name] = *file
	}
	for name, entry := range entries {
		tree.files[name] = baselineFile{mode: entry.Mode}
	}
	contents := o.newPack()
	err = o.Guest.read(ctx, paths, func(entry worktree.Entry, content io.Reader) error {
		current, err := contents.add(entry, content)
		tree.files[entry.Path] = baselineFile{version: current, guestStamp: entry.Stamp}
		return err
	})
	maps.DeleteFunc(tree.files, func(_ string, file baselineFile) bool { return !file.isFile() })
	for name := range tree.files {
		for _, dir := range listParents(name) {
			tree.filesByDir[dir] = append(tree.filesByDir[dir], name)
		}
	}
	return tree, err
}

func (t guestTree) readVersion(name string) (version, worktree.Stamp, error) {
	if len(t.filesByDir[name]) > 0 {
		return version{mode: worktree.TypeDir}, 0, nil
	}
	return t.files[name].version, t.files[name].guestStamp, nil
}

func (t guestTree) listFiles(dir string) ([]string, error) {
	return slices.Clone(t.filesByDir[dir]), nil
}

// writeGuestUpdates stops at a file that has changed in the sandbox since it was read.
func (o *operation) writeGuestUpdates(ctx context.Context, updates []change) error {
	produce := func(output *bufio.Writer) error {
		for _, update := range updates {
			entry := update.next.toEntry(update.path)
			entry.Stamp = update.stamp
			if err := worktree.WriteEntry(output, entry); err != nil {
				return err
			}
			if err := update.next.writeContent(output); err != nil {
				return err
			}
		}
		return nil
	}
	return o.Guest.write(ctx, wire.ProjectRequest{}, produce)
}
