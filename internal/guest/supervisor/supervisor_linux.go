package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id       uint64
	threadID uint32
	_        uint32 // flags
	number   uint32
	_        uint32 // arch
	_        uint64 // instruction_pointer
	args     [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64 // val
	errno int32
	flags uint32
}

// Call is a system call that blocks until Continue or Return is called.
type Call struct {
	// Number is the system call's, and ThreadID is the caller's.
	Number   uint32
	ThreadID int
	Args     [6]uint64

	id       uint64
	listener int
}

// Handler must answer its call. It runs under RunPrivileged, and delays every other call, so it does slow work in a goroutine.
type Handler func(Call)

// Start answers the notifications of a seccomp listener with the handlers, by system call number, until the process exits.
func Start(listener int, handlers map[uint32]Handler) error {
	unix.CloseOnExec(listener)
	if err := dropTracingFromChildren(); err != nil {
		return err
	}
	if err := unix.SetNonblock(listener, true); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	// Since Linux 6.6, the caller and the guest then switch on one CPU.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	raw, err := os.NewFile(uintptr(listener), "seccomp listener").SyscallConn()
	if err != nil {
		return fmt.Errorf("poll the seccomp listener: %w", err)
	}
	go func() {
		_ = raw.Read(func(uintptr) bool {
			for hasNotification(listener) {
				dispatchNotification(listener, handlers)
			}
			return false
		})
	}()
	return nil
}

// dropTracingFromChildren removes CAP_SYS_PTRACE, by which the guest reads any user's arguments, from what a program can get at exec.
func dropTracingFromChildren() error {
	if isBounded, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_PTRACE, 0, 0, 0); isBounded != 1 {
		return nil
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, unix.CAP_SYS_PTRACE, 0); errno != 0 {
		return fmt.Errorf("drop CAP_SYS_PTRACE from the bounding set: %w", errno)
	}
	return nil
}

// hasNotification is needed because receiving ignores O_NONBLOCK.
func hasNotification(listener int) bool {
	for {
		fds := [1]unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}} //nolint:gosec // a descriptor fits
		// POLLERR means that a signal interrupted the wait for the listener's lock.
		if _, err := unix.Poll(fds[:], 0); err != unix.EINTR && fds[0].Revents&unix.POLLERR == 0 {
			return fds[0].Revents&unix.POLLIN != 0
		}
	}
}

func dispatchNotification(listener int, handlers map[uint32]Handler) {
	var received notification
	if callIoctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&received)) != nil { //nolint:gosec // the ioctl's argument
		return // a signal has interrupted the caller
	}
	call := Call{Number: received.number, ThreadID: int(received.threadID), Args: received.args, id: received.id, listener: listener}
	handler, isHandled := handlers[call.Number]
	if !isHandled {
		call.Return(unix.ENOSYS)
		return
	}
	RunPrivileged(func() { handler(call) })
}

func callIoctl(fd int, request uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

// Continue lets the kernel run the call. The caller may have changed its arguments, so this enforces nothing.
func (c Call) Continue() { c.sendResponse(response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Return ends the call with errno, or with success if that is 0. The kernel does not run it.
func (c Call) Return(errno unix.Errno) { c.sendResponse(response{errno: -int32(errno)}) } //nolint:gosec // an errno fits

func (c Call) sendResponse(reply response) {
	reply.id = c.id
	_ = callIoctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) //nolint:gosec // it fails if the caller was killed
}

// isPending reports whether the caller still waits, and so whether ThreadID has been the caller's until now.
func (c Call) isPending() bool {
	return callIoctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil //nolint:gosec // the ioctl's argument
}

// ReadString returns the C string, of at most PATH_MAX bytes, at an address of the caller.
func (c Call) ReadString(address uint64) (string, error) {
	var buffer [unix.PathMax]byte
	local := []unix.Iovec{{Base: &buffer[0], Len: unix.PathMax}}
	// The next page may be unmapped, and a read is partial only between two vectors.
	headLength := unix.PathMax - int(address%unix.PathMax)
	remote := []unix.RemoteIovec{
		{Base: uintptr(address), Len: headLength},
		{Base: uintptr(address) + uintptr(headLength), Len: unix.PathMax - headLength},
	}
	length, err := unix.ProcessVMReadv(c.ThreadID, local, remote, 0)
	if err != nil {
		return "", err
	}
	if !c.isPending() { // the memory may be that of another process
		return "", unix.ESRCH
	}
	text, _, isTerminated := bytes.Cut(buffer[:length], []byte{0})
	if !isTerminated {
		return "", unix.ENAMETOOLONG
	}
	return string(text), nil
}

// FormatPath returns a path through /proc to the file that the caller names by a directory descriptor and a path.
func (c Call) FormatPath(dirFD int32, path string) string {
	prefix := "/proc/" + strconv.Itoa(c.ThreadID)
	switch {
	case path != "" && path[0] == '/':
		return prefix + "/root" + path
	case dirFD == unix.AT_FDCWD:
		return prefix + "/cwd/" + path
	}
	return prefix + "/fd/" + strconv.Itoa(int(dirFD)) + "/" + path
}

// RunPrivileged runs fn with every capability that the guest has kept, and if there are any, with root's file system id.
func RunPrivileged(fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var original [2]unix.CapUserData
	if unix.Capget(&header, &original[0]) == nil && original[0].Effective != original[0].Permitted {
		raised := original
		raised[0].Effective = raised[0].Permitted
		previousUID, _ := unix.SetfsuidRetUid(0)
		_ = unix.Capset(&header, &raised[0]) // or fn gets permission errors
		defer func() {
			_ = unix.Setfsuid(previousUID)
			if err := unix.Capset(&header, &original[0]); err != nil {
				panic(os.NewSyscallError("capset", err)) // no other goroutine may run with the capabilities
			}
		}()
	}
	fn()
}
