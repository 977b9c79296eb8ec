package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/livemount"
	"github.com/berth/berth/internal/workspace"
)

// isGuarded reports whether the sandbox mounts a project under spec, on a backend that isolates it.
func (s resolvedSandbox) isGuarded(spec backend.Spec) bool {
	_, isLiveMounter := s.driver.(backend.LiveMounter)
	return isLiveMounter && (spec.Project != "" || s.hasReadOnlyProject(spec))
}

// hasReadOnlyProject reports whether spec has the volume that a fork gets instead of its parent's mounted project.
func (s resolvedSandbox) hasReadOnlyProject(spec backend.Spec) bool {
	return slices.ContainsFunc(spec.Volumes, func(volume config.Volume) bool {
		return volume.Source == s.ReadOnlyProject && volume.Target == backend.Workspace && volume.ReadOnly
	})
}

// planGuards plans the mounts of spec's project. The plan is empty if the sandbox is not guarded.
func (m *Machine) planGuards(ctx context.Context, spec backend.Spec, isRunning bool) (workspace.Plan, error) {
	if !m.isGuarded(spec) {
		return workspace.Plan{}, nil
	}
	project := cmp.Or(spec.Project, m.ReadOnlyProject)
	return workspace.PlanMounts(ctx, workspace.Request{
		Project: project, IsReadOnly: spec.Project == "", StoreDir: workspace.GetStoreDir(&m.Sandbox), Volumes: spec.Volumes,
		IsTaskDirectory: fstree.IsWithin(project, m.settings.Root), IsRunning: isRunning, RepositoryViews: m.RepositoryViews,
	})
}

// adoptGuardPlan records what the sandbox's guards will be once it has booted, or once its lost ones are restored.
func (m *Machine) adoptGuardPlan(plan workspace.Plan) {
	m.guardPlan = &plan
	m.RepositoryViews = plan.RepositoryViews
	m.WatchedPaths = plan.Watched
	m.GuardStamp = ""
	if len(plan.Guards) > 0 {
		m.GuardStamp = workspace.HashWatched(plan.Watched)
	}
}

// prepareGuards plans and checks the guards of a sandbox that is about to be created.
func (m *Machine) prepareGuards(ctx context.Context) error {
	plan, err := m.planGuards(ctx, m.Sandbox.Spec, false)
	if err != nil {
		return err
	}
	m.Sandbox.Spec.Guards = plan.Guards
	m.adoptGuardPlan(plan)
	for _, notice := range plan.Notices {
		m.client.Notices.Add(notice)
	}
	return workspace.CheckGuards(m.Sandbox.Spec)
}

// areGuardsCurrent reports whether the project is as it was when its guards were planned.
func (s resolvedSandbox) areGuardsCurrent() bool {
	return !s.isGuarded(s.Sandbox.Spec) || workspace.HashWatched(s.WatchedPaths) == s.GuardStamp
}

// restoreGuards mounts the guards that a running sandbox lacks. It reports whether
// the sandbox must be recreated instead, as a stopped one with outdated guards must.
func (m *Machine) restoreGuards(ctx context.Context, status backend.Status) (mustRecreate bool, err error) {
	isRunning := status.State == backend.Running
	if status.State == backend.Absent || !m.isGuarded(m.Sandbox.Spec) || isRunning && m.areGuardsCurrent() {
		return false, nil
	}
	plan, err := m.planGuards(ctx, m.Sandbox.Spec, isRunning)
	if err != nil {
		return false, fmt.Errorf("cannot read the sandbox's project: %w", err)
	}
	if !isRunning {
		m.adoptGuardPlan(plan)
		return !slices.Equal(plan.Guards, m.Sandbox.Spec.Guards), nil
	}
	stamp := workspace.HashWatched(plan.Watched) // before the mounts are listed, so that no later change is missed
	mounts, err := m.listLostGuards(ctx, plan)
	if err != nil {
		return false, markTransient(err)
	}
	if len(mounts) > 0 && m.addMounts(ctx, mounts) != nil {
		return true, ctx.Err()
	}
	m.adoptGuardPlan(plan)
	m.GuardStamp = stamp
	return false, m.Save()
}

