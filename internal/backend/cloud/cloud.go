// Package cloud is the lifecycle of a sandbox on a rented machine, which the
// modal and daytona backends share.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const home = "/root"

// Backend implements backend.Backend.
type Backend struct {
	remote.Mirror
	name    string
	host    backend.Host
	service Service

	warnOfCharges sync.Once
}

// New returns the backend of that name.
func New(name string, host backend.Host, service Service) *Backend {
	return &Backend{name: name, host: host, service: service}
}

func (b *Backend) newResident(ctx context.Context, m Machine) (remote.Resident, error) {
	sh, err := b.service.Shell(ctx, m)
	return remote.Resident{Shell: sh, Dir: backend.GuestRoot, Cache: backend.GuestRoot + "/guests"}, err
}

// Find implements backend.Backend. A machine that runs without its guest is Stopped.
func (b *Backend) Find(ctx context.Context, s *backend.Sandbox) (backend.Status, error) {
	m, state, err := b.loadMachine(s)
	if isSpecRejected(state, err) {
		m.Name = s.Name // no machine has it, and asking shows whether the service answers
	} else if err != nil {
		return backend.Status{}, err
	}
	var status backend.Status
	for range 2 { // the machine may have stopped meanwhile, or access to it expired
		if status, err = b.service.Find(ctx, m); err != nil || status.State != backend.Running {
			return status, err
		}
		var guest remote.Resident
		if guest, err = b.newResident(ctx, m); err != nil {
			continue
		}
		if status.State, err = guest.State(ctx); status.State == backend.Absent {
			status.State = backend.Stopped
		}
		if err == nil {
			break
		}
	}
	return status, err
}

// isSpecRejected reports whether the settings were turned down before any machine was asked for.
func isSpecRejected(state driverState, err error) bool {
	return state.Name == "" && errors.As(err, new(*config.Error))
}

// ValidateSpec implements backend.Backend.
func (b *Backend) ValidateSpec(_ context.Context, s *backend.Sandbox) error {
	m, _, err := b.loadMachine(s)
	if validator, validates := b.service.(Validator); validates && err == nil {
		err = validator.ValidateMachine(m)
	}
	return cmp.Or(remote.CheckSpec(s.Spec, b.name), err, remote.CheckCopies(s.Spec, b.name))
}

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	s.DriverState = nil
	losses.Files = !hasArchive(s)
	if err := b.ValidateSpec(ctx, s); err != nil {
		return losses, err
	}
	_, err = b.Start(ctx, s, backend.Status{})
	return losses, err
}

// Start implements backend.Backend. The sandbox gets this host's guest.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, _ backend.Status) (losses backend.Losses, err error) {
	m, state, err := b.loadMachine(s)
	if err != nil {
		return losses, err
	}
	if state.Name == "" {
		state.Untimed = m.Idle == 0
	}
	s.Limits = m.Limits
	state.Name = m.Name
	if err := s.SetDriverState(state); err != nil {
		return losses, err
	}
	if err := b.service.Start(ctx, m); err != nil {
		return losses, err
	}
	guest, err := b.newResident(ctx, m)
	if err == nil {
		_, err = guest.Start(ctx, b.host, s)
	}
	return losses, err
}

// Dial implements backend.Backend.
func (b *Backend) Dial(ctx context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	m, state, err := b.loadMachine(s)
	if err != nil {
		return nil, err
	}
	if state.Untimed && m.Idle > 0 {
		b.warnOfCharges.Do(func() {
			_, _ = fmt.Fprintf(b.host.Progress, "berth: terminal.idle_stop_seconds was set after the sandbox was made, so %s may bill for it until `berth stop`; `berth recreate` applies the key\n", b.name)
		})
	}
	guest, err := b.newResident(ctx, m)
	if err != nil {
		return nil, err
	}
	return guest.Dial(ctx)
}

// Prepare implements backend.Backend. It hands over the files of the task's last machine.
func (b *Backend) Prepare(ctx context.Context, s *backend.Sandbox, _ backend.StartedGuest) (wire.BootRequest, error) {
	boot := wire.BootRequest{Home: home, Cwd: backend.Workspace}
	m, state, err := b.loadMachine(s)
	if err != nil {
		return boot, err
	}
	if err := b.restoreArchive(ctx, s, m); err != nil {
		return boot, fmt.Errorf("copy the persistent files to %s: %w", b.name, err)
	}
	state.Name = m.Name
	state.Used = true
	return boot, s.SetDriverState(state)
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	m, state, err := b.loadMachine(s)
	if isSpecRejected(state, err) {
		return nil
	}
	if err != nil {
		return err
	}
	if m.Disposable {
		return b.service.Delete(ctx, m)
	}
	status, err := b.service.Find(ctx, m)
	if err != nil || status.State == backend.Absent {
		return err
	}
	if status.State == backend.Running {
		if guest, err := b.newResident(ctx, m); err == nil {
			_ = guest.Stop(ctx, "") // it saves its shells, but a machine that does not answer must stop too
		}
		if err := b.archiveIfExpiring(ctx, s, m, state.Used); err != nil {
			_, _ = fmt.Fprintf(b.host.Progress, "berth: the sandbox's files are only on %s, which may destroy them: %v\n", b.name, err)
		}
	}
	return b.service.Stop(ctx, m)
}

// archiveIfExpiring copies the files of a machine that the service may destroy while it is stopped.
func (b *Backend) archiveIfExpiring(ctx context.Context, s *backend.Sandbox, m Machine, used bool) error {
	expirer, canExpire := b.service.(Expirer)
	if !canExpire {
		return nil
	}
	if hasExpiry, err := expirer.HasExpiry(ctx, m); err != nil || !hasExpiry {
		return err
	}
	return b.archivePersistentDirs(ctx, s, m, backend.Instance, used)
}

// Remove implements backend.Backend. The files that are to be kept come to the
// host, so that nothing is left to pay for.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	m, state, err := b.loadMachine(s)
	switch {
	case isSpecRejected(state, err):
	case err != nil:
		return err
	default:
		if depth < backend.PersistentFiles && !m.Disposable {
			if err := b.archivePersistentDirs(ctx, s, m, depth, state.Used); err != nil && state.Used {
				return fmt.Errorf("the sandbox is left in place, because its files cannot be copied from %s (--purge discards them): %w", b.name, err)
			}
		}
		if err := b.service.Delete(ctx, m); err != nil {
			return err
		}
	}
	s.DriverState = nil
	for _, dir := range s.HostDirs(depth) {
		if err := fstree.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}
