package rename

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
)

// File renames anything but a directory. Unlike os.Rename, it does not wait for the guest's supervisor.
func File(oldPath, newPath string) error {
	if err := fstree.RenameUnsupervised(unix.AT_FDCWD, oldPath, unix.AT_FDCWD, newPath); err != nil {
		return &os.LinkError{Op: "rename", Old: oldPath, New: newPath, Err: err}
	}
	return nil
}

// WriteFile replaces the private file at path with data, by renaming a temporary one.
func WriteFile(path string, data []byte) error {
	tempPath := path + ".new"
	if err := os.WriteFile(tempPath, data, 0o600); err != nil {
		return errors.Join(err, os.Remove(tempPath))
	}
	return File(tempPath, path)
}
