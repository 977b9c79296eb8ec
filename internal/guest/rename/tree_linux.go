package rename

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/archive"
)

// maxMoveAttempts bounds how often a directory is emptied while other processes add entries to it.
const maxMoveAttempts = 100

func closeFD(fd int) { _ = unix.Close(fd) }

func isDirectory(stat unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func statEntry(parent int, name string) (stat unix.Statx_t, err error) {
	err = unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err
}

func convertTimestamp(timestamp unix.StatxTimestamp) unix.Timespec {
	return unix.Timespec{Sec: timestamp.Sec, Nsec: int64(timestamp.Nsec)}
}

func openDirectory(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// openPath opens a directory below parent, and follows no symbolic link. A jail's filter may deny openat2.
func openPath(parent int, path string) (int, error) {
	name, rest, hasRest := strings.Cut(path, "/")
	fd, err := openDirectory(parent, name)
	if err != nil || !hasRest {
		return fd, err
	}
	defer closeFD(fd)
	return openPath(fd, rest)
}

// withDirectory runs fn on an open directory. A guest without capabilities owns every directory, and overrides its mode meanwhile.
func withDirectory(parent int, name string, stat unix.Statx_t, fn func(fd int) error) error {
	if mode := uint32(stat.Mode) &^ unix.S_IFMT; mode&0o700 != 0o700 && !canOverrideModes() {
		if err := unix.Fchmodat(parent, name, mode|0o700, 0); err != nil {
			return err
		}
		defer func() { _ = unix.Fchmodat(parent, name, mode, 0) }() // fn may have removed it
	}
	fd, err := openDirectory(parent, name)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return fn(fd)
}

func canOverrideModes() bool {
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	return err != nil || capabilities[0].Effective&(1<<unix.CAP_DAC_OVERRIDE) != 0
}

// forEachEntry calls fn with each name in a directory, and skips entries that are deleted meanwhile.
func forEachEntry(directory int, fn func(name string) error) error {
	fd, err := openDirectory(directory, ".")
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "directory")
	names, err := file.Readdirnames(0)
	_ = file.Close()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := fn(name); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// copyUpEntry makes overlayfs copy one entry to the upper layer, by setting its access time to what it is.
func copyUpEntry(parent int, name string, stat unix.Statx_t) error {
	times := []unix.Timespec{convertTimestamp(stat.Atime), {Nsec: unix.UTIME_OMIT}}
	return unix.UtimesNanoAt(parent, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

type inodeID struct {
	major, minor uint32
	number       uint64
}

// treeCopier copies a tree to the upper layer, where it is.
type treeCopier struct {
	root    int
	mountID uint64
	// linkPaths holds the first path, relative to root, of each file that has hard links. Overlayfs would copy each link apart.
	linkPaths map[inodeID]string
}

func (c treeCopier) copyUpTree(parent int, name, path string) error {
	stat, err := statEntry(parent, name)
	switch {
	case err != nil:
		return err
	case stat.Mnt_id != c.mountID:
		return unix.EBUSY
	case isDirectory(stat):
		return withDirectory(parent, name, stat, func(fd int) error {
			return forEachEntry(fd, func(child string) error { return c.copyUpTree(fd, child, path+"/"+child) })
		})
	case stat.Nlink > 1:
		id := inodeID{stat.Dev_major, stat.Dev_minor, stat.Ino}
		if firstPath, isRepeated := c.linkPaths[id]; !isRepeated {
			c.linkPaths[id] = path
		} else if c.replaceWithLink(parent, name, firstPath) == nil {
			return nil
		}
	}
	return copyUpEntry(parent, name, stat)
}

// replaceWithLink makes name a hard link to firstPath.
func (c treeCopier) replaceWithLink(parent int, name, firstPath string) error {
	index := strings.LastIndexByte(firstPath, '/')
	fd, err := openPath(c.root, firstPath[:index])
	if err != nil {
		return err
	}
	defer closeFD(fd)
	directory, err := statEntry(parent, ".")
	if err != nil {
		return err
	}
	tempName := generateStagingName()
	if err := unix.Linkat(fd, firstPath[index+1:], parent, tempName, 0); err != nil {
		return err
	}
	err = fstree.RenameUnsupervised(parent, tempName, parent, name)
	_ = unix.Unlinkat(parent, tempName, 0) // renaming a file onto itself leaves both names
	return errors.Join(err, setTimes(parent, ".", directory))
}

func setTimes(parent int, name string, stat unix.Statx_t) error {
	times := []unix.Timespec{convertTimestamp(stat.Atime), convertTimestamp(stat.Mtime)}
	return unix.UtimesNanoAt(parent, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

func moveEntries(source, target int) error {
	return forEachEntry(source, func(name string) error { return moveEntry(source, target, name) })
}

// moveEntry moves an entry between directories. A directory that cannot be renamed is merged into one of that name in target.
// Each file has exactly one name at all times.
func moveEntry(source, target int, name string) error {
	renameErr := fstree.RenameUnsupervised(source, name, target, name)
	if renameErr == nil {
		return nil
	}
	stat, err := statEntry(source, name)
	if err != nil || !isDirectory(stat) {
		return renameErr
	}
	return withDirectory(source, name, stat, func(sourceChild int) error {
		targetStat, err := ensureDirectory(target, name, sourceChild, stat)
		if err != nil {
			return err
		}
		err = withDirectory(target, name, targetStat, func(targetChild int) (err error) {
			for range maxMoveAttempts {
				if err := moveEntries(sourceChild, targetChild); err != nil {
					return err
				}
				if err = unix.Unlinkat(source, name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
					break
				}
			}
			return err
		})
		return errors.Join(err, setTimes(target, name, stat))
	})
}

// ensureDirectory creates a directory with the owner, mode and extended attributes of template, unless it exists.
func ensureDirectory(parent int, name string, template int, stat unix.Statx_t) (unix.Statx_t, error) {
	if err := unix.Mkdirat(parent, name, 0o700); errors.Is(err, unix.EEXIST) {
		return statEntry(parent, name)
	} else if err != nil {
		return stat, err
	}
	fd, err := openDirectory(parent, name)
	if err != nil {
		return stat, err
	}
	defer closeFD(fd)
	err = errors.Join(unix.Fchown(fd, int(stat.Uid), int(stat.Gid)), copyXattrs(template, fd), unix.Fchmod(fd, uint32(stat.Mode)&^unix.S_IFMT))
	if err != nil {
		_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	return stat, err
}

// copyXattrs copies user attributes and access control lists, and removes the lists that target has inherited.
func copyXattrs(source, target int) error {
	_ = unix.Fremovexattr(target, "system.posix_acl_access")
	_ = unix.Fremovexattr(target, "system.posix_acl_default")
	xattrs, err := archive.ReadXattrs(source, func(name string) bool {
		return strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_")
	})
	for name, value := range xattrs {
		err = errors.Join(err, unix.Fsetxattr(target, name, value, 0))
	}
	return err
}
