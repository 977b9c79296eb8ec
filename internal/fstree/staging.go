package fstree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A directory's next contents are staged in a sibling, and its last are moved to another. Renaming
// within one parent needs no permission on the directory itself, which a container's user may own.
const (
	StagedSuffix   = ".staged"
	ReplacedSuffix = ".replaced"
)

// CheckReplaceable fails if dir cannot be renamed, because it is a mount point.
func CheckReplaceable(dir string) error {
	var own, parent syscall.Stat_t
	if syscall.Lstat(dir, &own) == nil && syscall.Stat(filepath.Dir(dir), &parent) == nil && own.Dev != parent.Dev {
		return fmt.Errorf("%s is a mount point, so it cannot be replaced; unmount it", dir)
	}
	return nil
}

// MakeStagedDir creates the directory that CommitStagedDirs renames to dir, and returns its path.
func MakeStagedDir(dir string) (string, error) {
	if err := CheckReplaceable(dir); err != nil {
		return "", err
	}
	return dir + StagedSuffix, MakeDir(dir + StagedSuffix)
}

// HasStagedDir reports whether dir has a staged directory, or may have.
func HasStagedDir(dir string) bool {
	_, err := os.Lstat(dir + StagedSuffix)
	return !errors.Is(err, fs.ErrNotExist)
}

// CommitStagedDirs replaces each of dirs with its staged directory. It skips one that has none,
// so a repeated call completes an interrupted one.
func CommitStagedDirs(dirs ...string) error {
	for _, dir := range dirs {
		if !HasStagedDir(dir) {
			continue
		}
		if err := os.Rename(dir, dir+ReplacedSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Rename(dir+StagedSuffix, dir); err != nil {
			return err
		}
	}
	return nil
}

// ListStagingDirs lists the paths, existing or not, of the staged and the replaced directory of each of dirs.
func ListStagingDirs(dirs ...string) (paths []string) {
	for _, dir := range dirs {
		paths = append(paths, dir+StagedSuffix, dir+ReplacedSuffix)
	}
	return paths
}

// RemoveStagingDirs deletes what ListStagingDirs lists.
func RemoveStagingDirs(dirs ...string) error {
	for _, path := range ListStagingDirs(dirs...) {
		if err := Remove(path); err != nil {
			return err
		}
	}
	return nil
}
