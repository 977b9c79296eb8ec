package sandbox

import (
	"context"
	"fmt"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
)

// hasPersistentFiles reports whether a removed sandbox has files or snapshots. On another machine, it assumes that they exist.
func (s resolvedSandbox) hasPersistentFiles() bool {
	if s.driver == nil || s.HasHostFiles() {
		return true
	}
	if s.Sandbox.Spec.InMemory || s.getCapabilities().IsHostFileSystem() {
		return false
	}
	storage, err := s.locateStorage()
	return err != nil || !storage.OnHost
}

// FreeTask moves what a removed sandbox has kept to another task, so that a new sandbox starts without it. It returns a notice if it did.
func (o Operations) FreeTask(ctx context.Context) (notice string, err error) {
	if record, err := o.client.Identity.ReadRecord(); record == nil {
		return "", err
	}
	err = o.withLock(ctx, func() error {
		machine, err := o.client.loadMachine(ctx)
		switch {
		case machine == nil:
			return err
		case machine.Phase != store.PhaseRemoved || machine.HasPrivateSandboxes():
			return newTaskInUseError(o.client.Identity.Task)
		case !machine.hasPersistentFiles():
			return machine.deleteAll(ctx)
		}
		destination := machine.Identity.FindFreeKeptIdentity()
		if err := machine.moveRecord(destination); err != nil {
			return err
		}
		notice = fmt.Sprintf("the files that `berth rm` kept for the task %.80q have moved to the task %.100q; "+
			"`berth rm --purge` deletes them", machine.Identity.Task, destination.Task)
		return nil
	})
	return notice, err
}

// moveRecord renames the sandbox's directory to that of destination. What an engine knows by the sandbox's old name keeps that name.
func (m *Machine) moveRecord(destination store.Identity) error {
	m.Pinned.StorageOwner = m.Sandbox.StorageOwner
	if _, isParker := m.driver.(backend.Parker); !isParker {
		m.Pinned.Name = m.Sandbox.Name
	}
	return m.MoveTo(destination)
}
