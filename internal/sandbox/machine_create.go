package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
)

// createSandbox creates and boots a new sandbox. earlier, which may be nil, says only
// where persistent files are. A provisional backend is probed only after it has failed.
func (c *components) createSandbox(ctx context.Context, earlier *store.Record) (*GuestSession, error) {
	if c.mode != CreateIfMissing || c.mustNotCreate.Load() {
		return nil, c.Identity.NewNotFoundError()
	}
	machine, err := c.newMachine(c.Identity.NewRecord(store.PhaseCreating))
	if err != nil {
		return nil, err
	}
	release, err := machine.reserveSlots(ctx, []string{machine.Sandbox.Dir})
	if err != nil {
		return nil, err
	}
	defer release()
	if err := c.cancelEngineDeadline(ctx, earlier); err != nil {
		return nil, err
	}
	session, createErr := machine.createAndBoot(ctx, earlier)
	if createErr == nil || ctx.Err() != nil {
		return session, createErr
	}
	candidate := registry.SelectCandidate(machine.settings)
	if candidate.Alternative != "" && errors.Is(createErr, backend.ErrUnavailable) {
		return nil, fmt.Errorf("%w (%s)", createErr, candidate.Alternative)
	}
	if !candidate.IsProvisional {
		return nil, createErr
	}
	record := c.Identity.NewRecord(store.PhaseCreating)
	record.Backend, err = machine.profile.Backends.SelectBackend(ctx, machine.profile.NewHost(machine.settings))
	if record.Backend == machine.Backend {
		return nil, createErr
	}
	if err != nil {
		return nil, err
	}
	if machine, err = c.newMachine(record); err != nil {
		return nil, err
	}
	return machine.createAndBoot(ctx, earlier)
}

// cancelEngineDeadline ends the TTL of the files that a new sandbox takes over from earlier, which may be nil.
func (c *components) cancelEngineDeadline(ctx context.Context, earlier *store.Record) error {
	if earlier == nil || earlier.Expiry.Deadline.IsZero() {
		return nil
	}
	machine, err := c.newMachine(earlier)
	if err != nil {
		return err
	}
	return machine.setEngineDeadline(ctx, time.Time{})
}

// createAndBoot creates the sandbox of a new record. After a failure, the record is as it was before.
func (m *Machine) createAndBoot(ctx context.Context, earlier *store.Record) (session *GuestSession, err error) {
	// Another backend's record must not own layered files, which it could not delete.
	if err := m.materializeLayeredFiles(ctx); err != nil {
		return nil, err
	}
	if err := m.initializeRecord(earlier); err != nil {
		return nil, err
	}
	if _, err = m.createInstance(ctx); err == nil {
		m.Expiry.Restart() // a pull must not use up the TTL
		session, err = m.boot(ctx, nil)
	}
	if err == nil {
		m.client.hasCreated.Store(true)
		m.client.Auditor.RecordLifecycle("create", m.Backend)
		return session, nil
	}
	// No command has run, so nothing is lost, and invalid settings are not kept.
	if errors.Is(err, backend.ErrUnavailable) || m.RemoveInstance(context.WithoutCancel(ctx), backend.GuestState) == nil {
		if earlier != nil && earlier.Phase == store.PhaseRemoved {
			_ = earlier.Save()
		} else {
			_ = m.MarkRemoved()
		}
		m.releaseProject()
	}
	if transient, isTransient := errors.AsType[transientError](err); isTransient {
		err = transient.error // a sandbox that cannot be created is not created again
	}
	return nil, err
}

// initializeRecord fills in and saves a new record.
func (m *Machine) initializeRecord(earlier *store.Record) (err error) {
	if earlier != nil && earlier.Backend == m.Backend {
		m.Sandbox.DriverState = earlier.Sandbox.DriverState
		m.Sandbox.Installation = earlier.Sandbox.Installation
		m.Pinned = earlier.Pinned
	}
	if _, isSweeper := m.driver.(backend.Sweeper); isSweeper && m.Sandbox.Installation == "" {
		if m.Sandbox.Installation, err = backend.LoadInstallationID(m.Identity.Home.Root); err != nil {
			return err
		}
	}
	m.Bind(m.Identity)
	m.PinUniqueNames()
	if err := m.applyUpdate(m.client.options.getUpdate()); err != nil {
		return err
	}
	spec, err := m.buildConfiguredSpec()
	if err != nil {
		return err
	}
	if !m.driver.Capabilities(spec).IdleStop && m.settings.Terminal.IdleStopSeconds > 0 && !m.Sandbox.Private {
		return config.Errorf("terminal.idle_stop_seconds", "a sandbox on %s would lose packages if it stopped itself; set it to 0", m.Backend)
	}
	m.adoptSpec(spec)
	return m.Save()
}

// createInstance has the backend create and start the sandbox that the record describes.
func (m *Machine) createInstance(ctx context.Context) (backend.Losses, error) {
	return m.createInstanceWith(ctx, func() (backend.Losses, error) { return m.driver.Create(ctx, &m.Sandbox) })
}

// createInstanceWith is createInstance, with create in place of the backend's Create.
func (m *Machine) createInstanceWith(ctx context.Context, create func() (backend.Losses, error)) (backend.Losses, error) {
	if err := m.prepareGuards(ctx); err != nil {
		return backend.Losses{}, err
	}
	if err := checkCredentials(m.Sandbox.Spec); err != nil {
		return backend.Losses{}, err
	}
	if err := m.materializeLayeredFiles(ctx); err != nil {
		return backend.Losses{}, err
	}
	return m.startWithProxy(ctx, create)
}

// isAbandonedCreation reports whether the first creator was killed, and this client
// has settings of its own or may have to select another backend.
func (m *Machine) isAbandonedCreation(status backend.Status) bool {
	if m.client.mode != CreateIfMissing || !m.IsFirstCreation() {
		return false
	}
	candidate := registry.SelectCandidate(m.settings)
	isUntried := candidate.IsProvisional && candidate.Name == m.Backend
	switch status.State {
	case backend.Absent:
		return isUntried || m.client.resolver.hasUnstoredOverrides(m.Record)
	case backend.Stopped:
		return isUntried
	default:
		return false
	}
}
