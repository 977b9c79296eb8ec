package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
)

// recreate applies the current settings, even those that reconcileSettings rejects.
func (m *Machine) recreate(ctx context.Context) error {
	desiredSpec, err := m.buildApplicableSpec(true)
	if err != nil {
		return err
	}
	if err := m.client.options.checkInclude(desiredSpec.Copy); err != nil {
		return err
	}
	status, err := m.findAndUnpause(ctx)
	if err != nil {
		return err
	}
	keys := computeDrift(desiredSpec, m.Sandbox.Stored).keys
	var losses backend.Losses
	if desiredSpec.Image != m.Sandbox.Spec.Image {
		err = m.recreateWithNewImage(ctx, status, desiredSpec)
	} else {
		losses, err = m.recreateWithSameImage(ctx, status, desiredSpec, wire.HoldRequest{End: true})
	}
	if err != nil {
		return err
	}
	if !m.keepsPackages() {
		m.client.Notices.Add("the sandbox was made again: /workspace and the home directory are kept, " +
			"while packages installed elsewhere may be gone")
	} else if losses.Packages {
		m.client.Notices.Add(noticeInstanceLost)
	}
	m.client.Auditor.RecordLifecycle("recreate", keys...)
	return m.bootAndDisconnect(ctx)
}

// validateSpec finds what is wrong with spec before anything is stopped for its sake.
func (m *Machine) validateSpec(ctx context.Context, spec backend.Spec) error {
	return m.validateCandidate(ctx, m.Sandbox, spec)
}

// validateCandidate is validateSpec for candidate, which is a copy of the sandbox.
func (m *Machine) validateCandidate(ctx context.Context, candidate backend.Sandbox, spec backend.Spec) error {
	candidate.Spec = spec
	plan, err := m.planGuards(ctx, spec, false)
	if err != nil {
		return err
	}
	candidate.Spec.Guards = plan.Guards
	if err := workspace.CheckGuards(candidate.Spec); err != nil {
		return err
	}
	if err := checkCredentials(spec); err != nil {
		return err
	}
	return m.driver.ValidateSpec(ctx, &candidate)
}

// stopAndArchiveTmpfs stops the sandbox, and keeps what it has in memory for its next guest.
func (m *Machine) stopAndArchiveTmpfs(ctx context.Context, status backend.Status, request wire.HoldRequest) error {
	if status.State != backend.Running {
		return nil
	}
	conn, guest, err := holdGuest(ctx, m.resolvedSandbox, request)
	switch {
	case err == nil:
		defer func() { _ = conn.Close() }()
	case errors.Is(err, wire.Conflict):
		return err
	case !request.End || m.Sandbox.Spec.InMemory:
		return markTransient(newUnreachableError(err))
	default: // a guest that does not answer is a reason to recreate, and has only /tmp to lose
		m.client.Notices.Add("the sandbox's guest did not answer, so /tmp is not kept")
	}
	if guest.Booted { // or it has yet to import the archive that exists
		if err := m.exportTmpfs(ctx, conn, m.getTmpfsArchive()); err != nil {
			_ = m.getTmpfsArchive().Remove()
			return err
		}
	}
	return m.driver.Stop(ctx, &m.Sandbox)
}

// exportTmpfs copies what a held guest has in memory to archive.
func (m *Machine) exportTmpfs(ctx context.Context, conn *wire.Conn, archive snapshot.TmpfsArchive) error {
	parker, isParker := m.driver.(backend.Parker)
	if !isParker {
		return nil
	}
	storage, err := m.locateStorage()
	if err != nil {
		return err
	}
	options := snapshot.TmpfsExportOptions{
		Dirs: parker.ListTmpfsDirs(&m.Sandbox), SeededDirs: storage.SeededTemporaryDirs, MemoryMB: m.Sandbox.Limits.MemoryMB,
	}
	return archive.Export(ctx, conn, options, m.client.Notices.Add)
}

// recreateWithSameImage creates and starts the sandbox under spec. If the backend
// rejects that, the sandbox keeps its old spec.
func (m *Machine) recreateWithSameImage(
	ctx context.Context, status backend.Status, spec backend.Spec, request wire.HoldRequest,
) (losses backend.Losses, err error) {
	if err := m.validateSpec(ctx, spec); err != nil {
		return losses, err
	}
	if err := m.stopAndArchiveTmpfs(ctx, status, request); err != nil {
		return losses, err
	}
	if err := m.releaseInstance(ctx); err != nil {
		return losses, err
	}
	original := *m.Record
	m.adoptSpec(spec)
	if err := m.Save(); err != nil {
		return losses, err
	}
	losses, err = m.createInstance(ctx)
	if err != nil && canRollBack(ctx, err) && m.releaseInstance(ctx) == nil {
		*m.Record = original
		_ = m.Save() // or the next call meets the same rejection
	}
	return losses, err
}

