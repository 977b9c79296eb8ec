package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// NewCatalog returns the snapshots of record's sandbox.
func (p Profile) NewCatalog(record *store.Record) snapshot.Catalog {
	return snapshot.Catalog{Dir: record.SnapshotsDir(), Backend: record.Backend, OpenDriver: func(name string) (snapshot.Driver, error) {
		opened, err := p.NewBackend(name)
		driver, _ := opened.(snapshot.Driver)
		return driver, err
	}}
}

// getCatalog is NewCatalog under the sandbox's own settings, which may name its engine.
func (s resolvedSandbox) getCatalog() snapshot.Catalog {
	profile := s.profile
	profile.Config = s.settings
	return profile.NewCatalog(s.Record)
}

// findSnapshotDriver returns the backend's own driver, or else the archive driver.
func (m *Machine) findSnapshotDriver() (driver snapshot.Driver, isSupported bool) {
	if m.usesArchiveDriver() {
		return archiveDriver{m}, true
	}
	if provider, hasForkDriver := m.driver.(snapshot.ForkDriverProvider); hasForkDriver && m.Phase == store.PhaseForking {
		return provider.GetForkDriver(), true
	}
	driver, isSupported = m.driver.(snapshot.Driver)
	return driver, isSupported
}

func (m *Machine) getSnapshotDriver() (snapshot.Driver, error) {
	driver, isSupported := m.findSnapshotDriver()
	switch {
	case !isSupported:
		return nil, wire.Errorf(wire.Unsupported,
			"the %s backend has no snapshots or forks, since it owns no files; every other backend does", m.Backend)
	case m.Sandbox.Private:
		return nil, wire.Errorf(wire.Unsupported, "a private sandbox has no snapshots or forks; set docker_persist_across_processes")
	}
	return driver, nil
}

// saveNamedSnapshot saves the sandbox under a name that it has not used.
func (m *Machine) saveNamedSnapshot(ctx context.Context, name string) (snapshot.Info, error) {
	if _, err := m.getCatalog().Find(name); err == nil {
		return snapshot.Info{}, wire.Errorf(wire.Conflict, "there is already a snapshot %q; choose another name, or `berth snapshot rm` it", name)
	} else if !errors.Is(err, wire.NotFound) {
		return snapshot.Info{}, err
	}
	m.Identity.ReservedSpace().Allocate() // a snapshot must not use it up
	saved, err := m.saveSnapshot(ctx, name)
	if err != nil {
		return snapshot.Info{}, err
	}
	if m.usesArchiveDriver() {
		m.client.Notices.Add(m.describeArchiveContents())
	}
	m.client.Auditor.RecordLifecycle("snapshot", name)
	return saved.Info, nil
}

// saveSnapshot saves the sandbox. A snapshot without a name is deleted by the next sweep.
func (m *Machine) saveSnapshot(ctx context.Context, name string) (*snapshot.Snapshot, error) {
	driver, err := m.getSnapshotDriver()
	if err != nil {
		return nil, err
	}
	defer m.refreezeIfPaused(ctx)
	template := snapshot.Snapshot{Name: name, Image: m.Sandbox.Spec.Image, InMemory: m.Sandbox.Spec.InMemory}
	return m.getCatalog().Create(ctx, template, func(dir string) error { return m.fillSnapshot(ctx, driver, dir) })
}

func (m *Machine) fillSnapshot(ctx context.Context, driver snapshot.Driver, dir string) error {
	if err := m.saveCopyStore(dir); err != nil {
		return err
	}
	status, err := m.findAndUnpause(ctx)
	if err != nil {
		return err
	}
	var conn *wire.Conn
	var guest wire.HoldResult
	if status.State == backend.Running {
		if conn, guest, err = holdGuest(ctx, m.resolvedSandbox, wire.HoldRequest{}); err != nil {
			return newUnreachableError(err)
		}
		defer func() { _ = conn.Close() }()
	}
	if guest.Booted {
		err = m.exportTmpfs(ctx, conn, snapshot.TmpfsArchiveIn(dir))
	} else {
		err = m.getTmpfsArchive().CopyTo(snapshot.TmpfsArchiveIn(dir))
	}
	if err != nil {
		return err
	}
	return driver.SaveSnapshot(ctx, &m.Sandbox, dir)
}

// findRestorableSnapshot returns the named snapshot if its manifest suits the sandbox.
func (m *Machine) findRestorableSnapshot(name string) (*snapshot.Snapshot, error) {
	if _, err := m.getSnapshotDriver(); err != nil {
		return nil, err
	}
	found, err := m.getCatalog().Find(name)
	if err != nil {
		return nil, err
	}
	if err := found.CheckFormat(); err != nil {
		return nil, err
	}
	if m.usesArchiveDriver() { // it holds no package, so it suits the sandbox's current image
		found.Image = m.Sandbox.Spec.Image
	}
	switch {
	case found.Backend != m.Backend:
		return nil, wire.Errorf(wire.Invalid, "the snapshot %q was created on %s, and this sandbox runs on %s", name, found.Backend, m.Backend)
	case found.InMemory != m.Sandbox.Spec.InMemory:
		return nil, config.Errorf(config.KeyPersistent,
			"the snapshot %q was made with it %t; set that, and `berth recreate` first", name, !found.InMemory)
	}
	return found, nil
}

func (m *Machine) deleteSnapshot(ctx context.Context, name string) error {
	found, err := m.getCatalog().Find(name)
	if err != nil {
		return err
	}
	if found.ID() == m.RestoringID {
		if err := m.CompletePendingOperation(ctx); err != nil {
			return fmt.Errorf("the snapshot %q is being restored: %w", name, err)
		}
	}
	if err := m.getCatalog().Delete(ctx, found); err != nil {
		return err
	}
	m.client.Auditor.RecordLifecycle("delete-snapshot", name)
	return nil
}

// DeleteStaleSnapshots deletes the snapshots that were never completed.
func (m *Machine) DeleteStaleSnapshots(ctx context.Context) error {
	return m.getCatalog().DeleteStale(ctx)
}
