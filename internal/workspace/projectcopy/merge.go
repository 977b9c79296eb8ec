package projectcopy

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// maxMergeBytes is the size of the largest file that is merged by line.
const maxMergeBytes = 64 << 20

// maxContentConflicts is the number of conflicts in files' contents at which a merge without markers ends. Each costs a git process.
const maxContentConflicts = 100

// The values of Conflict.Reason.
const (
	reasonSameLines = "both sides changed the same lines"
	reasonBothAdded = "both sides added it"
	reasonNotText   = "both sides changed it, and it is not text"
	reasonDeleted   = "one side changed it, and the other deleted it"
	reasonFileType  = "a file, link or directory of the other side is in the way"
	reasonMarkers   = "the sandbox's file still has conflict markers; edit it there"
)

// Conflict is berth.ProjectConflict, which documents it.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Result is berth.MergeResult, which documents it.
type Result struct {
	Changes   []Change
	Conflicts []Conflict
	Branch    string
	Commit    string
}

// destination is the side that changes are merged into.
type destination interface {
	// readVersion returns an absent version for a path whose parent is not a directory.
	readVersion(name string) (version, worktree.Stamp, error)
	// listFiles lists all but directories below dir.
	listFiles(dir string) ([]string, error)
	// listChanges returns the side's differences from the baseline of o.
	listChanges(ctx context.Context, o *operation) ([]change, error)
}

// merger computes a three-way merge. It writes to neither side.
type merger struct {
	*operation
	destination destination
	// labels name the destination and the source in conflict markers.
	labels [2]string
	// writesMarkers gives a text file with a conflict an update too.
	writesMarkers bool
	contents      *pack

	// updates are changes from the destination's current versions, with their stamps: deletions first, and then by path.
	updates   []change
	conflicts []Conflict
}

// merge sets the updates and conflicts that the source's changes lead to.
func (m *merger) merge(ctx context.Context, changes []change) error {
	m.contents = m.newPack()
	contentConflictCount := 0
	for index, incoming := range changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if contentConflictCount == maxContentConflicts && !m.writesMarkers {
			m.Notify(fmt.Sprintf("the merge ended after %d conflicts; changed files not compared: %d", maxContentConflicts, len(changes)-index))
			m.conflicts = slices.DeleteFunc(m.conflicts, func(one Conflict) bool { return one.Reason == reasonDeleted }) // they may be renames
			return nil
		}
		current, stamp, err := m.destination.readVersion(incoming.path)
		if err != nil {
			return err
		}
		merged, reason, err := m.mergeVersions(ctx, incoming.base, current, incoming.next)
		if err != nil {
			return err
		}
		if _, isHost := m.destination.(hostTree); isHost && (merged != current || reason != "") {
			hasMarkers, err := incoming.hasNewMarkers()
			if err != nil {
				return err
			}
			if hasMarkers {
				reason = reasonMarkers
			}
		}
		if reason != "" {
			m.conflicts = append(m.conflicts, Conflict{Path: incoming.path, Reason: reason})
		}
		if reason == reasonSameLines || reason == reasonBothAdded {
			contentConflictCount++
		}
		if merged != current {
			m.updates = append(m.updates, change{path: incoming.path, base: current, next: merged, stamp: stamp})
		}
	}
	if err := m.mergeRenames(ctx, changes); err != nil {
		return err
	}
	isDeletion := func(update change) bool { return !update.next.isFile() }
	deletions := slices.DeleteFunc(slices.Clone(m.updates), func(update change) bool { return !isDeletion(update) })
	m.updates = slices.Concat(deletions, slices.DeleteFunc(m.updates, isDeletion))
	return m.findCollisions()
}

// mergeVersions returns what the destination's path should be.
// After a conflict, which has a reason, that is current or a text with markers.
func (m *merger) mergeVersions(ctx context.Context, base, current, incoming version) (merged version, reason string, err error) {
	currentFile := current
	if current.isDir() { // findCollisions looks inside it
		currentFile = version{}
	}
	if isDone, err := currentFile.isEqual(incoming); isDone || err != nil {
		return current, "", err
	}
	isUntouched, err := currentFile.isEqual(base)
	switch {
	case err != nil:
		return current, "", err
	case isUntouched:
		merged = incoming
		merged.mode = choosePermissions(current, incoming.mode)
		return merged, "", nil
	case currentFile.mode != 0 && !current.isFile():
		return current, reasonFileType, nil
	case !current.isFile() || !incoming.isFile():
		return current, reasonDeleted, nil
	case !current.isRegular() || !incoming.isRegular() || base.isSymlink():
		return current, reasonNotText, nil
	}
	mergedMode := current.mode
	if base.isFile() && (base.mode^incoming.mode)&executableBit != 0 {
		mergedMode = choosePermissions(current, incoming.mode)
	}
	merged, reason, err = m.mergeContents(ctx, base, current, incoming)
	if reason == "" {
		merged.mode = mergedMode
	} else if !base.isFile() {
		reason = reasonBothAdded
	}
	return merged, reason, err
}

