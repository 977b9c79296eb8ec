// Package sharedconn shares one connection to a guest between processes, as ssh's ControlPersist does. A master process
// holds the connection, and carries each client of its socket as a wire.Multiplex call. It reads none of their data.
//
// Each client therefore has its own cancellation, holds and flow control. Lifecycle operations and servers never use a master.
// Nor do the cloud backends, whose providers may count an open exec as activity.
package sharedconn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/wire"
)

const (
	// socketName exists only while a master has a connection, so a client never waits for one that is starting.
	socketName = "master.sock"
	// lockName is held by the master that is starting or takes new clients. Only its holder changes the socket.
	lockName = "master.lock"
	// socketBufferSize lets a whole frame pass in one write. The default on macOS is 8 KiB.
	socketBufferSize = 512 << 10
)

// masterPolling bounds the wait for a master that is starting or exiting. A slower one exits by itself later.
var masterPolling = backoff.Policy{Initial: time.Millisecond, Max: 10 * time.Millisecond, Timeout: 5 * time.Second}

// Fingerprint is a digest of where a connection leads, and with whose credentials. A client sends its own first.
type Fingerprint [sha256.Size]byte

// Dir is the directory of a master's socket and lock. Only its owner may enter it, and no sandbox may see it.
type Dir string

func (d Dir) getPath(name string) string { return filepath.Join(string(d), name) }

// HasSocket reports whether Dial may find a master. It costs one system call.
func (d Dir) HasSocket() bool { return unix.Access(d.getPath(socketName), unix.F_OK) == nil }

// Dial returns a stream to the guest through the master. The stream ends at once if the master has another fingerprint.
func (d Dir) Dial(fingerprint Fingerprint) (io.ReadWriteCloser, error) {
	conn, err := backend.DialUnix(d.getPath(socketName))
	if err != nil {
		return nil, err
	}
	socket := conn.(*net.UnixConn)
	_ = socket.SetWriteBuffer(socketBufferSize) // a smaller one is only slower
	if _, err := conn.Write(fingerprint[:]); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("write to %s: %w", d.getPath(socketName), err)
	}
	return wire.IndirectSocket{UnixConn: socket}, nil
}

// TryLock returns the lock that a new master inherits, or nil if another has it. It deletes the socket of a killed master.
func (d Dir) TryLock() *os.File {
	lock, err := os.OpenFile(d.getPath(lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = lock.Close()
		return nil
	}
	_ = os.Remove(d.getPath(socketName)) // usually there is none
	return lock
}

// IsLocked reports whether a master is starting or takes new clients.
func (d Dir) IsLocked() bool {
	isLocked, _ := filelock.IsLocked(d.getPath(lockName)) // no master can use a lock that cannot be opened
	return isLocked
}

// WaitUntilStarted returns when no master is dialing.
func (d Dir) WaitUntilStarted(ctx context.Context) {
	masterPolling.WaitUntil(ctx, func() bool { return !d.IsLocked() || d.HasSocket() })
}

// WaitUntilExited returns when the master of a guest that has stopped is gone.
func (d Dir) WaitUntilExited(ctx context.Context) {
	masterPolling.WaitUntil(ctx, func() bool { return !d.IsLocked() })
}
