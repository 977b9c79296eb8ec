package launcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/filelock"
)

// daemon is the egress process that a client shares with others like it.
type daemon struct {
	program, socketPath string
}

// newDaemon identifies the process by all that a child would inherit and depend on.
// So a sandbox has its starter's view of the network, and is not affected when
// another login session or service is stopped.
func newDaemon(program string, home config.Home) daemon {
	networkNamespace, _ := os.Readlink("/proc/self/ns/net")
	mountNamespace, _ := os.Readlink("/proc/self/ns/mnt")
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	hostName, _ := os.Hostname()
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %q %d",
		program, home.Root, hostName, networkNamespace, mountNamespace, cgroups, os.Geteuid()))
	return daemon{program: program, socketPath: filepath.Join(home.CacheDir(), "egress", fmt.Sprintf("%.8x.sock", key))}
}

// register hands over a sandbox. It retries if the process exits at that moment.
func (d daemon) register(ctx context.Context, descriptors control.Descriptors, settings control.Settings) (err error) {
	for range (backoff.Policy{Initial: time.Millisecond, Max: 100 * time.Millisecond, Timeout: control.Timeout}).Attempts(ctx) {
		err = d.tryRegister(descriptors, settings)
		isTransient := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
			errors.Is(err, syscall.ETXTBSY) // a child that another goroutine forked still has the new program open
		if !isTransient {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("start the network proxy: %w", err)
	}
	return nil
}

func (d daemon) tryRegister(descriptors control.Descriptors, settings control.Settings) error {
	conn, err := backend.DialUnix(d.socketPath)
	isNew := err != nil
	if isNew {
		conn, isNew, err = d.startAndDial()
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(control.Timeout))
	// A new process accepts its first connection before it can exit, so a cold start need not wait for it.
	if err := control.SendRegistration(conn.(*net.UnixConn), descriptors, settings); err != nil || isNew {
		return err
	}
	return control.ReceiveReply(conn)
}

// startAndDial starts the process, unless another client is quicker, and connects to it.
func (d daemon) startAndDial() (conn net.Conn, isNew bool, err error) {
	unlock, err := filelock.LockDir(context.Background(), filepath.Dir(d.socketPath))
	if err != nil {
		return nil, false, err
	}
	defer unlock()
	if conn, err = backend.DialUnix(d.socketPath); err == nil {
		return conn, false, nil
	}
	// The socket gets its name only once this client's connection is first in its queue.
	temporaryPath := d.socketPath + ".new"
	listener, err := listenUnix(temporaryPath, 0o600)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = listener.Close() }()
	if conn, err = backend.DialUnix(temporaryPath); err != nil {
		return nil, false, err
	}
	process := &exec.Cmd{Path: d.program, Args: []string{"berth-egress", d.socketPath}, Env: []string{}, ExtraFiles: []*os.File{listener}}
	if err = os.Rename(temporaryPath, d.socketPath); err == nil {
		err = detach.Start(process)
	}
	if err != nil {
		_ = conn.Close()
		return nil, false, err
	}
	return conn, true, nil
}

// listenUnix replaces path with a listening socket. It binds through a descriptor
// of the directory, so path may be of any length.
func listenUnix(path string, mode fs.FileMode) (*os.File, error) {
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = directory.Close() }()
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), filepath.Base(path))})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false)
	defer func() { _ = listener.Close() }()
	if err := os.Chmod(path, mode); err != nil {
		return nil, err
	}
	return listener.File()
}
