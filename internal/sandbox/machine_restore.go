package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
)

// A restore stages the snapshot beside the sandbox's files, and then swaps them. Saving PhaseRestoring is the
// commit point: before it, the next holder of the lock deletes the staged files, and after it, completes the swap.

// restore replaces the sandbox with the named snapshot, and starts it.
func (m *Machine) restore(ctx context.Context, name string, closeSession func()) error {
	source, err := m.findRestorableSnapshot(name)
	if err != nil {
		return err
	}
	if err := m.stageRestore(ctx, source.Dir); err != nil {
		return fmt.Errorf("the snapshot %q was not restored, and nothing was changed: %w", name, err)
	}
	closeSession()
	if err := m.commitRestore(ctx, source); err != nil {
		return err
	}
	m.client.Auditor.RecordLifecycle("restore", name)
	restored, err := m.client.newMachine(m.Record) // its stored settings may have changed
	if err != nil {
		return err
	}
	return restored.startRestored(ctx)
}

func (m *Machine) startRestored(ctx context.Context) error {
	status := backend.Status{State: backend.Absent}
	if !m.canPark() { // the commit could only stop it
		var err error
		if status, err = m.FindStatus(ctx); err != nil {
			return err
		}
	}
	isRecreated, err := m.reconcileSettings(ctx, status)
	if errors.As(err, new(*DriftError)) {
		return nil // it stays parked, and the next call says why
	}
	switch {
	case err != nil || isRecreated:
	case status.State == backend.Absent:
		_, err = m.createInstance(ctx)
	default:
		_, _, err = m.startStopped(ctx, status)
	}
	if err != nil {
		return err
	}
	return m.bootAndDisconnect(ctx)
}

// adoptSnapshotImage stores the image of source in record, or the next call would see a change of image.
func adoptSnapshotImage(record *store.Record, source *snapshot.Snapshot) {
	if source.Image != record.Sandbox.Spec.Image {
		record.Sandbox.Spec.Image = source.Image
		record.Settings = mergeSettings(record.Settings, map[string]string{config.KeyImage: source.Image})
	}
}

// stageRestore stages the snapshot in dir. If it fails, the sandbox is unchanged.
func (m *Machine) stageRestore(ctx context.Context, dir string) error {
	driver, err := m.getSnapshotDriver()
	if err != nil {
		return err
	}
	if m.Sandbox.Spec.InMemory {
		if err := snapshot.TmpfsArchiveIn(dir).CheckFits(m.Sandbox.Limits.MemoryMB); err != nil {
			return err
		}
	}
	previous := m.Staging
	m.Staging = store.StagingDirty
	if err := m.Save(); err != nil {
		m.Staging = previous
		return err
	}
	if previous != store.StagingNone {
		if err := m.removeStagingFiles(ctx); err != nil {
			return err
		}
	}
	reserved := m.Identity.ReservedSpace()
	reserved.Allocate() // the staged files must not use it up
	err = snapshot.TmpfsArchiveIn(dir).StageTo(m.getTmpfsArchive())
	if err == nil {
		err = m.stageCopyStore(dir)
	}
	if err == nil {
		err = driver.StageRestore(ctx, &m.Sandbox, dir)
	}
	reserved.ReleaseIfDiskLow()
	if err != nil {
		_ = m.CleanRestore(context.WithoutCancel(ctx)) // or the next call does
	}
	return err
}

// commitRestore leaves the sandbox parked with the files of source, which is staged.
func (m *Machine) commitRestore(ctx context.Context, source *snapshot.Snapshot) error {
	original := *m.Record
	adoptSnapshotImage(m.Record, source)
	if source.Format > m.Format {
		m.UpgradeFormat()
	}
	m.Phase = store.PhaseRestoring
	m.RestoringID = source.ID()
	m.Staging = store.StagingReady
	if err := m.Save(); err != nil {
		*m.Record = original
		_ = m.CleanRestore(context.WithoutCancel(ctx)) // or the next call does
		return err
	}
	if err := m.completePhase(ctx); err != nil {
		return err
	}
	if m.removeStagingFiles(ctx) == nil { // or the next call does
		m.Staging = store.StagingNone // which the boot saves; until then, the next call only repeats the removal
	}
	return nil
}

// completeRestore swaps in the snapshot of a sandbox in PhaseRestoring.
func (m *Machine) completeRestore(ctx context.Context) error {
	dir := filepath.Join(m.SnapshotsDir(), m.RestoringID)
	if m.Staging != store.StagingReady { // as in a record of Berth 1.0, which began by deleting the sandbox's files
		if err := m.RemoveInstance(ctx, backend.PersistentFiles); err != nil {
			return err
		}
		if err := m.stageRestore(ctx, dir); err != nil {
			return err
		}
		m.Staging = store.StagingReady
		if err := m.Save(); err != nil {
			return err
		}
	}
	return m.swapStagedFiles(ctx, dir)
}

// swapStagedFiles replaces the sandbox's files with those staged from the snapshot in dir. It may be repeated.
func (m *Machine) swapStagedFiles(ctx context.Context, dir string) error {
	driver, err := m.getSnapshotDriver()
	if err != nil {
		return err
	}
	if err := driver.CommitRestore(ctx, &m.Sandbox, dir); err != nil {
		return err
	}
	return fstree.CommitStagedDirs(string(m.getTmpfsArchive()), string(m.getCopyStore()))
}

// CleanRestore deletes staged and replaced files, unless a committed restore still needs them.
func (m *Machine) CleanRestore(ctx context.Context) error {
	if m.Staging == store.StagingNone || m.Phase == store.PhaseRestoring && m.Staging == store.StagingReady {
		return nil
	}
	if err := m.removeStagingFiles(ctx); err != nil {
		return err
	}
	m.Staging = store.StagingNone
	return m.Save()
}

func (m *Machine) removeStagingFiles(ctx context.Context) error {
	driver, isSupported := m.findSnapshotDriver()
	if m.Staging == store.StagingNone || !isSupported {
		return nil
	}
	hostDirs := []string{string(m.getTmpfsArchive()), string(m.getCopyStore())}
	if err := errors.Join(driver.CleanRestore(ctx, &m.Sandbox), fstree.RemoveStagingDirs(hostDirs...)); err != nil {
		return fmt.Errorf("delete the staged files of a restore: %w", err)
	}
	return nil
}
