package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// RemoveInstance is the backend's Remove, together with what the host keeps at that depth.
func (m *Machine) RemoveInstance(ctx context.Context, depth backend.Depth) error {
	if err := m.removeStagingFiles(ctx); err != nil {
		return err
	}
	if err := m.driver.Remove(ctx, &m.Sandbox, depth); err != nil {
		return err
	}
	getMasterDir(m.Identity).WaitUntilExited(ctx)
	if err := m.removeCopyStore(depth); err != nil {
		return err
	}
	if err := m.removeGitSettings(depth); err != nil {
		return err
	}
	if err := m.removePendingRestore(depth); err != nil {
		return err
	}
	return m.getTmpfsArchive().Remove()
}

// completePendingFileChange completes a pending operation that has left the persistent files partly written.
func (m *Machine) completePendingFileChange(ctx context.Context) error {
	if m.Phase == store.PhaseRestoring || m.Phase == store.PhaseWiping {
		return m.CompletePendingOperation(ctx)
	}
	return nil
}

// Remove deletes the sandbox, and leaves its persistent files and snapshots.
func (m *Machine) Remove(ctx context.Context) error {
	if err := m.completePendingFileChange(ctx); err != nil {
		return err
	}
	if err := m.RemoveInstance(ctx, backend.GuestState); err != nil {
		return err
	}
	if m.Sandbox.Private {
		if err := recordPersistentFiles(ctx, *m.Record); err != nil {
			return err
		}
	}
	defer m.releaseProject()
	return m.MarkRemoved()
}

// recordPersistentFiles gives the files of a private sandbox a record, by which Purge finds them.
func recordPersistentFiles(ctx context.Context, record store.Record) error {
	owner := record.Identity.StorageOwner()
	unlock, err := owner.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	existing, err := owner.ReadRecord()
	if existing != nil {
		existing.MarkUsed()
	}
	if err != nil || existing != nil || record.Sandbox.Spec.InMemory {
		return err
	}
	record.Bind(owner)
	record.Phase = store.PhaseCreated
	record.Annotations = nil // the task's other clients share the files, so an ephemeral sandbox's server must not purge them
	return record.MarkRemoved()
}

// Purge deletes the sandbox with its persistent files and snapshots.
func (m *Machine) Purge(ctx context.Context) error {
	if err := m.deleteAll(ctx); err != nil {
		return err
	}
	m.client.Auditor.RecordLifecycle("purge")
	return nil
}

// deleteAll deletes all that the sandbox has, and last its record.
func (m *Machine) deleteAll(ctx context.Context) error {
	if err := m.RemoveInstance(ctx, backend.PersistentFiles); err != nil {
		return err
	}
	if !m.Expiry.GetRemovalTime().IsZero() {
		if err := m.setEngineDeadline(ctx, time.Time{}); err != nil {
			return err
		}
	}
	if err := m.getCatalog().DeleteAll(ctx); err != nil {
		return err
	}
	defer m.releaseProject()
	return m.Delete()
}

// HoldIfIdle makes new calls wait until release is called. release is nil if the sandbox is paused or busy.
func (m *Machine) HoldIfIdle(ctx context.Context) (release func(), err error) {
	status, err := m.FindStatus(ctx)
	if err != nil || status.State == backend.Paused {
		return nil, err
	}
	if status.State != backend.Running {
		return func() {}, nil
	}
	conn, _, err := holdGuest(ctx, m.resolvedSandbox, wire.HoldRequest{IfIdle: true})
	if errors.Is(err, wire.Conflict) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = conn.Close() }, nil
}
