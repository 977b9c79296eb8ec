package native

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/wire"
)

func checkSupported() error { return nil }

// newGuestProcess returns a guest that starts with the capabilities to build its jail, in user, mount and PID namespaces of its own.
// It creates the other namespaces itself, while it makes its mounts.
func newGuestProcess(mapping idmap.Mapping) hosted.Process {
	process := hosted.Process{Attr: syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID}, AfterStart: mapping.Apply}
	mapping.Configure(&process.Attr)
	return process
}

// configureStartCgroup has a process start in a version 2 cgroup, if one is named.
func configureStartCgroup(attr *syscall.SysProcAttr, cgroup string) (release func(), err error) {
	if cgroup == "" {
		return func() {}, nil
	}
	dir, err := os.Open(cgroup)
	if err != nil {
		return nil, err
	}
	attr.UseCgroupFD = true
	attr.CgroupFD = int(dir.Fd())
	return func() { _ = dir.Close() }, nil
}

// resizeSharedTmpfs changes the mount options of a running guest's shared tmpfs. It fails if the files would not fit.
func resizeSharedTmpfs(guest *os.Process, options string) error {
	var fs int
	var copyErr error
	if err := guest.WithHandle(func(pidfd uintptr) { fs, copyErr = unix.PidfdGetfd(int(pidfd), wire.SharedTmpfsContext, 0) }); err != nil {
		return err
	}
	if copyErr != nil {
		return os.NewSyscallError("pidfd_getfd", copyErr)
	}
	defer func() { _ = unix.Close(fs) }()
	for option := range strings.FieldsSeq(options) {
		key, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(fs, key, value); err != nil {
			return os.NewSyscallError("fsconfig", err)
		}
	}
	return os.NewSyscallError("fsconfig", unix.FsconfigReconfigure(fs))
}
