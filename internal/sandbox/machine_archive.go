package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// archiveDriver is the snapshot.Driver of a backend that has persistent directories and no driver of its own.
// It copies them through the guest, and leaves packages as they are.
//
// A restore is staged in the sandbox, beside its files. Its commit stops the sandbox, and makes the snapshot's
// archives the sandbox's pending restore on the host. No guest boots until it has swapped those in, so the
// swap can be repeated after a kill, and a fork needs no sandbox until its first start.
type archiveDriver struct{ machine *Machine }

// usesArchiveDriver reports whether the sandbox's snapshots are those of archiveDriver.
func (m *Machine) usesArchiveDriver() bool {
	_, hasOwnDriver := m.driver.(snapshot.Driver)
	capabilities := m.getCapabilities()
	return !hasOwnDriver && (!capabilities.SharedFileSystem || capabilities.TaskDirectory)
}

// describeArchiveContents returns the notice of what a snapshot of archiveDriver covers.
func (m *Machine) describeArchiveContents() string {
	if m.getCapabilities().SharedFileSystem {
		return "a snapshot on " + m.Backend + " covers the task's directory and shell state, and no other file on that host"
	}
	return "a snapshot on " + m.Backend + " covers /workspace, the home directory and shell state, and no package installed elsewhere"
}

// getPendingRestore returns the archives that the next guest swaps in, if they exist.
// The name has the backend's, since a task's next sandbox may have another.
func (m *Machine) getPendingRestore() snapshot.GuestArchive {
	return snapshot.GuestArchive(filepath.Join(m.Sandbox.Dir, "restore-"+m.Backend))
}

// getStagedRestore returns the archives that a commit makes pending. While its directory exists, the guest may have staged files.
func (m *Machine) getStagedRestore() snapshot.GuestArchive {
	return m.getPendingRestore() + fstree.StagedSuffix
}

// buildGuestLayout lists the directories that archiveDriver copies. The sandbox must have been created.
func (m *Machine) buildGuestLayout() (layout snapshot.GuestLayout, err error) {
	storage, err := m.locateStorage()
	if err != nil {
		return layout, err
	}
	home := "/root"
	layout.Dirs = map[string]string{backend.StateDir: "", backend.WorkspaceDir: backend.Workspace, backend.HomeDir: home}
	if m.getCapabilities().SharedFileSystem {
		home = "~"
		layout.Dirs = map[string]string{backend.StateDir: "", backend.WorkspaceDir: storage.StartDir}
		layout.TaskDirName = path.Base(storage.StartDir)
	}
	var tmpfsDirs []string // snapshot.TmpfsArchive has them
	if parker, isParker := m.driver.(backend.Parker); isParker {
		tmpfsDirs = parker.ListTmpfsDirs(&m.Sandbox)
	}
	maps.DeleteFunc(layout.Dirs, func(_, dir string) bool { return m.Sandbox.Spec.HasMountAt(dir) || slices.Contains(tmpfsDirs, dir) })
	layout.Exclude = []string{home + "/" + wire.MirrorMarkerDir}
	for _, mount := range m.Sandbox.Spec.Mounts(home) {
		layout.Exclude = append(layout.Exclude, mount.Target, mount.Target+wire.MirrorDisplacedSuffix)
	}
	return layout, nil
}

// withGuest runs fn on a held guest. A sandbox that is not running is started for that without booting, and then ended again.
func (d archiveDriver) withGuest(ctx context.Context, fn func(*wire.Conn, snapshot.GuestLayout) error) (err error) {
	m := d.machine
	status, err := m.findAndUnpause(ctx)
	if err != nil {
		return err
	}
	if status.State != backend.Running {
		defer func() { err = errors.Join(err, d.returnToState(context.WithoutCancel(ctx), status.State)) }()
		if status.State == backend.Stopped {
			_, _, err = m.startStopped(ctx, status)
		} else {
			err = m.startInstance(ctx, status) // which reports what has been lost
		}
		if err = errors.Join(err, m.Save()); err != nil {
			return fmt.Errorf("start the sandbox to read its files: %w", err)
		}
	}
	conn, guest, err := holdGuest(ctx, m.resolvedSandbox, wire.HoldRequest{})
	if err != nil {
		return newUnreachableError(err)
	}
	defer func() { _ = conn.Close() }()
	if !guest.Booted { // the backend may have kept the files elsewhere
		if _, err := m.driver.Prepare(ctx, &m.Sandbox, backend.StartedGuest{Conn: conn}); err != nil {
			return err
		}
	}
	layout, err := m.buildGuestLayout()
	if err != nil {
		return err
	}
	return fn(conn, layout)
}

// returnToState ends a sandbox that was started from state, which is Stopped or Absent.
func (d archiveDriver) returnToState(ctx context.Context, state backend.State) error {
	m := d.machine
	var err error
	if parker, isParker := m.driver.(backend.Parker); isParker && state == backend.Absent {
		err = parker.Park(ctx, &m.Sandbox)
	} else {
		err = m.driver.Stop(ctx, &m.Sandbox)
	}
	return errors.Join(err, m.Save())
}

