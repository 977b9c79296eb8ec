// Package egress is the HTTP proxy on the host that is a sandbox's only route out. It
// is a program of its own, so the guest carries no HTTP or TLS code. One process
// serves many sandboxes, each under its own policy and connection limit.
//
// Sharing the process means that a cold start does not wait for a second program, and that an idle sandbox needs no second
// runtime. Clients share one if they have the same state root, program, user, cgroup, and network and mount namespaces. To
// register a sandbox, a client passes its proxy socket, its policy, a lock that marks it as served, and a connection that closes
// when the guest exits.
//
// A sandbox's rules are sent only under its lock, before and after its record is saved, and a client that restarts the proxy
// reads them from the record. Each handshake sends the current secret values, which the proxy also masks in host names.
//
// The guest keeps the redirect's sockets, so they survive a restart of the proxy. In a container on the engine's network, the
// guest's socket owns the nftables table of the redirect, which therefore disappears if the boot names no proxy.
package egress

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/wire"
)

const (
	// listenerDescriptor is where the process inherits its registration socket.
	listenerDescriptor = 3
	// descriptorsPerSandbox covers both sides of every connection, DNS queries, and the registered files.
	descriptorsPerSandbox = 2*wire.MaxProxied + 2*maxUDPQueries + 64
	// idleTimeout is how long the process outlives its last sandbox, so that a restore, a restart or the next sandbox reuses it.
	idleTimeout = 3 * time.Second
)

// Run is `berth-egress SOCKET`, which package launcher starts. It returns idleTimeout after
// the last sandbox that was registered through SOCKET has stopped.
func Run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: berth-egress SOCKET; only Berth starts it")
	}
	listener, err := adoptListener(os.NewFile(listenerDescriptor, args[0]))
	if err != nil {
		return err
	}
	closeInheritedDescriptors()
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	capacity := int(min(limit.Cur, 1<<30) / descriptorsPerSandbox) //nolint:gosec // bounded by min
	(&daemon{listener: listener, socketPath: args[0], capacity: capacity}).serve()
	return nil
}

// daemon accepts registrations, and counts the sandboxes that it serves.
type daemon struct {
	listener   net.Listener
	socketPath string
	// capacity is how many sandboxes the descriptor limit allows at their connection limit.
	capacity int

	mu           sync.Mutex
	sandboxCount int
	idleTimer    *time.Timer
	closeOnce    sync.Once
}

func (d *daemon) serve() {
	var sandboxes sync.WaitGroup
	defer sandboxes.Wait()
	// The starter may be killed before it registers anything.
	d.idleTimer = time.AfterFunc(control.Timeout, d.stopAccepting)
	for {
		conn, err := wire.Accept(d.listener)
		if err != nil {
			return
		}
		d.addToCount(1)
		sandboxes.Go(func() {
			defer d.addToCount(-1)
			serveRegistration(conn.(*net.UnixConn))
		})
	}
}

// addToCount stops accepting when one more sandbox could starve the others of descriptors. It runs idleTimer while there is none.
func (d *daemon) addToCount(delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sandboxCount += delta
	d.idleTimer.Stop()
	if d.sandboxCount >= d.capacity {
		d.stopAccepting()
	} else if d.sandboxCount == 0 {
		d.idleTimer.Reset(idleTimeout)
	}
}

// stopAccepting makes the next client start another process. This one exits with its last sandbox.
func (d *daemon) stopAccepting() {
	d.closeOnce.Do(func() {
		_ = os.Remove(d.socketPath)
		_ = d.listener.Close()
	})
}

// adoptListener turns file into a listener, and closes file.
func adoptListener(file *os.File) (net.Listener, error) {
	defer func() { _ = file.Close() }()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("adopt the listener: %w", err)
	}
	return listener, nil
}

// closeInheritedDescriptors closes what the starter's own parent left open, such as
// a pipe whose reader would otherwise wait for as long as this process runs.
func closeInheritedDescriptors() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		descriptor, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
		if descriptor > listenerDescriptor && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(descriptor)
		}
	}
}
