package journal

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// overwriteFile copies source into the file at path. It writes what makes the file
// longer first, so that a full disk leaves the old content whole.
func overwriteFile(path, source string) error {
	from, err := openRegular(source)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	size, err := from.Seek(0, io.SeekEnd)
	old, statErr := to.Stat()
	if err = cmp.Or(err, statErr); err != nil {
		return errors.Join(err, to.Close())
	}
	part := func(start, end int64) error {
		_, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		return err
	}
	shared := min(size, old.Size())
	if err = part(shared, size); err != nil {
		_ = to.Truncate(old.Size())
	} else if err = part(0, shared); err == nil && size < old.Size() {
		err = to.Truncate(size)
	}
	return cmp.Or(err, to.Close())
}

// openRegular opens a regular file for reading. It fails for any other type, and does not block on a pipe.
func openRegular(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrInvalid}
	}
	return f, nil
}

// ListMissingDirs lists those of the absolute path dir and its parents that do not exist, outermost first.
func ListMissingDirs(dir string) (missing []string) {
	for ; dir != "/" && !pathExists(dir); dir = filepath.Dir(dir) {
		missing = append(missing, dir)
	}
	slices.Reverse(missing)
	return missing
}

// RemoveEmptyDirs deletes those of dirs that are empty, last first.
func RemoveEmptyDirs(dirs []string) {
	for _, dir := range slices.Backward(dirs) {
		_ = syscall.Rmdir(dir)
	}
}