// releaseInstance leaves the sandbox Absent, with its packages if the backend can keep them.
func (m *Machine) releaseInstance(ctx context.Context) error {
	if m.canPark() {
		return m.Park(ctx)
	}
	return m.driver.Remove(ctx, &m.Sandbox, backend.Instance)
}

// recreateWithNewImage creates and boots the sandbox from another image. Where
// snapshots hold packages, it saves the old sandbox as one, and restores that after a failure.
func (m *Machine) recreateWithNewImage(ctx context.Context, status backend.Status, spec backend.Spec) error {
	if err := m.validateSpec(ctx, spec); err != nil {
		return err
	}
	if err := m.stopAndArchiveTmpfs(ctx, status, wire.HoldRequest{End: true}); err != nil {
		return err
	}
	if _, err := m.getSnapshotDriver(); err != nil || m.usesArchiveDriver() || m.Phase == store.PhaseCreating {
		return m.resetToImage(ctx, spec, store.PhaseResetting)
	}
	backup, err := m.saveSnapshot(ctx, "before-recreate-"+strings.ToLower(time.Now().UTC().Format("20060102-150405.000")))
	if err != nil {
		return fmt.Errorf("cannot save the old sandbox as a snapshot: %w", err)
	}
	original := *m.Record
	err = m.resetToImage(ctx, spec, store.PhaseResetting)
	if err == nil {
		m.client.Notices.Add(fmt.Sprintf(
			"the sandbox now has the image %s; its old packages and shells are in the snapshot %s", spec.Image, backup.Name))
	} else if canRollBack(ctx, err) && m.rollBackToSnapshot(ctx, original, backup) != nil {
		err = fmt.Errorf("%w; the old sandbox is in the snapshot %s", err, backup.Name)
	}
	return err
}

// rollBackToSnapshot restores backup under the original record, and then deletes backup.
func (m *Machine) rollBackToSnapshot(ctx context.Context, original store.Record, backup *snapshot.Snapshot) error {
	if err := m.stageRestore(ctx, backup.Dir); err != nil {
		return err
	}
	*m.Record = original
	if err := m.commitRestore(ctx, backup); err != nil {
		return err
	}
	return m.getCatalog().Delete(ctx, backup)
}

// reset starts the sandbox from its image again. With purge, it also empties the persistent files.
func (m *Machine) reset(ctx context.Context, purge bool, closeSession func()) error {
	spec, err := m.buildApplicableSpec(false)
	if err != nil {
		return err
	}
	if configuredSpec, _ := m.buildDesiredSpec(true); configuredSpec.Network == spec.Network { // it has just succeeded
		spec.Allow = configuredSpec.Allow
	}
	if purge && spec.Copy != nil { // only then is the project copied again
		spec.Copy = m.client.options.addInclude(*spec.Copy)
	}
	if err := m.client.options.checkInclude(spec.Copy); err != nil {
		return err
	}
	candidate := m.Sandbox
	candidate.IsResetting = true
	if err := m.validateCandidate(ctx, candidate, spec); err != nil {
		return err
	}
	phase := store.PhaseWiping
	if !purge {
		phase = store.PhaseResetting
		if err := m.completePendingFileChange(ctx); err != nil {
			return err
		}
		if err := m.getTmpfsArchive().Remove(); err != nil {
			return err
		}
	}
	closeSession()
	if err := m.resetToImage(ctx, spec, phase); err != nil {
		return err
	}
	m.client.Auditor.RecordLifecycle("reset")
	return nil
}

// resetToImage deletes what phase says, and then creates and boots the sandbox under spec.
func (m *Machine) resetToImage(ctx context.Context, spec backend.Spec, phase store.Phase) error {
	if spec.Image != m.Sandbox.Spec.Image {
		m.UpgradeFormat()
	}
	m.adoptSpec(spec)
	if err := m.beginOperation(ctx, phase); err != nil {
		return err
	}
	if _, err := m.createInstance(ctx); err != nil {
		return err
	}
	return m.bootAndDisconnect(ctx)
}
