package projectcopy

import (
	"context"
	"slices"
)

// mergeRenames resolves the conflicts over files that one side has renamed and the other has edited.
func (m *merger) mergeRenames(ctx context.Context, changes []change) error {
	isDeletion := func(conflict Conflict) bool { return conflict.Reason == reasonDeleted }
	if !slices.ContainsFunc(m.conflicts, isDeletion) {
		return nil
	}
	if err := m.mergeSourceRenames(ctx, changes); err != nil || !slices.ContainsFunc(m.conflicts, isDeletion) {
		return err
	}
	return m.mergeDestinationRenames(ctx, changes)
}

// listConflictingRenames returns the renames among changes whose old path has a conflict with reasonDeleted.
func (m *merger) listConflictingRenames(ctx context.Context, changes []change) ([]Change, error) {
	described, err := m.compareVersions(ctx, changes, nil)
	return slices.DeleteFunc(described, func(one Change) bool {
		// git pairs any two empty files, however unrelated.
		return m.baseline.getVersion(one.OldPath).size == 0 || !slices.Contains(m.conflicts, Conflict{Path: one.OldPath, Reason: reasonDeleted})
	}), err
}

func (m *merger) removeConflict(name string) {
	m.conflicts = slices.DeleteFunc(m.conflicts, func(conflict Conflict) bool { return conflict.Path == name })
}

// mergeSourceRenames moves the destination's edits to the paths that the source has renamed their files to.
func (m *merger) mergeSourceRenames(ctx context.Context, changes []change) error {
	renames, err := m.listConflictingRenames(ctx, changes)
	if err != nil {
		return err
	}
	for _, rename := range renames {
		updateIndex := slices.IndexFunc(m.updates, func(update change) bool { return update.path == rename.Path && !update.base.isFile() })
		if updateIndex < 0 {
			continue
		}
		current, stamp, err := m.destination.readVersion(rename.OldPath)
		if err != nil {
			return err
		}
		merged, reason, err := m.mergeVersions(ctx, m.baseline.getVersion(rename.OldPath), current, m.updates[updateIndex].next)
		if err != nil {
			return err
		}
		if m.acceptRename(rename, reason, merged != current) {
			m.updates[updateIndex].next = merged
			m.updates = append(m.updates, change{path: rename.OldPath, base: current, stamp: stamp})
		}
	}
	return nil
}

// mergeDestinationRenames merges the source's edits into the paths that the destination has renamed their files to.
func (m *merger) mergeDestinationRenames(ctx context.Context, changes []change) error {
	destinationChanges, err := m.destination.listChanges(ctx, m.operation)
	if err != nil {
		return err
	}
	renames, err := m.listConflictingRenames(ctx, destinationChanges)
	if err != nil {
		return err
	}
	sourcePaths := listChangedPaths(changes)
	destinationPaths := listChangedPaths(destinationChanges)
	for _, rename := range renames {
		if slices.Contains(sourcePaths, rename.Path) {
			continue
		}
		incoming := changes[slices.Index(sourcePaths, rename.OldPath)]
		renamed := destinationChanges[slices.Index(destinationPaths, rename.Path)]
		merged, reason, err := m.mergeVersions(ctx, incoming.base, renamed.next, incoming.next)
		if err != nil {
			return err
		}
		isChanged := merged != renamed.next
		if m.acceptRename(rename, reason, isChanged) && isChanged {
			m.updates = append(m.updates, change{path: rename.Path, base: renamed.next, next: merged, stamp: renamed.stamp})
		}
	}
	return nil
}

// acceptRename reports whether the merge of a renamed file, which ended with reason, replaces the conflict at its old path.
// One that needed conflict markers and has none does not, so that Sync keeps the old path's baseline.
func (m *merger) acceptRename(rename Change, reason string, isChanged bool) bool {
	if reason != "" && !isChanged && m.writesMarkers {
		return false
	}
	m.removeConflict(rename.OldPath)
	if reason != "" {
		m.conflicts = append(m.conflicts, Conflict{Path: rename.Path, Reason: reason})
	}
	return true
}

func (hostTree) listChanges(ctx context.Context, o *operation) ([]change, error) {
	defer o.suppressNotices()()
	listing, err := o.listSource(ctx)
	if err != nil {
		return nil, err
	}
	return o.listHostChanges(listing)
}

func (guestTree) listChanges(ctx context.Context, o *operation) ([]change, error) {
	defer o.suppressNotices()()
	return o.listGuestChanges(ctx, nil)
}

func (o *operation) suppressNotices() (restore func()) {
	notify := o.Notify
	o.Notify = func(string) {}
	return func() { o.Notify = notify }
}
