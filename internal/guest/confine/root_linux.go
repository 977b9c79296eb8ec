package confine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

const (
	// berthDir is in a tmpfs, whatever the root is.
	berthDir = "/.berth"
	// privateDir holds what masks are made of.
	privateDir = berthDir + "/mounts"
	emptyFile  = privateDir + "/empty"
	// sharedTmpfsRoot is where the shared tmpfs is mounted while the root is built.
	sharedTmpfsRoot = privateDir + "/shared"
	noMount         = -1
	// defaultAttributes are the attributes of a mount that holds no devices.
	defaultAttributes = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

var errSymlink = errors.New("it is, or lies below, a symbolic link in the sandbox")

// rootBuilder makes a root. Its descriptors are closed by the exec that follows.
type rootBuilder struct {
	// pendingReadOnly are the mounts that become read-only once they are filled.
	pendingReadOnly []int
	// sharedDirCount is the number of directories made in the shared tmpfs.
	sharedDirCount int
}

// buildRoot opens all that it needs from the host, and detaches the
// host's root before it touches any path that the sandbox may have written.
// Before that, it receives the mount for a wire.Sysfs entry from sysfs.
func buildRoot(jail wire.Jail, sysfs <-chan int) error {
	sharedTmpfs, err := createSharedTmpfs(jail.SharedTmpfsOptions)
	if err != nil {
		return fmt.Errorf("create the shared tmpfs: %w", err)
	}
	mounts, err := createDetachedMounts(jail.Entries)
	if err != nil {
		return err
	}
	sysfsMount := <-sysfs
	var entries []pendingEntry
	for i, e := range jail.Entries {
		if e.Kind == wire.Sysfs {
			mounts[i] = sysfsMount
		}
		entries = append(entries, pendingEntry{Entry: e, mount: mounts[i]})
	}
	var b rootBuilder
	if jail.Image != nil {
		entries, err = b.enterImageRoot(entries)
	} else {
		err = b.enterEmptyRoot()
	}
	if err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := attachMount(sharedTmpfs, sharedTmpfsRoot); err != nil {
		return fmt.Errorf("mount %s: %w", sharedTmpfsRoot, err)
	}
	if err := unix.Mknod(emptyFile, unix.S_IFREG|0o444, 0); err != nil {
		return fmt.Errorf("create %s: %w", emptyFile, err)
	}
	for _, e := range entries {
		if err := b.installEntry(e.Entry, e.mount); err != nil && !e.Optional {
			return fmt.Errorf("mount %s: %w", e.Target, err)
		}
	}
	if err := unix.Unmount(sharedTmpfsRoot, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", sharedTmpfsRoot, err)
	}
	for _, mount := range b.pendingReadOnly {
		if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return os.NewSyscallError("mount_setattr", err)
		}
	}
	return os.Chdir("/")
}

// enterEmptyRoot swaps the host's root for an empty one.
func (b *rootBuilder) enterEmptyRoot() error {
	root, err := createDetachedMount(wire.Entry{Kind: wire.Tmpfs, Source: "mode=755 size=16m"})
	if err != nil {
		return err
	}
	b.pendingReadOnly = append(b.pendingReadOnly, root)
	return pivotRoot(root)
}