// SaveSnapshot implements snapshot.Driver. Processes run on while it copies.
func (d archiveDriver) SaveSnapshot(ctx context.Context, _ *backend.Sandbox, dir string) error {
	return d.withGuest(ctx, func(conn *wire.Conn, layout snapshot.GuestLayout) error {
		if err := d.machine.applyPendingRestore(ctx, conn); err != nil {
			return err
		}
		return snapshot.GuestArchive(dir).Save(ctx, conn, layout)
	})
}

// StageRestore implements snapshot.Driver.
func (d archiveDriver) StageRestore(ctx context.Context, _ *backend.Sandbox, dir string) error {
	m := d.machine
	staged := m.getStagedRestore()
	if err := staged.Remove(); err != nil {
		return err
	}
	if err := fstree.MakeDir(string(staged)); err != nil {
		return err
	}
	if err := snapshot.GuestArchive(dir).LinkInto(staged); err != nil {
		return err
	}
	if m.Phase != store.PhaseForking { // which has no files to lose
		stage := func(conn *wire.Conn, layout snapshot.GuestLayout) error { return staged.Stage(ctx, conn, layout) }
		if err := d.withGuest(ctx, stage); err != nil {
			return err
		}
	}
	m.client.Notices.Add(m.describeArchiveContents())
	return nil
}

// CommitRestore implements snapshot.Driver. It leaves the sandbox Stopped if its backend cannot park.
func (d archiveDriver) CommitRestore(ctx context.Context, s *backend.Sandbox, _ string) (err error) {
	m := d.machine
	parker, isParker := m.driver.(backend.Parker)
	stopper, isStopper := m.driver.(backend.GuestStopper)
	switch {
	case isParker:
		err = parker.Park(ctx, s)
	case m.Phase == store.PhaseForking: // it has never run
	case isStopper:
		err = stopper.StopGuest(ctx, s)
	default:
		err = m.driver.Stop(ctx, s)
	}
	if err != nil {
		return err
	}
	return fstree.CommitStagedDirs(string(m.getPendingRestore()))
}

// CleanRestore implements snapshot.Driver. What it cannot delete from the sandbox, the next guest does before it boots.
func (d archiveDriver) CleanRestore(ctx context.Context, _ *backend.Sandbox) error {
	m := d.machine
	if fstree.HasStagedDir(string(m.getPendingRestore())) && m.Phase != store.PhaseForking {
		if conn, _, err := holdGuest(ctx, m.resolvedSandbox, wire.HoldRequest{}); err == nil {
			_ = m.cleanStagedRestore(ctx, conn)
			_ = conn.Close()
		}
	}
	return fstree.Remove(string(m.getPendingRestore()) + fstree.ReplacedSuffix)
}

// ReleaseSnapshot implements snapshot.Driver.
func (archiveDriver) ReleaseSnapshot(context.Context, string) error { return nil }

// cleanStagedRestore deletes the files of a restore that was never committed, in the guest and then on the host.
func (m *Machine) cleanStagedRestore(ctx context.Context, conn *wire.Conn) error {
	layout, err := m.buildGuestLayout()
	if err != nil {
		return err
	}
	if err := snapshot.CleanGuest(ctx, conn, layout); err != nil {
		return err
	}
	return m.getStagedRestore().Remove()
}

// applyPendingRestore has a guest that has not booted swap in the restore that archiveDriver has committed, if there is one.
func (m *Machine) applyPendingRestore(ctx context.Context, conn *wire.Conn) error {
	if !m.usesArchiveDriver() {
		return nil
	}
	if fstree.HasStagedDir(string(m.getPendingRestore())) {
		_ = m.cleanStagedRestore(ctx, conn) // or the next guest does
	}
	pending := m.getPendingRestore()
	if !pending.Exists() {
		return nil
	}
	layout, err := m.buildGuestLayout()
	if err != nil {
		return err
	}
	if err := pending.Commit(ctx, conn, layout); err != nil {
		return newPendingRestoreError(err)
	}
	return pending.Remove()
}

// checkRestoreIsApplied stops a guest that has booted ahead of the pending restore, as one that another machine shares can.
func (m *Machine) checkRestoreIsApplied(ctx context.Context) error {
	if !m.usesArchiveDriver() || !m.getPendingRestore().Exists() {
		return nil
	}
	if err := m.driver.Stop(ctx, &m.Sandbox); err != nil {
		return err
	}
	return markTransient(errors.New("another client started the sandbox before its snapshot was restored; the next call tries again"))
}

// removePendingRestore deletes as much of a pending restore as a removal at depth deletes of the sandbox.
func (m *Machine) removePendingRestore(depth backend.Depth) error {
	switch {
	case !m.usesArchiveDriver() || depth < backend.GuestState:
		return nil
	case depth < backend.PersistentFiles && !m.Sandbox.Spec.InMemory:
		return m.getPendingRestore().RemoveGuestState()
	}
	return errors.Join(m.getPendingRestore().Remove(), m.getStagedRestore().Remove())
}
