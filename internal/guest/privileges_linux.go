package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A guest that runs calls as other users keeps root as its saved user id, and with it its permitted capabilities. Only CAP_KILL
// is effective, so that it can end any process of the sandbox, and a call can open no more files than a command could.
// A child loses the saved id and the capabilities when it executes a program.

type capabilitySets [2]unix.CapUserData

func getCapabilities() (sets capabilitySets, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets, os.NewSyscallError("capget", err)
}

// setUserKeepingRoot makes uid the real and effective user of every thread.
func setUserKeepingRoot(uid int) error {
	if err := syscall.Setresuid(uid, uid, 0); err != nil || os.Geteuid() == 0 {
		return os.NewSyscallError("setresuid", err)
	}
	sets, err := getCapabilities()
	if err != nil {
		return err
	}
	sets[0].Effective = sets[0].Permitted & (1 << unix.CAP_KILL)
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	//nolint:gosec // the kernel reads both structures during the call
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return disableTracing()
}

// disableTracing keeps /proc/self/mem and its like from the guest's user, whatever fs.suid_dumpable is.
func disableTracing() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// withCapabilities runs action on a thread on which every permitted capability is effective. No other goroutine runs there meanwhile.
func withCapabilities(action func() error) (err error) {
	runtime.LockOSThread()
	original, err := getCapabilities()
	raised := original
	for index := range raised {
		raised[index].Effective = raised[index].Permitted
	}
	if err != nil || raised == original {
		runtime.UnlockOSThread()
		return errors.Join(err, action())
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	defer func() {
		// A child shares the guest's memory until it executes, so its change of user resets the dumpable flag.
		if lowerErr := errors.Join(unix.Capset(&header, &original[0]), disableTracing()); lowerErr != nil {
			fmt.Fprintln(os.Stderr, "berth-guest: cannot lower capabilities:", lowerErr)
			os.Exit(1) //nolint:revive // the thread must not serve another call
		}
		runtime.UnlockOSThread()
	}()
	if err := unix.Capset(&header, &raised[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	return action()
}

// getPeer returns the process that connected to socket.
func getPeer(socket *net.UnixConn) (found peer, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return found, err
	}
	var credentials *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return found, err
	}
	return peer{uid: int(credentials.Uid), isOutside: credentials.Pid == 0}, nil
}
