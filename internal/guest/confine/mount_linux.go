package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

func createDetachedMounts(entries []wire.Entry) (mounts []int, err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	for _, e := range entries {
		mount, err := createDetachedMount(e)
		if err != nil && !e.Optional {
			return nil, fmt.Errorf("mount %s: %w", e.Target, err)
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// createDetachedMount makes an entry's mount, if it has one, without attaching it anywhere.
func createDetachedMount(e wire.Entry) (int, error) {
	switch e.Kind {
	case wire.Bind:
		if !e.ReadOnly {
			return cloneMount(e.Source, getWritableAttributes(e))
		}
		fallthrough
	case wire.Layer:
		return cloneMount(e.Source, defaultAttributes|unix.MOUNT_ATTR_RDONLY)
	case wire.Overlay:
		return createOverlay(e)
	case wire.Device: // it can still be written, but its mode cannot be changed
		return cloneMount(e.Source, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_RDONLY)
	case wire.Tmpfs:
		return createFilesystem("tmpfs", e.Source, defaultAttributes)
	case wire.Devpts:
		return createFilesystem("devpts", e.Source, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC)
	case wire.Proc:
		return createFilesystem("proc", "", defaultAttributes|unix.MOUNT_ATTR_NOEXEC)
	}
	return noMount, nil
}

// createSysfs returns a detached mount that describes this thread's network namespace, or noMount if the host does not allow one.
func createSysfs() int {
	mount, err := createFilesystem("sysfs", "", defaultAttributes|unix.MOUNT_ATTR_NOEXEC|unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return noMount
	}
	return mount
}

// getWritableAttributes returns the attributes of a writable mount. Set-id programs work only in an image's root.
func getWritableAttributes(e wire.Entry) uint64 {
	if e.Target == "/" {
		return unix.MOUNT_ATTR_NODEV
	}
	return defaultAttributes
}

func cloneMount(path string, attributes uint64) (int, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return noMount, fmt.Errorf("%s: %w", path, err)
	}
	return fd, nil
}

func createFilesystem(kind, options string, attributes int) (int, error) {
	fs, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return noMount, os.NewSyscallError("fsopen", err)
	}
	defer func() { _ = unix.Close(fs) }()
	return createMount(fs, kind, options, attributes)
}

// createSharedTmpfs returns a detached mount, and leaves its context open across exec as wire.SharedTmpfsContext.
func createSharedTmpfs(options string) (int, error) {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return noMount, os.NewSyscallError("fsopen", err)
	}
	if err := unix.Dup3(fs, wire.SharedTmpfsContext, 0); err != nil {
		return noMount, os.NewSyscallError("dup3", err)
	}
	return createMount(fs, "tmpfs", options, defaultAttributes)
}

// createMount configures the filesystem context fs, and returns a detached mount of it.
func createMount(fs int, kind, options string, attributes int) (int, error) {
	for _, option := range append(strings.Fields(options), "source="+kind) {
		var err error
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(fs, key, value)
		} else {
			err = unix.FsconfigSetFlag(fs, key)
		}
		if err != nil {
			return noMount, fmt.Errorf("fsconfig %s: %w", option, err)
		}
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return noMount, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attributes)
	return fd, os.NewSyscallError("fsmount", err)
}

// attachMount puts a detached mount at a path, which it makes if need be.
func attachMount(mount int, path string) error {
	var source unix.Stat_t
	if err := unix.Fstat(mount, &source); err != nil {
		return err
	}
	target, err := openOrCreatePath(path, source.Mode&unix.S_IFMT)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(target) }()
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openOrCreatePath opens a path and follows no link, since one that the sandbox left in its
// persistent files could send a mount anywhere. A missing path is made as a directory
// if that is the kind, and else as an empty file.
func openOrCreatePath(path string, kind uint32) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if errors.Is(err, unix.ELOOP) {
		return fd, errSymlink
	}
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	dir, err := openOrCreatePath(filepath.Dir(path), unix.S_IFDIR)
	if err != nil {
		return dir, err
	}
	defer func() { _ = unix.Close(dir) }()
	name := filepath.Base(path)
	if kind == unix.S_IFDIR {
		err = unix.Mkdirat(dir, name, 0o755)
	} else {
		err = unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) { // sandboxes may share their persistent files
		return noMount, err
	}
	return unix.Openat2(dir, name, how)
}
