// Package fstree creates, measures, swaps and deletes directory trees that a sandbox may have written.
package fstree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// MakeDir makes a directory that any user in the sandbox may enter, whatever
// the umask. On the host, the sandbox's own directory keeps others out.
func MakeDir(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// Remove deletes a tree that a sandbox has written, read-only and unreadable directories included.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if parent, err := os.OpenRoot(filepath.Dir(dir)); err == nil {
		MakeDirsWritable(parent, filepath.Base(dir))
		_ = parent.Close()
	}
	return os.RemoveAll(dir)
}

// MakeDirsWritable sets mode 0700 on the directory name in parent and on each below it, where that is permitted.
func MakeDirsWritable(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer func() { _ = dir.Close() }()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			MakeDirsWritable(dir, entry.Name())
		}
	}
}

// ListSubdirs returns the paths of the directories in dir. It is empty if dir cannot be read.
func ListSubdirs(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// RemoveOldEntries deletes the entries of dir that were last modified more than maxAge ago.
// It ignores a failure, which leaves the entry for the next call.
func RemoveOldEntries(dir string, maxAge time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// MeasureSize adds up the allocated bytes below dir that it can read, and counts a hard-linked
// file once. It skips the directories in dir that excludedNames lists.
func MeasureSize(dir string, excludedNames ...string) (size int64) {
	const blockSize = 512
	seenInodes := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if entry.IsDir() && filepath.Dir(path) == dir && slices.Contains(excludedNames, entry.Name()) {
			return filepath.SkipDir
		}
		if info, err := entry.Info(); err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			if !seenInodes[stat.Ino] {
				size += stat.Blocks * blockSize
			}
			if stat.Nlink > 1 && !entry.IsDir() {
				seenInodes[stat.Ino] = true
			}
		}
		return nil
	})
	return size
}
