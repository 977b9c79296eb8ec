package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

// A pause has the guest stop every process, and then the backend stop the guest. The processes stay stopped
// until a client uses the guest, so a snapshot can run the guest without them.
//
// The record says paused only after both steps, and stops saying so before either is undone. A sandbox
// that a kill leaves frozen without that is resumed by the next call, as one is after `docker pause`.

// Pause freezes the sandbox's processes.
func (o Operations) Pause(ctx context.Context) error {
	return o.withMachine(ctx, func(machine *Machine) error { return machine.pause(ctx) })
}

// Resume lets a paused sandbox's processes continue, or starts it if it has none.
func (o Operations) Resume(ctx context.Context) error {
	return o.withMachine(ctx, func(machine *Machine) error { return machine.resume(ctx) })
}

func (s resolvedSandbox) getPauser() (backend.Pauser, error) {
	pauser, isPauser := s.driver.(backend.Pauser)
	switch {
	case !isPauser:
		return nil, wire.Errorf(wire.Unsupported, "the %s backend cannot pause a sandbox; `berth stop` ends its processes", s.Backend)
	case s.Sandbox.Private:
		return nil, wire.Errorf(wire.Unsupported, "a private sandbox cannot be paused; set docker_persist_across_processes")
	}
	return pauser, nil
}

func (s resolvedSandbox) newPausedError() error {
	return fmt.Errorf("%w; `berth resume` continues the task %.80q", ErrPaused, s.Identity.Task)
}

// pause also records a sandbox that has no processes as paused, so that calls do not start it.
func (m *Machine) pause(ctx context.Context) error {
	if _, err := m.getPauser(); err != nil {
		return err
	}
	if err := m.CreatePauseMarker(); err != nil {
		return err
	}
	wasPaused := m.IsPaused
	err := m.freeze(ctx)
	if err == nil {
		m.IsPaused = true
		if m.Expiry.IsDue() && m.Expiry.Action == ExpiryPause {
			m.Expiry.Deadline = time.Time{}
		}
		err = m.Save()
	}
	switch {
	case wasPaused:
	case err == nil:
		m.client.Auditor.RecordLifecycle("pause")
	default:
		m.IsPaused = false
		_, _ = m.thawIfAlive(context.WithoutCancel(ctx)) // or the next call does
		_ = m.RemovePauseMarker()
	}
	return err
}

// freeze stops the processes and the guest of a running sandbox.
func (m *Machine) freeze(ctx context.Context) error {
	pauser, err := m.getPauser()
	if err != nil {
		return err
	}
	status, err := m.FindStatus(ctx)
	if status.State == backend.Paused && !m.IsPaused { // only its guest may have been stopped
		status, err = m.findAndUnpause(ctx)
	}
	if err != nil || status.State != backend.Running {
		return err
	}
	conn, _, err := callOnNewConn(ctx, m.resolvedSandbox, holdTimeout, wire.Freeze, wire.None{})
	if err != nil {
		return fmt.Errorf("freeze the sandbox's processes: %w", err)
	}
	defer func() { _ = conn.Close() }()
	if err := pauser.Pause(ctx, &m.Sandbox, status); err != nil {
		return fmt.Errorf("pause the sandbox on %s: %w", m.Backend, err)
	}
	return nil
}

// thawIfAlive undoes freeze, and reports whether the sandbox has a guest.
func (m *Machine) thawIfAlive(ctx context.Context) (isAlive bool, err error) {
	status, err := m.findAndUnpause(ctx)
	if err != nil || status.State != backend.Running {
		return false, err
	}
	conn, _, err := callOnNewConn(ctx, m.resolvedSandbox, holdTimeout, wire.Thaw, wire.None{})
	if errors.Is(err, wire.Unsupported) { // an older guest has frozen nothing
		return true, nil
	}
	if err != nil {
		return true, newUnreachableError(err)
	}
	return true, conn.Close()
}

// resume applies no changed setting to a sandbox that has processes, since it must work while a change is rejected.
func (m *Machine) resume(ctx context.Context) error {
	return m.withSlot(ctx, func() error {
		if err := m.clearPause(); err != nil {
			return err
		}
		if isAlive, err := m.thawIfAlive(ctx); isAlive || err != nil {
			return err
		}
		session, err := m.ensureRunning(ctx, nil)
		if err != nil {
			return err
		}
		return session.Conn.Close()
	})
}

// clearPause records that the sandbox is not paused, and restarts a TTL at which it was paused.
func (m *Machine) clearPause() error {
	if m.IsPaused {
		m.IsPaused = false
		if m.Expiry.Deadline.IsZero() {
			m.Expiry.Restart()
		}
		if err := m.Save(); err != nil {
			return err
		}
		m.client.Auditor.RecordLifecycle("resume")
	}
	return m.RemovePauseMarker()
}

// refreezeIfPaused follows an operation that has run the guest of a paused sandbox. After a failure only that guest runs.
func (m *Machine) refreezeIfPaused(ctx context.Context) {
	if m.IsPaused {
		_ = m.freeze(context.WithoutCancel(ctx))
	}
}

// startForCall is ensureRunning for a call, which a pause or the limit on sandboxes may reject.
func (m *Machine) startForCall(ctx context.Context, previous *GuestSession) (session *GuestSession, err error) {
	if m.Expiry.IsDue() && m.Expiry.Action == ExpiryPause { // the expirer has yet to run, as after a reboot
		if err := m.pause(ctx); err != nil {
			return nil, err
		}
	}
	if m.IsPaused && !m.AutoResume {
		return nil, m.newPausedError()
	}
	err = m.withSlot(ctx, func() error {
		if err := m.clearPause(); err != nil {
			return err
		}
		session, err = m.ensureRunning(ctx, previous)
		return err
	})
	return session, err
}
