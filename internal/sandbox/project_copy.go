package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// copyCheckTimeout bounds the search for unapplied work, which may have to start the sandbox.
const copyCheckTimeout = 2 * time.Minute

// getCopyStore returns where the baseline of a copied project is. It lasts as long as the workspace does.
func (s resolvedSandbox) getCopyStore() projectcopy.Store {
	if s.Sandbox.Spec.InMemory {
		return projectcopy.LocateStore(s.Sandbox.Dir)
	}
	return projectcopy.LocateStore(s.Sandbox.PersistentDir)
}

// isCopyReady reports whether commands may run: the sandbox has no copied project, or a complete one with no apply left half done.
func (s resolvedSandbox) isCopyReady() bool {
	return s.Sandbox.Spec.Copy == nil || s.getCopyStore().HasBaseline() && !s.getCopyStore().NeedsRecovery()
}

// locateCopy returns the directory of the copied project in the sandbox. It may start with ~/.
func (s resolvedSandbox) locateCopy() (string, error) {
	switch capabilities := s.getCapabilities(); {
	case capabilities.IsHostFileSystem():
		return filepath.Join(s.Sandbox.PersistentDir, backend.WorkspaceDir), nil
	case !capabilities.SharedFileSystem:
		return backend.Workspace, nil
	case !capabilities.TaskDirectory:
		return "", wire.Errorf(wire.Unsupported, "the %s backend has no directory of its own for a copy of the project", s.Backend)
	}
	storage, err := s.locateStorage()
	return storage.StartDir, err
}

// openCopy returns the copied project of a sandbox that has one.
func (m *Machine) openCopy(conn *wire.Conn) (projectcopy.Copy, error) {
	project := m.Sandbox.Spec.Copy
	dir, err := m.locateCopy()
	guest := projectcopy.Guest{Conn: conn, Dir: dir}
	for _, volume := range m.Sandbox.Spec.Volumes {
		if name, isBelow := strings.CutPrefix(volume.Target, backend.Workspace+"/"); isBelow {
			guest.Exclude = append(guest.Exclude, name)
		}
	}
	source := projectcopy.Source{Dir: project.Dir, Include: project.Include}
	return projectcopy.Copy{
		Source: source, Store: m.getCopyStore(), Guest: guest, Notify: m.client.Notices.Add, WatchdogExecutable: m.client.options.ReapWith,
	}, err
}

// prepareCopyForBoot makes shells start in the copied project, if there is one. importedDirs are the in-memory directories that have files.
func (m *Machine) prepareCopyForBoot(ctx context.Context, request *wire.BootRequest, importedDirs []string) error {
	project := m.Sandbox.Spec.Copy
	if project == nil {
		return nil
	}
	dir, err := m.locateCopy()
	if err != nil {
		return err
	}
	if relativeDir, isInHome := strings.CutPrefix(dir, "~/"); isInHome {
		dir = path.Join(request.Home, relativeDir)
	}
	request.Cwd = path.Join(dir, project.StartDir)
	if !m.getCapabilities().SharedFileSystem {
		request.ProjectLink = m.Sandbox.Spec.GetProjectLink()
	}
	if !projectcopy.HasRepository(project.Dir) {
		request.Env = append(request.Env, workspace.ReadGitIdentity(ctx, project.Dir)...)
	} else if !m.getCapabilities().IsHostFileSystem() { // there, git reads the user's own settings
		request.Env = append(request.Env, "GIT_CONFIG_SYSTEM="+path.Join(dir, projectcopy.SystemConfigPath))
	}
	if m.Sandbox.Spec.InMemory && !slices.Contains(importedDirs, backend.Workspace) {
		return m.getCopyStore().Remove()
	}
	return nil
}

// lockSharedWorkspace locks the workspace that a private sandbox shares with the task's others. The sandbox's lock covers any other.
func (m *Machine) lockSharedWorkspace(ctx context.Context) (unlock func(), err error) {
	if !m.Sandbox.Private || m.Sandbox.Spec.InMemory {
		return func() {}, nil
	}
	return m.Identity.StorageOwner().Lock(ctx)
}

