// Package hosted is the lifecycle of a guest that is a process of this machine,
// which the local and native backends share.
//
// A guest inherits a lock from its launcher and holds it until it exits. So no
// reboot or reused PID makes a dead guest look alive.
package hosted

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	// lockName and processName are in the sandbox's BinDir, which a confined guest cannot write.
	lockName    = "guest.lock"
	processName = "guest.json"
	// guestTimeout is how long a guest has to start, and to end after each signal.
	guestTimeout = 10 * time.Second
)

// Guests implements the methods of backend.Backend that do not depend on confinement.
type Guests struct{ backend.Host }

// process identifies a guest.
type process struct {
	PID int `json:"pid"`
	// Namespace is the PID namespace in which the number has that meaning.
	Namespace string `json:"namespace,omitempty"`
}

func binPath(s *backend.Sandbox, name string) string {
	return filepath.Join(s.Dir, backend.BinDir, name)
}

// isAlive reports whether a guest holds the sandbox's lock.
func isAlive(s *backend.Sandbox) (bool, error) {
	return filelock.IsLocked(binPath(s, lockName))
}

// readProcessRecord returns the sandbox's guest. The PID is 0 if it has not been recorded.
func readProcessRecord(s *backend.Sandbox) (p process) {
	data, _ := os.ReadFile(binPath(s, processName))
	if json.Unmarshal(data, &p) != nil {
		return process{}
	}
	return p
}

// Find implements backend.Backend. The ID is the guest's PID.
func (Guests) Find(_ context.Context, s *backend.Sandbox) (backend.Status, error) {
	running, err := isAlive(s)
	if err != nil {
		return backend.Status{}, err
	}
	if p := readProcessRecord(s); running && p.PID > 0 {
		status := backend.Status{State: backend.Running, ID: strconv.Itoa(p.PID)}
		if p.Namespace == pidNamespace() && isSuspended(p.PID) {
			status.State = backend.Paused
		}
		return status, nil
	}
	_, err = os.Stat(binPath(s, lockName))
	if errors.Is(err, fs.ErrNotExist) || s.Private {
		return backend.Status{State: backend.Absent}, nil
	}
	return backend.Status{State: backend.Stopped}, err
}

// Dial implements backend.Backend.
func (Guests) Dial(_ context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	return s.DialSocket()
}

// Resume continues a Paused guest.
func (Guests) Resume(s *backend.Sandbox) error {
	p, err := findGuestProcess(s)
	if p == nil {
		return err
	}
	defer func() { _ = p.Release() }()
	return p.Signal(syscall.SIGCONT)
}

// FindProcess returns the sandbox's guest, which the caller must release, or nil if none is running.
func (Guests) FindProcess(s *backend.Sandbox) (*os.Process, error) { return findGuestProcess(s) }

// findGuestProcess returns nil if no guest is running.
func findGuestProcess(s *backend.Sandbox) (*os.Process, error) {
	p := readProcessRecord(s)
	if p.PID <= 0 {
		return nil, nil
	}
	// The handle is opened before the check, so that it cannot refer to a reused PID.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return nil, err
	}
	running, err := isAlive(s)
	if running && p.Namespace == pidNamespace() {
		return handle, nil
	}
	if running {
		err = errors.New("the sandbox was started in another PID namespace, such as a container's; run this command there")
	}
	return nil, errors.Join(err, handle.Release())
}

// Stop implements backend.Backend.
func (Guests) Stop(ctx context.Context, s *backend.Sandbox) error {
	p, err := findGuestProcess(s)
	if p == nil {
		return err
	}
	defer func() { _ = p.Release() }()
	for _, signal := range []syscall.Signal{wire.StopSignal, syscall.SIGKILL} {
		_ = p.Signal(signal)
		_ = p.Signal(syscall.SIGCONT) // it may have ended by itself
		polling := backoff.Policy{Initial: 200 * time.Microsecond, Max: 20 * time.Millisecond, Factor: 1.25, Timeout: guestTimeout}
		for range polling.Attempts(ctx) {
			if running, err := isAlive(s); err != nil || !running && !isExiting(p.Pid) {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return fmt.Errorf("the sandbox's guest, process %d, does not exit; it may be waiting for a disk or a network file system", p.Pid)
}

// Remove implements backend.Backend.
func (g Guests) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if err := g.Stop(ctx, s); err != nil {
		return err
	}
	for _, dir := range s.HostDirs(depth) {
		if err := fstree.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}

// GetBinaryPath returns the guest for this machine.
func (g Guests) GetBinaryPath(ctx context.Context) (string, error) {
	return g.Guest(ctx, runtime.GOOS, runtime.GOARCH)
}

// RefuseImage fails for the settings that need a container. An image in the
// profile is only what its containers would use, so it is no error.
func (g Guests) RefuseImage(name string, spec backend.Spec) error {
	switch {
	case g.Config.Source(config.KeyImage).Layer >= config.FromSandbox:
		return config.Errorf(config.KeyImage,
			"the %s backend runs this machine's programs and takes no image; leave out --image, or use --backend native or docker", name)
	case len(spec.ExtraArgs) > 0:
		return config.Errorf(config.KeyExtraArgs, "the %s backend has no engine to pass them to; unset it, or use the docker backend", name)
	case spec.KeepEntrypoint:
		return config.Errorf(config.KeyKeepEntrypoint, "the %s backend has no image; unset it, or use the docker backend", name)
	}
	return nil
}
