package backend

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire/livemount"
)

// AddMountsOnHost is LiveMounter.AddMounts for a guest that is a process of the calling user on this machine.
func (s *Sandbox) AddMountsOnHost(mounts []livemount.Mount) error {
	conn, err := s.DialSocket()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		return errors.ErrUnsupported
	}
	rawConn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := rawConn.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return fmt.Errorf("find the guest's process: %w", err)
	}
	return livemount.Apply(int(peer.Pid), mounts)
}
