package sandbox

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/subprocess"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
)

// ensureRunning brings an existing sandbox from any state to a booted guest.
func (m *Machine) ensureRunning(ctx context.Context, previous *GuestSession) (*GuestSession, error) {
	status, err := m.FindStatus(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case m.isAbandonedCreation(status):
		if err := m.RemoveInstance(ctx, backend.GuestState); err != nil {
			return nil, err
		}
		return m.client.createSandbox(ctx, m.Record)
	case status.State == backend.Paused:
		if _, err := m.driver.Start(ctx, &m.Sandbox, status); err != nil {
			return nil, markTransient(err)
		}
		status.State = backend.Running
		m.client.Notices.Add(noticeUnpaused)
		m.client.Auditor.RecordLifecycle("unpause")
	case status.State != backend.Running && m.Sandbox.Private: // one that has ended is never resumed
		if err := m.RemoveInstance(ctx, backend.GuestState); err != nil {
			return nil, err
		}
		status.State = backend.Absent
	}
	isRecreated, err := m.reconcileSettings(ctx, status)
	if err == nil && !isRecreated && status.State != backend.Running {
		err = m.startInstance(ctx, status)
	}
	if err != nil {
		return nil, err
	}
	return m.boot(ctx, previous)
}

// startInstance starts a sandbox that is Stopped or Absent, and reports what it has lost.
func (m *Machine) startInstance(ctx context.Context, status backend.Status) error {
	wasUsed := m.Phase != store.PhaseCreating && !m.IsUnstarted
	var notice string
	var losses backend.Losses
	var err error
	switch {
	case status.State != backend.Absent:
		notice, losses, err = m.startStopped(ctx, status)
	case m.Phase == store.PhaseParked:
		notice = noticeUnparked
		losses, err = m.createInstance(ctx)
	default:
		losses, err = m.createInstance(ctx)
		losses.Packages = true
	}
	if err != nil || !wasUsed {
		return err
	}
	if losses != (backend.Losses{}) {
		notice = m.describeLosses(losses, status)
	}
	m.client.Notices.Add(notice)
	m.client.Auditor.RecordLifecycle("start", string(status.State))
	return nil
}

// startStopped starts a Stopped sandbox. If its engine rejects that, it parks and creates it.
func (m *Machine) startStopped(ctx context.Context, status backend.Status) (notice string, losses backend.Losses, err error) {
	if err := workspace.CheckGuards(m.Sandbox.Spec); err != nil {
		return "", losses, err
	}
	losses, err = m.startWithProxy(ctx, func() (backend.Losses, error) { return m.driver.Start(ctx, &m.Sandbox, status) })
	_, isParker := m.driver.(backend.Parker)
	switch {
	case isParker && errors.As(err, new(*subprocess.ExitError)) && !errors.Is(err, backend.ErrUnavailable):
		if err = m.Park(ctx); err == nil {
			losses, err = m.createInstance(ctx)
		}
		return noticeStartFailed, losses, err
	case status.OutOfMemory:
		return noticeOutOfMemory, losses, err
	}
	return noticeRestarted, losses, err
}

// describeLosses returns the notice for a sandbox that lost packages or files while in status.
func (m *Machine) describeLosses(losses backend.Losses, status backend.Status) string {
	switch {
	case m.Sandbox.Private:
		return noticeExpired
	case m.Sandbox.Spec.InMemory || losses.Files:
		return noticeFilesLost
	case status.State == backend.Stopped:
		return noticePackagesLost
	}
	return noticeInstanceLost
}

// boot connects to a started guest, boots it if no one has, and stores PhaseCreated.
func (m *Machine) boot(ctx context.Context, previous *GuestSession) (*GuestSession, error) {
	if err := m.clearPause(); err != nil {
		return nil, err
	}
	m.client.connector.bootingCount.Add(1)
	defer m.client.connector.bootingCount.Add(-1)
	session, err := m.client.connector.connect(ctx, m.resolvedSandbox, previous)
	if err != nil {
		return nil, markTransient(newUnreachableError(err))
	}
	if err := m.completeBoot(ctx, session); err != nil {
		_ = session.Conn.Close()
		if errors.Is(err, wire.ErrClosed) {
			err = markTransient(err)
		}
		return nil, err
	}
	return session, nil
}

// bootAndDisconnect is boot for an operation that makes no call afterwards.
func (m *Machine) bootAndDisconnect(ctx context.Context) error {
	session, err := m.boot(ctx, nil)
	if err != nil {
		return err
	}
	return session.Conn.Close()
}

func (m *Machine) completeBoot(ctx context.Context, session *GuestSession) error {
	if session.guest.Booted && m.Phase == store.PhaseCreated {
		return m.ensureCopy(ctx, session.Conn, false)
	}
	needsBoot := !session.guest.Booted
	if needsBoot {
		if deadline := m.Expiry.GetRemovalTime(); !deadline.IsZero() {
			if err := m.setEngineDeadline(ctx, deadline); err != nil {
				return err
			}
		}
		if err := m.bootGuest(ctx, session.Conn); err != nil {
			return err
		}
		session.guest.Booted = true
	} else if err := m.adoptBootedGuest(ctx); err != nil {
		return err
	}
	if err := m.ensureCopy(ctx, session.Conn, needsBoot); err != nil {
		return err
	}
	if err := m.getTmpfsArchive().Remove(); err != nil {
		return err
	}
	m.Phase = store.PhaseCreated
	m.IsUnstarted = false
	m.WasReset = false
	return m.Save()
}

// adoptBootedGuest updates the record for a guest that another process booted before it was killed.
func (m *Machine) adoptBootedGuest(ctx context.Context) error {
	if err := m.checkRestoreIsApplied(ctx); err != nil {
		return err
	}
	if seeder, isSeeder := m.driver.(backend.Seeder); isSeeder {
		return seeder.MarkSeeded(ctx, &m.Sandbox)
	}
	return nil
}

func (m *Machine) bootGuest(ctx context.Context, conn *wire.Conn) error {
	importedDirs, err := m.getTmpfsArchive().Import(ctx, conn, m.Sandbox.Spec, m.client.Notices.Add)
	if err != nil {
		return err
	}
	request, err := m.driver.Prepare(ctx, &m.Sandbox, backend.StartedGuest{Conn: conn, FilledDirs: importedDirs})
	if err != nil {
		return err
	}
	if err := m.applyPendingRestore(ctx, conn); err != nil {
		return err
	}
	if err := m.prepareCopyForBoot(ctx, &request, importedDirs); err != nil {
		return err
	}
	if err := m.prepareProjectForBoot(ctx, &request); err != nil {
		return err
	}
	terminal := m.settings.Terminal
	if relativeCwd, isInHome := strings.CutPrefix(terminal.Cwd, "~"); isInHome {
		terminal.Cwd = path.Join(request.Home, relativeCwd)
	}
	request.Cwd = cmp.Or(terminal.Cwd, request.Cwd)
	request.Bashrc = terminal.AutoSourceBashrc
	request.InitFiles = terminal.ShellInitFiles
	if m.Sandbox.Spec.Copy == nil { // which is made after the boot, and may have files that a login reads
		request.ExpectedShell = getExpectedShell(ctx)
	}
	var warnings []string
	request.Inherited, warnings = m.takeInherited()
	m.client.options.reportWarnings(warnings...)
	if err := m.prepareSecretsForBoot(&request); err != nil {
		return err
	}
	if request.Proxy, err = m.ensureProxyForBoot(ctx); err != nil {
		return err
	}
	_, err = wire.Boot.Stream(ctx, conn, request, request.Inherited.GetBootData())
	return err
}