// pivotRoot swaps the host's root for the detached mount root.
func pivotRoot(root int) error {
	for _, step := range []func() error{
		func() error { return unix.MoveMount(root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH) },
		func() error { return unix.Fchdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (b *rootBuilder) installEntry(e wire.Entry, mount int) error {
	switch e.Kind {
	case wire.Mask:
		return b.maskPath(e.Target)
	case wire.SharedTmpfs:
		return b.bindSharedDir(e)
	case wire.SharedFile:
		return b.bindSharedFile(e)
	case wire.Symlink, wire.Text:
		dir, err := openOrCreatePath(filepath.Dir(e.Target), unix.S_IFDIR)
		if err != nil {
			return err
		}
		_ = unix.Close(dir)
		if e.Kind == wire.Symlink {
			return os.Symlink(e.Source, e.Target)
		}
		if _, err := os.Lstat(e.Target); err == nil {
			return nil
		}
		return os.WriteFile(e.Target, []byte(e.Source), os.FileMode(cmp.Or(e.Mode, 0o644)))
	}
	if err := attachMount(mount, e.Target); err != nil {
		return err
	}
	switch {
	case e.Kind == wire.Tmpfs && e.ReadOnly:
		b.pendingReadOnly = append(b.pendingReadOnly, mount)
	case e.Kind == wire.Layer:
		_ = b.addOverlay(mount) // without it, the directory is read-only
	case e.Kind == wire.Proc:
		return b.restrictProc(e.Target)
	}
	return nil
}

func (b *rootBuilder) maskPath(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, os.ErrPermission) {
		return nil // already inaccessible
	}
	if err != nil {
		return err
	}
	cover := wire.Entry{Kind: wire.Bind, Source: emptyFile, Target: path, ReadOnly: true}
	if info.IsDir() {
		cover.Kind = wire.Tmpfs
		cover.Source = "mode=755 size=64k"
	}
	if err := b.addEntry(cover); !errors.Is(err, errSymlink) {
		return err
	}
	return nil // what a link leads to is shown, or not, under its own name
}

func (b *rootBuilder) addEntry(e wire.Entry) error {
	mount, err := createDetachedMount(e)
	if err != nil {
		return err
	}
	return b.installEntry(e, mount)
}

// nextSharedDir returns an unused path in the shared tmpfs.
func (b *rootBuilder) nextSharedDir() string {
	b.sharedDirCount++
	return sharedTmpfsRoot + "/" + strconv.Itoa(b.sharedDirCount)
}

// bindSharedDir mounts a new directory of the shared tmpfs at the entry's target.
func (b *rootBuilder) bindSharedDir(e wire.Entry) error {
	mode, err := strconv.ParseUint(e.Source, 8, 32)
	if err != nil {
		return err
	}
	dir := b.nextSharedDir()
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Chmod(dir, uint32(mode)); err != nil {
		return os.NewSyscallError("chmod", err)
	}
	return b.addEntry(wire.Entry{Kind: wire.Bind, Source: dir, Target: e.Target, ReadOnly: e.ReadOnly})
}

// addOverlay covers a read-only mount with an overlay whose changes stay in the shared tmpfs.
func (b *rootBuilder) addOverlay(mount int) error {
	dir := b.nextSharedDir()
	for _, name := range []string{"/upper", "/work"} {
		if err := os.MkdirAll(dir+name, 0o755); err != nil { //nolint:gosec // the overlay's root takes this mode
			return err
		}
	}
	if err := unix.Fchdir(mount); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return unix.Mount("overlay", ".", "overlay", unix.MS_NOSUID|unix.MS_NODEV, "lowerdir=.,upperdir="+dir+"/upper,workdir="+dir+"/work")
}

// hiddenProcEntries are readable by every user, and describe the host.
var hiddenProcEntries = []string{"acpi", "cmdline", "keys", "key-users", "scsi", "sched_debug", "timer_list"}

// restrictProc makes all that is not about a process read-only, and hides what is
// not for every user. The kernel lets the host's root change these files, and
// their modes, without any capability.
func (b *rootBuilder) restrictProc(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, notPID := strconv.Atoi(entry.Name()); notPID == nil || entry.Type() == os.ModeSymlink {
			continue
		}
		path := dir + "/" + entry.Name()
		info, err := entry.Info()
		switch {
		case err != nil:
			continue
		case info.Mode()&0o004 != 0 && !slices.Contains(hiddenProcEntries, entry.Name()):
			err = unix.Mount(path, path, "", unix.MS_BIND|unix.MS_REC, "")
		case info.IsDir():
			err = b.maskPath(path)
		default:
			err = unix.Mount(emptyFile, path, "", unix.MS_BIND, "")
		}
		if err != nil {
			return fmt.Errorf("cover %s: %w", path, err)
		}
	}
	// Two calls for all the mounts are much faster than a detached, read-only mount for each.
	err = unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: defaultAttributes | unix.MOUNT_ATTR_RDONLY})
	if err == nil {
		err = unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
	}
	return os.NewSyscallError("mount_setattr", err)
}
