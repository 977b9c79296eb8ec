package archive

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/berth/berth/internal/fstree"
)

// ListNames returns the names in the directory dirPath of root.
func ListNames(root *os.Root, dirPath string) ([]string, error) {
	dir, err := root.Open(dirPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return dir.Readdirnames(0)
}

// RemoveAll is root.RemoveAll for a tree that may have read-only and unreadable directories.
func RemoveAll(root *os.Root, name string) error {
	if root.RemoveAll(name) == nil {
		return nil
	}
	fstree.MakeDirsWritable(root, name)
	return root.RemoveAll(name)
}

// MoveContents moves the entries of the directory source into the directory destination, both in root. Where both
// have a directory of one name, the two are merged. The emptied directories of source stay, and are writable.
func MoveContents(root *os.Root, source, destination string) error {
	info, err := root.Lstat(source)
	if err != nil {
		return err
	}
	if err := root.Chmod(source, 0o700); err != nil {
		return err
	}
	names, err := ListNames(root, source)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := moveEntry(root, path.Join(source, name), path.Join(destination, name)); err != nil {
			return err
		}
	}
	_ = root.Chtimes(destination, time.Time{}, info.ModTime()) // only its owner may
	return nil
}

func moveEntry(root *os.Root, source, destination string) error {
	info, err := root.Lstat(source)
	if err != nil {
		return err
	}
	if existing, err := root.Lstat(destination); err == nil && existing.IsDir() && info.IsDir() {
		return MoveContents(root, source, destination)
	}
	err = root.Rename(source, destination)
	if !errors.Is(err, fs.ErrPermission) || !info.IsDir() {
		return err
	}
	// Giving a directory another parent needs write permission on it.
	if err := root.Chmod(source, 0o700); err != nil {
		return err
	}
	if err := root.Rename(source, destination); err != nil {
		return err
	}
	return root.Chmod(destination, info.Mode())
}
