// Package pendingfile writes a user's output file, which appears complete or not at all.
// Where the file system has O_TMPFILE, the file has no name while it is written, so a killed process leaves nothing.
package pendingfile

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire/archive"
)

// File is the next content of a path. Its creator must call Discard, also after Commit.
type File struct {
	*os.File
	path, tempPath string
	// currentPath leads to the open file. It is tempPath, or for an unnamed file a path in /proc.
	currentPath string
}

// Create returns an empty file with mode 0600 that is to replace path.
func Create(path string) (*File, error) {
	dir, _ := filepath.Split(path) // cleaning it would change the meaning of ".." after a symbolic link
	pending := &File{path: path, tempPath: dir + archive.TempName()}
	if fd, err := openUnnamedFile(dir + "."); err == nil {
		pending.File = os.NewFile(uintptr(fd), path)
		pending.currentPath = fmt.Sprint("/proc/self/fd/", fd)
		return pending, nil
	}
	file, err := os.OpenFile(pending.tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	pending.File = file
	pending.currentPath = pending.tempPath
	return pending, nil
}

// SetModTime sets the file's modification and access times.
func (f *File) SetModTime(modTime time.Time) error {
	return os.Chtimes(f.currentPath, modTime, modTime)
}

// Commit closes the file, and atomically replaces the path with it. It does not call Sync.
func (f *File) Commit() error {
	if f.currentPath != f.tempPath { // linkat cannot replace a file
		if err := unix.Linkat(unix.AT_FDCWD, f.currentPath, unix.AT_FDCWD, f.tempPath, unix.AT_SYMLINK_FOLLOW); err != nil {
			return fmt.Errorf("create %s: %w", f.path, err)
		}
	}
	if err := f.Close(); err != nil {
		return err
	}
	return os.Rename(f.tempPath, f.path)
}

// Discard closes the file, and deletes it unless it was committed.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.tempPath)
}
