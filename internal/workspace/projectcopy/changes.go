package projectcopy

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// change is the difference of one path on one side from the baseline.
type change struct {
	path       string
	base, next version
	// stamp is that of the file that next was read from.
	stamp worktree.Stamp
}

// listGuestChanges returns the sandbox's changes that belong on the host, sorted by path. selectedPaths, if any,
// are the files and directories to consider. A file that they name counts even if it is ignored.
func (o *operation) listGuestChanges(ctx context.Context, selectedPaths []string) ([]change, error) {
	selection, err := o.resolveSelection(selectedPaths)
	if err != nil {
		return nil, err
	}
	entries, isTracked, err := o.scanGuestAndIndexes(ctx, selection)
	if err != nil {
		return nil, err
	}
	if err := o.checkSelection(selection, entries); err != nil {
		return nil, err
	}
	filter := o.newHostFilter(ctx)
	newWarningFinder := sync.OnceValue(func() func(string, version) string { return o.newWarningFinder(ctx) })
	// The host's `git status` would not show an ignored hook, so tracking one in the sandbox does not select it.
	isSelected := func(name string) bool {
		return slices.Contains(selection, name) || isTracked[name] && newWarningFinder()(name, version{}) == ""
	}
	var paths, ignoredPaths, reservedPaths []string
	o.unreadablePaths = nil
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		isNew := o.baseline.files[name] == nil
		isUnreadable := entries[name].IsUnreadable()
		switch {
		case len(selection) > 0 && !fstree.IsWithinAny(name, selection) || isNew && !entries[name].IsFile() && !isUnreadable:
		case isUnreadable:
			o.unreadablePaths = append(o.unreadablePaths, name)
		case filter.isProtected(name):
			reservedPaths = append(reservedPaths, name)
		case isNew && filter.isIgnored(name) && !filter.isIncluded(name) && !isSelected(name):
			ignoredPaths = append(ignoredPaths, name)
		default:
			paths = append(paths, name)
		}
	}
	if len(reservedPaths) > 0 {
		o.Notify("left out, because they would be in a git directory: " + formatPaths(reservedPaths))
	}
	if len(ignoredPaths) > 0 {
		o.Notify("left out, because the project on the host ignores them; name a file to include it: " + formatPaths(ignoredPaths))
	}
	if paths, err = o.dropNewWorktrees(ctx, paths, selection); err != nil {
		return nil, err
	}
	changes, err := o.readGuestChanges(ctx, paths)
	if err != nil {
		return nil, err
	}
	if index := slices.IndexFunc(selection, func(name string) bool { return slices.Contains(o.unreadablePaths, name) }); index >= 0 {
		return nil, newUnreadableError(o.Guest.Dir, selection[index])
	}
	o.reportUnreadable("in the sandbox", o.unreadablePaths)
	return o.dropSparseDeletions(ctx, changes)
}

// resolveSelection makes paths relative to the project. It returns none if they cover all of it.
func (o *operation) resolveSelection(paths []string) (selection []string, err error) {
	coversAll := false
	for _, provided := range paths {
		name := filepath.Clean(provided)
		if filepath.IsAbs(name) {
			name, _ = filepath.Rel(o.Source.Dir, name) // both are absolute
		}
		if provided == "" || name != "." && !worktree.IsValidPath(name) {
			return nil, wire.Errorf(wire.Invalid, "the path %.200q is not inside the project", provided)
		}
		coversAll = coversAll || name == "."
		selection = append(selection, name)
	}
	if coversAll {
		return nil, nil
	}
	return selection, nil
}

// checkSelection rejects a path that is in neither the baseline nor the sandbox.
func (o *operation) checkSelection(selection []string, entries map[string]worktree.Entry) error {
	for _, selected := range selection {
		isKnown := entries[selected].Mode != 0
		for name := range o.baseline.files {
			isKnown = isKnown || fstree.IsWithin(name, selected)
		}
		if !isKnown {
			return wire.Errorf(wire.NotFound, "the sandbox's copy has no path %.200q", selected)
		}
	}
	return nil
}

