package apply

import (
	"archive/tar"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Most entries of an image are new, and have no attributes. The functions in this file create those in half the time
// that containerd's applier does, since that resolves each path itself, which the chroot makes unnecessary.
// If one reports false, that applier creates the parents, replaces the entry or reports the cause.

// tryCreateFile creates a new regular file, and reports whether it did.
func (a *applier) tryCreateFile(header *tar.Header) (bool, error) {
	fd, err := unix.Open(header.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(header.Mode&0o777))
	if err != nil {
		return false, nil //nolint:nilerr // containerd's applier takes over
	}
	return true, a.input.queueContent(fd, header)
}

// tryCreateSymlink creates a new symbolic link, and reports whether it did.
func tryCreateSymlink(header *tar.Header) bool {
	return unix.Symlink(header.Linkname, header.Name) == nil && unix.Lchown(header.Name, header.Uid, header.Gid) == nil &&
		setModTime(header) == nil
}

// tryCreateDir creates a new directory, and reports whether it did. setDirModTimes completes it.
func (a *applier) tryCreateDir(header *tar.Header) bool {
	if unix.Mkdir(header.Name, uint32(header.Mode&0o777)) != nil {
		return false
	}
	fd, err := unix.Open(header.Name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if setPermissions(fd, header) != nil {
		return false
	}
	a.createdDirs[header.Name] = header
	return true
}

// setDirModTimes gives each of createdDirs its time, unless a later entry has replaced an ancestor.
func (a *applier) setDirModTimes() error {
	for name, header := range a.createdDirs {
		err := setModTime(header)
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
			return fmt.Errorf("set the time of %.200q: %w", name, err)
		}
	}
	return nil
}

// setPermissions gives fd the owner and mode of header. Most files are created with both, and each change is a journal transaction.
func setPermissions(fd int, header *tar.Header) error {
	mode := uint32(header.Mode & 0o7777)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if int(stat.Uid) == header.Uid && int(stat.Gid) == header.Gid && stat.Mode&0o7777 == mode {
		return nil
	}
	if err := unix.Fchown(fd, header.Uid, header.Gid); err != nil {
		return err
	}
	return unix.Fchmod(fd, mode) // last, since a change of owner clears the set-id bits
}

// setModTime gives the entry of header its time, and follows no symbolic link in its last component.
func setModTime(header *tar.Header) error {
	modTime, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, header.Name, []unix.Timespec{modTime, modTime}, unix.AT_SYMLINK_NOFOLLOW)
}