// listLostGuards returns the mounts of plan that the running sandbox does not have.
func (m *Machine) listLostGuards(ctx context.Context, plan workspace.Plan) (mounts []livemount.Mount, err error) {
	mountPoints := map[string][]string{}
	for _, guard := range plan.ListAllGuards() {
		topDir, _, _ := strings.Cut(guard.Target[1:], "/")
		if _, isListed := mountPoints[topDir]; !isListed {
			activity, err := queryActivity(ctx, m.resolvedSandbox, wire.ActivityRequest{MountsBelow: "/" + topDir})
			if err != nil {
				return nil, err
			}
			mountPoints[topDir] = activity.Mounts
		}
		if slices.Contains(mountPoints[topDir], guard.Target) || slices.Contains(plan.RepositoryViews, guard) {
			continue
		}
		mount := plan.ConvertToLiveMount(guard)
		if !workspace.HasOwnSettings(m.Sandbox.Spec.Guards) && mount.Source != mount.Target { // Berth 1.0 started it, with no store
			mount = livemount.Mount{Source: guard.Target, Target: guard.Target, ReadOnly: true}
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func (m *Machine) addMounts(ctx context.Context, mounts []livemount.Mount) error {
	mounter, isLiveMounter := m.driver.(backend.LiveMounter)
	if !isLiveMounter || len(mounts) == 0 {
		return nil
	}
	return mounter.AddMounts(ctx, &m.Sandbox, mounts)
}

// prepareProjectForBoot makes git usable in the mounted project, if there is one.
func (m *Machine) prepareProjectForBoot(ctx context.Context, request *wire.BootRequest) error {
	spec := m.Sandbox.Spec
	if !m.isGuarded(spec) || !workspace.HasOwnSettings(spec.Guards) {
		if !fstree.IsWithin(spec.Project, m.settings.Root) { // the host runs no git in a task's clone
			request.Env = append(request.Env, workspace.ReadGitIdentity(ctx, spec.Project)...)
		}
		return nil
	}
	request.Env = append(request.Env, "GIT_CONFIG_SYSTEM="+workspace.SystemConfigPath)
	request.ProjectLink = spec.GetProjectLink()
	if spec.HasProjectAtHostPath() {
		request.Cwd = spec.Project
	}
	if m.guardPlan == nil { // another process started the sandbox, and was killed
		plan, err := m.planGuards(ctx, spec, true)
		if err != nil {
			return err
		}
		m.adoptGuardPlan(plan)
	}
	var mounts []livemount.Mount
	isOnlyLinks := true
	for _, guard := range m.guardPlan.ListAllGuards() {
		isMounted := slices.Contains(spec.Guards, guard)
		isOnlyLinks = isOnlyLinks && isMounted
		if !isMounted || m.guardPlan.IsConfigGuard(guard) {
			mounts = append(mounts, m.guardPlan.ConvertToLiveMount(guard))
		}
	}
	err := m.addMounts(ctx, mounts)
	if err != nil && isOnlyLinks && ctx.Err() == nil {
		m.client.Notices.Add(fmt.Sprintf("the project's git config is read-only in the sandbox; --copy-cwd has no such limit: %.300v", err))
		return nil
	}
	return err
}

// repairProject makes what a call that began at startTime has left in a mounted project safe and usable on the host.
func (s *GuestSession) repairProject(ctx context.Context, startTime time.Time) {
	if s.Spec().Project == "" || !s.sandbox.isGuarded(s.Spec()) {
		return
	}
	workspace.RemoveForbiddenFiles(s.sandbox.WatchedPaths)
	isVisible := func(hostPath string) bool { // it is not if the image or a volume has the project's host path
		_, err := wire.StatFile.Call(ctx, s.Conn, wire.PathRef{Path: []byte(hostPath)})
		return err == nil
	}
	workspace.RelinkWorktrees(s.Spec().Project, s.sandbox.RepositoryViews, isVisible)
	workspace.RelinkVirtualenvs(s.Spec().Project, startTime, isVisible)
}

// removeGitSettings deletes the sandbox's own git config and hooks, which last as long as the guest's state.
func (m *Machine) removeGitSettings(depth backend.Depth) error {
	if depth < backend.GuestState {
		return nil
	}
	return fstree.Remove(workspace.GetStoreDir(&m.Sandbox))
}

// releaseProject cleans the project of a sandbox whose record has been deleted, or marked as removed.
// The removal has succeeded by then, and a placeholder that stays does no harm.
func (m *Machine) releaseProject() { _, _ = CleanProject(m.settings, m.Sandbox.Spec.Project) }

// CleanProject repairs the repositories of project, and deletes Berth's placeholders from those that no
// sandbox mounts. It reports whether one needed the repair.
func CleanProject(profile *config.Config, project string) (isRepaired bool, err error) {
	if project == "" {
		return false, nil
	}
	isRepaired, err = workspace.Repair(project)
	if err != nil {
		return isRepaired, err
	}
	records, _ := store.ListRecordsOfAllProfiles(profile) // those that can be read
	return isRepaired, workspace.RemovePlaceholders(project, func(gitDir string) bool {
		return slices.ContainsFunc(records, func(record *store.Record) bool {
			mounts := append([]config.Volume{{Source: record.Sandbox.Spec.Project}}, record.RepositoryViews...)
			return record.Exists() && record.Sandbox.Spec.Project != "" && slices.ContainsFunc(mounts, func(mount config.Volume) bool {
				return fstree.IsWithin(gitDir, mount.Source)
			})
		})
	})
}
