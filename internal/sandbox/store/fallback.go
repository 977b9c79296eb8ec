package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/config"
)

// Once a sandbox is gone, its selector resolves to the task's next one: a parent directory's, or the one without a project.
// The markers in this file record that, so that a repeated deletion does not reach a second sandbox.

const (
	// tombstonesName, in a profile's directory, has a file for each removed sandbox of a project. It holds the project's path.
	tombstonesName = "removed-projects"
	// shadowMarkerName, in a mounted project's sandbox, means that its task id has selected the sandbox without a project.
	shadowMarkerName = "shadowed"
)

func (id Identity) getTombstonePath() string {
	return filepath.Join(id.Home.Dir(), tombstonesName, hashParts(id.Task, id.Mount))
}

func (id Identity) getShadowMarkerPath() string { return filepath.Join(id.Dir(), shadowMarkerName) }

func (id Identity) withMount(mount string) Identity {
	id.Mount = mount
	return id.StorageOwner()
}

// writeTombstone records the removal of a project's sandbox. Any task but the default one gets a tombstone only if it has
// another sandbox, so forks leave none. It ignores a failure, since a removal must succeed on a full disk.
func (id Identity) writeTombstone() {
	if id.Mount == "" || !id.IsDefaultTask() && !id.hasFallback() {
		return
	}
	_ = os.Mkdir(filepath.Dir(id.getTombstonePath()), 0o700)
	_ = os.WriteFile(id.getTombstonePath(), []byte(id.Mount), 0o600)
}

func (id Identity) hasFallback() bool {
	_, parentRecord, _ := id.StorageOwner().findProjectSandbox(filepath.Dir(id.Mount)) // a damaged record cannot be deleted
	return parentRecord != nil || id.withMount("").hasDirectory()
}

// listSkippedProjects returns the task's identities that selector skipped to resolve to id, nearest first.
func (id Identity) listSkippedProjects(selector Selector, settings *config.Config) (skipped []Identity) {
	if selector.excludesProjects(settings) {
		return nil
	}
	dir, err := config.RealPath(cmp.Or(selector.Dir, "."))
	for ; err == nil && dir != id.Mount && dir != "/"; dir = filepath.Dir(dir) {
		skipped = append(skipped, id.withMount(dir))
	}
	return skipped
}

// CheckFallback returns ErrNoSandbox if selector resolves to id only because a sandbox that takes precedence is gone.
func (id Identity) CheckFallback(selector Selector, settings *config.Config) error {
	for _, project := range id.listSkippedProjects(selector, settings) {
		record, _ := project.ReadRecord() // ResolveIdentity has reported a damaged one
		if !record.Exists() && (id.isImplicitTombstone(record) || isPresent(project.getTombstonePath())) {
			return id.newFallbackError(project, record)
		}
	}
	isByTaskAlone := selector.getTask() != "" && !selector.isExplicit() && !settings.Terminal.MountCwd
	if isByTaskAlone && id.Mount != "" && isPresent(id.getShadowMarkerPath()) {
		return fmt.Errorf("%w for task %.80q without a project; to select the one that mounts %s, pass --mount-cwd there",
			ErrNoSandbox, id.Task, id.Mount)
	}
	return nil
}

// isImplicitTombstone reports whether record, which may be nil, is of a sandbox that is gone and has no tombstone:
// it has just expired, or Berth 1.0 removed it while id's sandbox existed.
func (id Identity) isImplicitTombstone(record *Record) bool {
	if record.IsRemoved() && record.Format == 1 {
		fallback, _ := id.ReadRecord() // the operation reports a damaged one
		return fallback != nil && fallback.Created.Before(record.LastUsed)
	}
	return record != nil && record.IsExpired()
}

// newFallbackError names the flags that select what is left: id's sandbox, and the files in project's record, which may be nil.
func (id Identity) newFallbackError(project Identity, record *Record) error {
	err := fmt.Errorf("%w for task %.80q in the project %s", ErrNoSandbox, id.Task, project.Mount)
	if record.IsRemoved() {
		flag := "--mount-cwd"
		if record.Sandbox.Spec.Copy != nil {
			flag = "--copy-cwd"
		}
		err = fmt.Errorf("%w; `berth rm --purge %s` there deletes its kept files", err, flag)
	}
	switch {
	case !id.hasDirectory():
		return err
	case id.Mount != "":
		return fmt.Errorf("%w; to select the sandbox of %s, run the command there", err, id.Mount)
	}
	return fmt.Errorf("%w; to select the sandbox without a project, pass --mount-cwd=false", err)
}

// ClearFallbackMarkers makes CheckFallback accept id, whose sandbox has just been created through selector.
func (id Identity) ClearFallbackMarkers(selector Selector, settings *config.Config) {
	_ = os.Remove(id.getShadowMarkerPath()) // a marker that stays only makes a deletion need a flag
	for _, project := range id.listSkippedProjects(selector, settings) {
		_ = os.Remove(project.getTombstonePath())
	}
}

// removeStaleTombstones deletes the tombstones of projects whose directory is gone.
func removeStaleTombstones(home config.Home) {
	dir := filepath.Join(home.Dir(), tombstonesName)
	entries, _ := os.ReadDir(dir) // the next sweep retries
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if projectDir, _ := os.ReadFile(path); len(projectDir) > 0 && !isPresent(string(projectDir)) {
			_ = os.Remove(path)
		}
	}
}

// isPresent is false only if path is known to be missing.
func isPresent(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