// ensureCopy makes the copy of the project, unless the sandbox needs none or has a complete one.
func (m *Machine) ensureCopy(ctx context.Context, conn *wire.Conn, hasJustBooted bool) error {
	if m.Sandbox.Spec.Copy == nil {
		return nil
	}
	unlock, err := m.lockSharedWorkspace(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	project, err := m.openCopy(conn)
	if err != nil {
		return err
	}
	if err := project.Store.Recover(project.Notify); err != nil {
		return err
	}
	isComplete := project.Store.HasBaseline()
	if isComplete && hasJustBooted {
		// Or a workspace that the engine has lost would look as if every file had been deleted on purpose.
		isEmpty, err := project.IsEmpty(ctx)
		if err != nil {
			return err
		}
		isComplete = !isEmpty
	}
	if !isComplete {
		return project.Create(ctx)
	}
	if m.Phase == store.PhaseCreating && hasJustBooted {
		project.Notify("the sandbox has the task's earlier copy of the project; `berth sync` updates it, and `berth reset --purge` replaces it")
	}
	return nil
}

// removeCopyStore deletes the baseline if a removal at depth deletes the workspace. Either way, it leaves no apply half done.
func (m *Machine) removeCopyStore(depth backend.Depth) error {
	if depth >= backend.PersistentFiles || m.Sandbox.Spec.InMemory && depth >= backend.GuestState {
		return errors.Join(m.getCopyStore().Remove(), fstree.RemoveStagingDirs(string(m.getCopyStore())))
	}
	if m.Sandbox.Private { // the store is not its own
		return nil
	}
	return m.getCopyStore().Recover(m.client.Notices.Add)
}

// stageCopyStore stages the baseline of the snapshot in dir. A snapshot without one stages an empty store, which causes a new copy.
func (m *Machine) stageCopyStore(dir string) error {
	current := m.getCopyStore()
	saved := projectcopy.LocateStore(dir)
	if !current.HasBaseline() && !saved.HasBaseline() {
		return nil
	}
	if err := current.Recover(m.client.Notices.Add); err != nil {
		return err
	}
	stagedDir, err := fstree.MakeStagedDir(string(current))
	if err != nil {
		return err
	}
	return saved.LinkTo(projectcopy.Store(stagedDir))
}

// saveCopyStore gives the snapshot in dir the baseline of the copied project, if there is one.
func (m *Machine) saveCopyStore(dir string) error {
	if err := m.getCopyStore().Recover(m.client.Notices.Add); err != nil {
		return err
	}
	return m.getCopyStore().LinkTo(projectcopy.LocateStore(dir))
}

// WithProjectCopy runs call on the sandbox's copied project. It starts the sandbox, and holds its lock meanwhile.
func (o Operations) WithProjectCopy(ctx context.Context, call func(projectcopy.Copy) error) error {
	return o.withCopyMachine(ctx, func(_ *Machine, project projectcopy.Copy) error { return call(project) })
}

// SyncProjectCopy is projectcopy.Copy.Sync. It first adds the client's Include patterns to the sandbox's.
func (o Operations) SyncProjectCopy(ctx context.Context, writesMarkers bool) (result projectcopy.Result, err error) {
	err = o.withCopyMachine(ctx, func(machine *Machine, project projectcopy.Copy) (err error) {
		machine.Sandbox.Spec.Copy = o.client.options.addInclude(*machine.Sandbox.Spec.Copy)
		project.Source.Include = machine.Sandbox.Spec.Copy.Include
		if err := machine.Save(); err != nil {
			return err
		}
		result, err = project.Sync(ctx, writesMarkers)
		return err
	})
	return result, err
}

func (o Operations) withCopyMachine(ctx context.Context, call func(*Machine, projectcopy.Copy) error) error {
	id := o.client.Identity
	errNoCopy := wire.Errorf(wire.Invalid, "the sandbox of task %.80q has no copy of a project; --copy-cwd makes a sandbox that has", id.Task)
	if record, err := id.ReadExisting(); err == nil && record.Sandbox.Spec.Copy == nil {
		return errNoCopy
	}
	return o.client.WithSession(ctx, func(session *GuestSession) error {
		return o.withMachine(ctx, func(machine *Machine) error {
			if machine.Sandbox.Spec.Copy == nil {
				return errNoCopy
			}
			unlock, err := machine.lockSharedWorkspace(ctx)
			if err != nil {
				return err
			}
			defer unlock()
			if !session.isOpen() || machine.IsPaused { // a restore or a pause has had the lock since
				return wire.ErrNotSent
			}
			project, err := machine.openCopy(session.Conn)
			if err != nil {
				return err
			}
			return call(machine, project)
		})
	})
}

// HasProjectCopy reports whether the workspace is a copy of a project, which FindUnappliedWork checks.
func (i Inventory) HasProjectCopy() bool {
	return resolvedSandbox{Record: i.record}.getCopyStore().HasBaseline()
}

// FindUnappliedWork describes the work that only the sandbox's copied project has. A copy that cannot be checked is a reason too.
// A sandbox that is not running is started for the check, and stopped again. That does not count as a use.
func (i Inventory) FindUnappliedWork(ctx context.Context) (reasons []string) {
	if !i.HasProjectCopy() {
		return nil
	}
	if !i.record.Exists() || i.record.Sandbox.Spec.Copy == nil {
		return []string{"the kept copy of " + i.record.Identity.Mount + " cannot be checked until `berth create --copy-cwd` opens it again"}
	}
	ctx, cancel := context.WithTimeout(ctx, copyCheckTimeout)
	defer cancel()
	client := i.profile.NewClientOf(i.record.Identity)
	err := client.Operations().withMachine(ctx, func(machine *Machine) (err error) {
		reasons, err = machine.findUnappliedWork(ctx)
		return err
	})
	if err != nil {
		reasons = append(reasons, fmt.Sprintf("the copy of %s cannot be checked: %.300v", i.record.Identity.Mount, err))
	}
	return reasons
}

func (m *Machine) findUnappliedWork(ctx context.Context) (reasons []string, err error) {
	status, err := m.FindStatus(ctx)
	if err != nil {
		return nil, err
	}
	var session *GuestSession
	switch {
	case status.State == backend.Paused || m.IsPaused:
		return nil, errors.New("the sandbox is paused")
	case status.State == backend.Running:
		session, err = m.boot(ctx, nil)
	case m.Sandbox.Spec.InMemory && m.Phase == store.PhaseCreated: // its files ended with it
		return nil, nil
	default:
		session, err = m.ensureRunning(ctx, nil)
		if !m.Sandbox.Spec.InMemory {
			defer func() { err = errors.Join(err, m.driver.Stop(context.WithoutCancel(ctx), &m.Sandbox)) }()
		}
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = session.Conn.Close() }()
	project, err := m.openCopy(session.Conn)
	if err != nil {
		return nil, err
	}
	return project.FindUnappliedWork(ctx)
}

// hasProjectCopy reports whether the client's sandbox exists, and has a copy of a project.
func (c *components) hasProjectCopy() bool {
	record, err := c.Identity.ReadExisting()
	return err == nil && record.Sandbox.Spec.Copy != nil
}
