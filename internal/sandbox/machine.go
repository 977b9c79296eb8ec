package sandbox

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
)

// Machine is the state machine of one sandbox. It may be used only with the sandbox's lock held.
//
// An operation of several steps is written to the record first, as a pending phase.
// The next holder of the lock completes it, so a kill leaves the old state or the new one.
type Machine struct {
	resolvedSandbox
	client *components
	// isProxyStarted means that the guest which has just started, and has not booted, has its proxy.
	isProxyStarted bool
	// collectInherited is set from the start of a guest until its boot.
	collectInherited func() (wire.Inherited, []string)
	// guardPlan is the latest plan of a mounted project's guards that this machine has made, if any.
	guardPlan *workspace.Plan
}

func (c *components) newMachine(record *store.Record) (*Machine, error) {
	sandbox, err := c.resolver.resolve(record)
	if err != nil {
		return nil, err
	}
	return &Machine{resolvedSandbox: sandbox, client: c}, nil
}

// readMachine returns the machine of the stored record, or nil if there is none.
func (c *components) readMachine() (*Machine, error) {
	record, err := c.Identity.ReadRecord()
	if record == nil || c.requiredInstanceID != "" && c.requiredInstanceID != record.Sandbox.InstanceID {
		return nil, err
	}
	return c.newMachine(record)
}

// loadMachine is readMachine, and then completes a pending operation. It deletes an expired sandbox.
func (c *components) loadMachine(ctx context.Context) (*Machine, error) {
	machine, err := c.readMachine()
	if machine == nil {
		return nil, err
	}
	if machine.IsExpired() {
		return nil, machine.expire(ctx)
	}
	isRolledBack := machine.Phase == store.PhaseForking
	if err := machine.CompletePendingOperation(ctx); err != nil || isRolledBack {
		return nil, err
	}
	return machine, nil
}

// findAndUnpause is FindStatus, and lets a paused sandbox run.
func (m *Machine) findAndUnpause(ctx context.Context) (backend.Status, error) {
	status, err := m.FindStatus(ctx)
	if err != nil || status.State != backend.Paused {
		return status, err
	}
	_, err = m.driver.Start(ctx, &m.Sandbox, status)
	status.State = backend.Running
	return status, err
}

// beginOperation commits the sandbox to a pending phase, and completes it.
func (m *Machine) beginOperation(ctx context.Context, phase store.Phase) error {
	m.Phase = phase
	m.RestoringID = ""
	// A wipe needs no record of itself, and may be what frees the disk space for one.
	if err := m.Save(); err != nil && phase != store.PhaseWiping {
		return err
	}
	return m.CompletePendingOperation(ctx)
}

// CompletePendingOperation does what the sandbox's phase has committed it to, if anything.
// A fork whose creator was killed has had no user, and is deleted with its record.
func (m *Machine) CompletePendingOperation(ctx context.Context) error {
	if m.Phase == store.PhaseForking {
		return m.deleteAll(ctx)
	}
	defer func() { _ = m.CleanRestore(ctx) }() // or the next call does
	return m.completePhase(ctx)
}

// completePhase completes a pending operation other than a fork, and saves the phase that follows it.
func (m *Machine) completePhase(ctx context.Context) (err error) {
	nextPhase := store.PhaseParked
	switch m.Phase {
	case store.PhaseParking:
		err = m.completeParking(ctx)
	case store.PhaseRestoring:
		if err = m.completeRestore(ctx); err != nil {
			err = newPendingRestoreError(err)
		}
	case store.PhaseResetting:
		nextPhase = store.PhaseCreating
		err = m.driver.Remove(ctx, &m.Sandbox, backend.GuestState)
	case store.PhaseWiping:
		nextPhase = store.PhaseCreating
		err = m.RemoveInstance(ctx, backend.PersistentFiles)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	m.Phase = nextPhase
	m.WasReset = nextPhase == store.PhaseCreating
	m.RestoringID = ""
	return m.Save()
}

// Park releases what the engine holds for the sandbox, and keeps its files and packages.
func (m *Machine) Park(ctx context.Context) error { return m.beginOperation(ctx, store.PhaseParking) }

func (m *Machine) completeParking(ctx context.Context) error {
	parker, isParker := m.driver.(backend.Parker)
	if !isParker {
		return nil
	}
	err := parker.Park(ctx, &m.Sandbox)
	if err == nil || !canRollBack(ctx, err) {
		return err
	}
	// A sandbox that could not be parked, as on a full disk, stays usable as it is.
	if status, findErr := m.FindStatus(ctx); findErr == nil && status.State == backend.Stopped {
		m.Phase = store.PhaseCreated
		_ = m.Save()
	}
	return err
}

// adoptSpec makes spec the sandbox's own, with the settings that led to it. The record is not saved.
func (m *Machine) adoptSpec(spec backend.Spec) {
	overrides := m.client.resolver.overrides
	if _, isOverridden := overrides[config.KeyNetwork]; isOverridden {
		m.ProfileNetwork = m.profile.Config.Network()
	}
	m.Settings = mergeSettings(m.Settings, overrides)
	m.Sandbox.Spec = spec
	m.upgradeFormatForNetwork()
	var ambientKeys []string
	for _, field := range specFields {
		if m.lacksVariable(field.key) || m.isFromEnvironment(field.key) {
			ambientKeys = append(ambientKeys, field.key)
		}
	}
	m.AmbientKeys = ambientKeys
}

func (m *Machine) getTmpfsArchive() snapshot.TmpfsArchive {
	return snapshot.TmpfsArchiveIn(m.Sandbox.Dir)
}