// choosePermissions returns incomingMode for a new file. An existing one keeps its permissions, except for whether it is executable.
func choosePermissions(current version, incomingMode uint32) uint32 {
	switch {
	case incomingMode&worktree.TypeMask != worktree.TypeRegular:
		return incomingMode
	case !current.isRegular():
		return incomingMode&^0o022 | 0o400
	case (current.mode^incomingMode)&executableBit == 0:
		return current.mode
	case incomingMode&executableBit == 0:
		return current.mode &^ 0o111
	}
	return current.mode | executableBit | current.mode&0o044>>2
}

func (m *merger) mergeContents(ctx context.Context, base, current, incoming version) (merged version, reason string, err error) {
	for _, shortcut := range []struct{ first, second, result version }{
		{current, incoming, current}, {base, incoming, current}, {base, current, incoming},
	} {
		if isSame, err := shortcut.first.hasSameContent(shortcut.second); isSame && shortcut.first.isFile() || err != nil {
			return shortcut.result, "", err
		}
	}
	if max(base.size, current.size, incoming.size) > maxMergeBytes {
		return current, reasonNotText, nil
	}
	scratch, err := m.newScratchRepository("sha1")
	if err != nil {
		return current, "", err
	}
	defer func() { _ = os.RemoveAll(scratch.Dir) }()
	for name, side := range map[string]version{"current": current, "base": base, "incoming": incoming} {
		var content bytes.Buffer
		if err := side.writeContent(&content); err != nil {
			return current, "", err
		}
		if bytes.IndexByte(content.Bytes(), 0) >= 0 {
			return current, reasonNotText, nil
		}
		if err := os.WriteFile(filepath.Join(scratch.Dir, name), content.Bytes(), 0o600); err != nil {
			return current, "", err
		}
	}
	var output bytes.Buffer
	err = scratch.Stream(ctx, nil, &output, "merge-file", "--stdout", "-L", m.labels[0], "-L", "base", "-L", m.labels[1],
		"current", "base", "incoming")
	switch conflictCount := hostgit.GetExitCode(err); {
	case conflictCount < 0 || conflictCount > 127:
		return current, "", err
	case conflictCount > 0 && !m.writesMarkers:
		return current, reasonSameLines, nil
	case conflictCount > 0:
		reason = reasonSameLines
	}
	merged, err = m.contents.add(worktree.Entry{Mode: current.mode, Size: int64(output.Len())}, &output)
	return merged, reason, err
}

// findCollisions turns each update into a conflict that needs a directory where a file or link stays, or the reverse.
func (m *merger) findCollisions() (err error) {
	nextVersions := map[string]version{}
	for _, update := range m.updates {
		nextVersions[update.path] = update.next
	}
	isDeleted := func(name string) bool {
		next, isUpdated := nextVersions[name]
		return isUpdated && !next.isFile()
	}
	isBlocking := map[string]bool{}
	blocksDirectory := func(name string) bool {
		if _, isChecked := isBlocking[name]; !isChecked && err == nil {
			var current version
			current, _, err = m.destination.readVersion(name)
			isBlocking[name] = nextVersions[name].isFile() || current.mode != 0 && !current.isDir() && !isDeleted(name)
		}
		return isBlocking[name]
	}
	m.updates = slices.DeleteFunc(m.updates, func(update change) bool {
		if !update.next.isFile() || err != nil {
			return false
		}
		var files []string
		if update.base.isDir() {
			files, err = m.destination.listFiles(update.path)
		}
		hasCollision := slices.ContainsFunc(listParents(update.path), blocksDirectory) || len(slices.DeleteFunc(files, isDeleted)) > 0
		if hasCollision {
			m.conflicts = append(m.conflicts, Conflict{Path: update.path, Reason: reasonFileType})
		}
		return hasCollision
	})
	slices.SortFunc(m.conflicts, func(a, b Conflict) int { return strings.Compare(a.Path, b.Path) })
	return err
}
