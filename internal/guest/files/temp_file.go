package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/files/journal"
	"github.com/berth/berth/internal/guest/files/rawfile"
	"github.com/berth/berth/internal/guest/files/watch"
	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

const maxLinks = 40

// followSymlinks gives the file that a path leads to through symlinks, and nil info if there is none yet.
func followSymlinks(path string) (string, fs.FileInfo, error) {
	if strings.HasSuffix(path, "/") {
		return "", nil, wire.Errorf(wire.Invalid, "%s is a directory; name a file in it", path)
	}
	for range maxLinks {
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return path, nil, nil
		case err != nil:
			return "", nil, err
		case info.Mode().Type() != fs.ModeSymlink:
			return path, info, checkRegular(path, info)
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		path = cleanPath(target)
	}
	return "", nil, &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
}

// tempFile is a file's next content, which no one sees until it is committed.
type tempFile struct {
	// File has the name of the file that it will become, for errors.
	rawfile.File
	service  *service
	tempPath string
	// slot records temp, so that the next guest deletes it if this one is killed.
	slot *journal.Slot
	old  fs.FileInfo
	// inPlace means that the file cannot be replaced, only overwritten.
	inPlace bool
	// mode and modTime are those that the caller has asked for, or zero.
	mode    fs.FileMode
	modTime time.Time
	// createdDirs lists the directories made for it, outermost first.
	createdDirs     []string
	closed, renamed bool
}

// createTempFile starts to write the file that followSymlinks found. It must be discarded.
func (s *service) createTempFile(path string, old fs.FileInfo) (*tempFile, error) {
	temp := &tempFile{service: s, old: old, slot: s.journal.AcquireSlot()}
	dir := filepath.Dir(path)
	create := func(dir string, mode fs.FileMode) (err error) {
		temp.tempPath = filepath.Join(dir, archive.TempName())
		if old == nil {
			temp.tempPath += watch.NewFileSuffix
		}
		temp.slot.RecordTemp(temp.tempPath, temp.createdDirs)
		if temp.createdDirs != nil {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return err
			}
		}
		temp.File, err = rawfile.Open(temp.tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		return err
	}
	var err error
	if old == nil {
		if err = create(dir, 0o666); errors.Is(err, fs.ErrNotExist) {
			temp.createdDirs = journal.ListMissingDirs(dir)
			err = create(dir, 0o666)
		}
	} else if err = unix.Access(path, unix.W_OK); err == nil { // renaming over a file would not ask
		if err = create(dir, 0o600); err == nil {
			temp.inPlace = !temp.copyOwner() || !copyXattrs(temp.Fd, path)
		} else if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			temp.inPlace = true
			err = create(s.Spool, 0o600)
		}
	}
	if err != nil {
		journal.RemoveEmptyDirs(temp.createdDirs)
		temp.slot.Release()
		return nil, wrapWriteError(path, err)
	}
	temp.Path = path
	return temp, nil
}

func wrapWriteError(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("write %s: %w", path, errno)
	}
	return err
}

// copyOwner reports whether the temporary file could be given the old file's owner and group.
func (temp *tempFile) copyOwner() bool {
	var own syscall.Stat_t
	original := temp.old.Sys().(*syscall.Stat_t)
	return syscall.Fstat(temp.Fd, &own) == nil && own.Uid == original.Uid && own.Gid == original.Gid ||
		syscall.Fchown(temp.Fd, int(original.Uid), int(original.Gid)) == nil
}

// finish ends the writing. A mode or time that is zero is left as it would be.
func (temp *tempFile) finish(mode fs.FileMode, modTime time.Time) (err error) {
	temp.mode = mode
	temp.modTime = modTime
	bits := uint32(mode.Perm())
	if mode == 0 && temp.old != nil {
		bits = uint32(temp.old.Sys().(*syscall.Stat_t).Mode) & 0o7777 //nolint:unconvert // Mode is narrower on macOS
	}
	if !temp.inPlace && (mode != 0 || temp.old != nil) {
		// Some file systems have no modes, and that is no reason to lose the write.
		if err = syscall.Fchmod(temp.Fd, bits); errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
	}
	temp.closed = true
	if err = cmp.Or(temp.Close(), err); err == nil && !modTime.IsZero() {
		err = os.Chtimes(temp.tempPath, modTime, modTime)
	}
	return wrapWriteError(temp.Path, err)
}

// commit makes a finished temporary file the target.
func (temp *tempFile) commit() error {
	if !temp.inPlace {
		if temp.old != nil {
			defer temp.deferOldFileClose()()
		}
		err := rename.File(temp.tempPath, temp.Path)
		temp.renamed = err == nil
		if !errors.Is(err, syscall.EBUSY) && !errors.Is(err, syscall.EXDEV) {
			return wrapWriteError(temp.Path, err)
		}
		temp.inPlace = true // the file is a mount point
	}
	if err := temp.slot.Overwrite(temp.Path, temp.tempPath); err != nil {
		return wrapWriteError(temp.Path, err)
	}
	// Only the file's owner may set these, and that is no reason to fail the write.
	if temp.mode != 0 {
		_ = os.Chmod(temp.Path, temp.mode.Perm())
	}
	if !temp.modTime.IsZero() {
		_ = os.Chtimes(temp.Path, temp.modTime, temp.modTime)
	}
	return nil
}

// commitNew is commit for a file that must not exist.
func (temp *tempFile) commitNew() error {
	err := os.Link(temp.tempPath, temp.Path)
	if _, absent := os.Lstat(temp.Path); err != nil && absent != nil {
		return temp.commit() // the file system has no links
	}
	if err != nil {
		return newExistsError(temp.Path)
	}
	return nil
}

func newExistsError(path string) error { return wire.Errorf(wire.Exists, "%s already exists", path) }

// discard removes what is left of the temporary file, and its directories if they are empty.
func (temp *tempFile) discard() {
	if !temp.closed {
		_ = temp.Close()
	}
	if !temp.renamed {
		_ = syscall.Unlink(temp.tempPath)
	}
	journal.RemoveEmptyDirs(temp.createdDirs)
	temp.slot.Release()
}