// scanGuest returns the guest's entries that may differ from the baseline, and those of extraPaths.
// It stores the stamps of files that turn out to be unchanged, as all are after a fork.
func (o *operation) scanGuest(ctx context.Context, extraPaths []string) (map[string]worktree.Entry, error) {
	expected := make([]worktree.Entry, 0, len(o.baseline.files)+len(extraPaths))
	for name, file := range o.baseline.files {
		if !fstree.IsWithinAny(name, o.Guest.Exclude) {
			stamp := cmp.Or(file.guestStamp, worktree.UnknownStamp) // zero, as Sync leaves it, would match a deleted file
			expected = append(expected, worktree.Entry{Path: name, Size: file.size, Stamp: stamp})
		}
	}
	for _, name := range extraPaths {
		if o.baseline.files[name] == nil {
			expected = append(expected, worktree.Entry{Path: name, Stamp: worktree.UnknownStamp})
		}
	}
	entries, err := o.Guest.withUnreadableEntries().scan(ctx, expected, o.Source.Include)
	if err != nil {
		return nil, err
	}
	hasNewStamps := false
	for name, entry := range entries {
		file := o.baseline.files[name]
		if file == nil || entry.Digest == "" || normalizeMode(entry.Mode) != normalizeMode(file.mode) {
			continue
		}
		digest, err := file.computeDigest()
		if err != nil {
			return nil, err
		}
		if digest == entry.Digest {
			hasNewStamps = hasNewStamps || file.guestStamp != entry.Stamp
			file.guestStamp = entry.Stamp
			delete(entries, name)
		}
	}
	if hasNewStamps {
		_ = o.saveBaseline(baselineName) // the stamps only save time
	}
	return entries, nil
}

// readGuestChanges reads paths from the guest, and returns those that differ from the baseline. It adds to unreadablePaths.
func (o *operation) readGuestChanges(ctx context.Context, paths []string) (changes []change, err error) {
	contents := o.newPack()
	err = o.Guest.withUnreadableEntries().read(ctx, paths, func(entry worktree.Entry, content io.Reader) (err error) {
		if entry.IsUnreadable() {
			o.unreadablePaths = append(o.unreadablePaths, entry.Path)
			return nil
		}
		current := change{path: entry.Path, base: o.baseline.getVersion(entry.Path)}
		if entry.IsFile() {
			current.stamp = entry.Stamp
			if current.next, err = contents.add(entry, content); err != nil {
				return err
			}
		}
		isEqual, err := current.base.isEqual(current.next)
		if !isEqual {
			changes = append(changes, current)
		}
		return err
	})
	return changes, err
}

// dropSparseDeletions removes the files that are only missing because of a sparse checkout in the sandbox.
func (o *operation) dropSparseDeletions(ctx context.Context, changes []change) ([]change, error) {
	isDeletion := func(c change) bool { return !c.next.isFile() }
	_, isRepository := o.baseline.Heads[""]
	if !isRepository || !slices.ContainsFunc(changes, isDeletion) {
		return changes, nil
	}
	texts, err := o.Guest.readTexts(ctx, ".git/"+sparsePatternsName)
	if err != nil || len(texts) == 0 {
		return changes, err
	}
	index, err := o.readGuestIndex(ctx, "")
	isSkipped := map[string]bool{}
	for _, name := range index.skippedPaths {
		isSkipped[name] = true
	}
	return slices.DeleteFunc(changes, func(c change) bool {
		return isDeletion(c) && slices.ContainsFunc(listPathAndParents(c.path), func(name string) bool { return isSkipped[name] })
	}), err
}

func (o *operation) newScratchRepository(objectFormat string) (hostgit.Git, error) {
	dir, err := o.makeTempDir()
	if err != nil {
		return hostgit.Git{}, err
	}
	return hostgit.InitScratch(dir, objectFormat)
}

// listPathAndParents returns a, a/b and a/b/c for a/b/c.
func listPathAndParents(name string) []string { return append(listParents(name), name) }

// listParents returns a and a/b for a/b/c.
func listParents(name string) (paths []string) {
	for i := range len(name) {
		if name[i] == '/' {
			paths = append(paths, name[:i])
		}
	}
	return paths
}

func listChangedPaths(changes []change) []string {
	paths := make([]string, len(changes))
	for i, one := range changes {
		paths[i] = one.path
	}
	return paths
}
