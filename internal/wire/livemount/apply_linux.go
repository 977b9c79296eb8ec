package livemount

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// markerPath exists in every sandbox. Apply changes no mount namespace that lacks it, such as the host's.
const markerPath = "/.berth/bin"

// childRequest holds the arguments of every system call of the child, which cannot allocate.
type childRequest struct {
	// userNamespace is -1 if the caller is already in it.
	userNamespace, mountNamespace int
	marker, emptyPath             *byte
	openHow                       unix.OpenHow
	mounts                        []childMount
}

type childMount struct {
	source, target *byte
	attributes     unix.MountAttr
}

// Apply makes the mounts, in order, in the mount namespace of the process pid.
// The caller must own that namespace's user namespace, or have CAP_SYS_ADMIN in it.
func Apply(pid int, mounts []Mount) error {
	request, err := newChildRequest(mounts)
	if err != nil {
		return err
	}
	mountNamespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer func() { _ = mountNamespace.Close() }()
	request.mountNamespace = int(mountNamespace.Fd())
	ownerFD, err := unix.IoctlRetInt(request.mountNamespace, unix.NS_GET_USERNS)
	if err != nil {
		return os.NewSyscallError("ioctl NS_GET_USERNS", err)
	}
	defer func() { _ = unix.Close(ownerFD) }()
	var owner, current unix.Stat_t
	if err := errors.Join(unix.Fstat(ownerFD, &owner), unix.Stat("/proc/self/ns/user", &current)); err != nil {
		return fmt.Errorf("compare user namespaces: %w", err)
	}
	if owner.Ino != current.Ino {
		request.userNamespace = ownerFD
	}
	return runChild(request)
}

func newChildRequest(mounts []Mount) (*childRequest, error) {
	request := &childRequest{
		userNamespace: -1, marker: &[]byte(markerPath + "\x00")[0], emptyPath: new(byte),
		openHow: unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS},
	}
	for _, mount := range mounts {
		source, sourceErr := unix.BytePtrFromString(mount.Source)
		target, targetErr := unix.BytePtrFromString(mount.Target)
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return nil, fmt.Errorf("mount %q: %w", mount.Target, err)
		}
		converted := childMount{source: source, target: target}
		if mount.ReadOnly {
			converted.attributes.Attr_set = unix.MOUNT_ATTR_RDONLY
		}
		request.mounts = append(request.mounts, converted)
	}
	return request, nil
}

// runChild serves request in a forked process, because only a process with one thread can join a user namespace.
func runChild(request *childRequest) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allSignals, previousMask unix.Sigset_t
	for index := range allSignals.Val {
		allSignals.Val[index]--
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &allSignals, &previousMask); err != nil { // the child cannot run Go's handlers
		return os.NewSyscallError("rt_sigprocmask", err)
	}
	pid, errno := forkChild(request)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previousMask, nil) // it has just accepted the same arguments
	if errno != 0 {
		return os.NewSyscallError("clone", errno)
	}
	var status unix.WaitStatus
	_, err := unix.Wait4(pid, &status, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	switch {
	case err != nil:
		return os.NewSyscallError("wait4", err)
	case !status.Exited():
		return fmt.Errorf("the mounting process was killed by signal %d", status.Signal())
	case status.ExitStatus() != 0:
		return os.NewSyscallError("mount", syscall.Errno(status.ExitStatus())) //nolint:gosec // an exit status is one byte
	}
	return nil
}

// forkChild returns only in the parent. The child exits with an errno. It has no Go runtime,
// so it and its callees must not allocate or grow the stack.
//
//go:nosplit
//go:norace
func forkChild(request *childRequest) (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return int(pid), errno //nolint:gosec // a process id fits
	}
	errno = enterSandbox(request)
	for index := 0; errno == 0 && index < len(request.mounts); index++ {
		errno = bindMount(request, &request.mounts[index])
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
//nolint:gosec // the descriptors are not negative
func enterSandbox(request *childRequest) (errno syscall.Errno) {
	if request.userNamespace >= 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, uintptr(request.userNamespace), unix.CLONE_NEWUSER, 0, 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, uintptr(request.mountNamespace), unix.CLONE_NEWNS, 0, 0, 0, 0)
	}
	if errno == 0 {
		_, errno = openPath(request, request.marker)
	}
	return errno
}

// openPath ignores the directory descriptor 0, because path is absolute.
//
//go:nosplit
//go:norace
//nolint:gosec // the pointers are arguments of a system call
func openPath(request *childRequest, path *byte) (uintptr, syscall.Errno) {
	fd, _, errno := syscall.RawSyscall6(unix.SYS_OPENAT2, 0,
		uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&request.openHow)), unix.SizeofOpenHow, 0, 0)
	return fd, errno
}

//go:nosplit
//go:norace
//nolint:gosec // the pointers are arguments of system calls, and the child has no garbage collector
func bindMount(request *childRequest, mount *childMount) syscall.Errno {
	const recursive = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	emptyPath := uintptr(unsafe.Pointer(request.emptyPath))
	source, errno := openPath(request, mount.source)
	if errno != 0 {
		return errno
	}
	target, errno := openPath(request, mount.target)
	if errno != 0 {
		return errno
	}
	tree, _, errno := syscall.RawSyscall6(unix.SYS_OPEN_TREE, source, emptyPath, unix.OPEN_TREE_CLONE|recursive, 0, 0, 0)
	if errno == 0 && mount.attributes.Attr_set != 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_MOUNT_SETATTR, tree, emptyPath, recursive,
			uintptr(unsafe.Pointer(&mount.attributes)), unsafe.Sizeof(mount.attributes), 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_MOVE_MOUNT, tree, emptyPath, target, emptyPath,
			unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH, 0)
	}
	for _, fd := range [...]uintptr{source, target, tree} {
		_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, fd, 0, 0, 0, 0, 0)
	}
	return errno
}
