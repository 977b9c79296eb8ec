package guest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/confine"
	"github.com/berth/berth/internal/wire"
)

// launchGuest starts a guest that is a process of the host.
func launchGuest() error {
	var l wire.Launch
	if err := json.NewDecoder(os.Stdin).Decode(&l); err != nil {
		return fmt.Errorf("read the launch request: %w", err)
	}
	if err := closeInherited(); err != nil {
		return err
	}
	if l.Socket != "" {
		fd, err := listenAcrossExec(l.Socket)
		if err != nil {
			return err
		}
		l.Args = append(l.Args, "--listener", strconv.Itoa(fd))
	}
	if l.Jail == nil {
		return Run(l.Args)
	}
	return confine.Exec(*l.Jail, l.Args, func() ([]string, error) {
		if !l.Redirect {
			return nil, nil
		}
		args, err := redirectJail()
		if len(l.Args) == 0 { // a trial
			return nil, err
		}
		return args, nil // after an error, the proxy variables are the only route
	})
}

// listenAcrossExec returns a listening descriptor that an exec leaves open.
func listenAcrossExec(path string) (fd int, err error) {
	listener, err := listenUnix(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = listener.Close() }()
	raw, err := listener.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(original uintptr) { fd, err = unix.Dup(int(original)) })
	return fd, cmp.Or(closed, err)
}

// openInheritedListener takes over such a descriptor, and keeps it from commands.
func openInheritedListener(fd int) (net.Listener, error) {
	file := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = file.Close() }()
	return net.FileListener(file)
}

// closeInherited closes what the launcher's own parent left open. A command
// could use such a descriptor, and whoever waits on its far end would wait forever.
func closeInherited() error {
	open, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer func() { _ = open.Close() }()
	names, err := open.Readdirnames(0)
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		// Those that this process opened are closed on exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > wire.LaunchLock && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return err
}

// detachFromLauncher keeps the lock from commands, and tells the launcher that the guest listens.
func detachFromLauncher() error {
	unix.CloseOnExec(wire.LaunchLock)
	if err := confine.ProtectFromTracing(); err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	for fd := range 3 {
		if err := unix.Dup2(int(null.Fd()), fd); err != nil {
			return err
		}
	}
	return null.Close()
}
