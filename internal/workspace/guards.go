// Package workspace prepares a project on the host for a sandbox that mounts it, and cleans up afterwards.
//
// The sandbox shares each git directory with the host, and so its refs, objects and index. Mounts, the guards, put the
// sandbox's own files over those that the host would run: git's config and hooks, and an agent's settings.
//
// A git directory is shared whole, because git replaces HEAD, the index and packed-refs by rename. It replaces its config by
// rename too, which fails on a mount point, but it follows a symbolic link first. So the engine mounts a read-only config, and
// before the boot package livemount mounts a link to the sandbox's own file over that. A private commondir would need no link,
// but git would then treat the checkout as a linked worktree, which breaks `branch -m`, `rebase UPSTREAM BRANCH` and reftables.
//
// Each call hashes the inodes of the guarded paths. After a change, the missing guards are mounted again, so no process has to
// end.
package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/livemount"
)

// gitTimeout bounds the host's git in one plan. A repository's config can include a FIFO.
const gitTimeout = time.Minute

// Request says which project to plan the mounts of.
type Request struct {
	// Project is a directory with no symbolic link in its path.
	Project string
	// StoreDir is from GetStoreDir.
	StoreDir string
	// Volumes are the user's, which no mount may overlap.
	Volumes []config.Volume
	// IsTaskDirectory means that Project is one of a board's own directories. It holds none of the user's settings, and the
	// host runs no git in it.
	IsTaskDirectory bool
	// IsReadOnly means that the sandbox cannot write Project, so the plan only hides the user's git settings.
	IsReadOnly bool
	// IsRunning makes the plan guard RepositoryViews, which the sandbox has, instead of choosing views.
	IsRunning       bool
	RepositoryViews []config.Volume
}

// Plan is the mounts of a project, apart from the one at /workspace.
type Plan struct {
	// Guards has each mount after those that contain it.
	Guards []config.Volume
	// SymlinkGuards are further guards, each of which mounts a symbolic link on itself. An engine would follow the link.
	SymlinkGuards []config.Volume
	// RepositoryViews are the guards that show parts of the repository at their host paths.
	RepositoryViews []config.Volume
	// Watched are the paths whose HashWatched changes when the plan is outdated.
	Watched WatchedPaths
	Notices []string

	storeDir string
}

// WatchedPaths are host paths, which need not exist.
type WatchedPaths struct {
	// Content has those that count as changed when they are written, and Inodes those that count only when they are replaced.
	Content []string `json:"content,omitempty"`
	Inodes  []string `json:"inodes,omitempty"`
	// Forbidden has the files that no mount can guard, and that RemoveForbiddenFiles deletes.
	Forbidden []string `json:"forbidden,omitempty"`
}

type planner struct {
	Request
	plan        Plan
	projectRoot *os.Root
	store       settingsStore
	// attributes are added to the user's global ones.
	attributes string
	// isInNestedRepository is set while the planner guards a repository that the sandbox may have made, which must not fail the plan.
	isInNestedRepository bool
}

// PlanMounts returns the mounts that keep a sandbox from planting what the host would run. It updates the sandbox's
// own settings from the user's, and creates the placeholders that the mounts need, which RemovePlaceholders deletes.
func PlanMounts(ctx context.Context, request Request) (plan Plan, err error) {
	p := &planner{Request: request}
	if p.projectRoot, err = os.OpenRoot(request.Project); err != nil {
		return plan, err
	}
	defer func() { _ = p.projectRoot.Close() }()
	if p.store, err = openStore(request.StoreDir); err != nil {
		return plan, fmt.Errorf("create the sandbox's git settings: %w", err)
	}
	defer func() { _ = p.store.own.Close() }()
	gitCtx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	if !request.IsRunning && !request.IsTaskDirectory && !request.IsReadOnly {
		p.RepositoryViews = p.findRepositoryViews(gitCtx)
	}
	p.plan.storeDir = p.store.dir
	p.plan.RepositoryViews = p.RepositoryViews
	p.plan.Guards = slices.Concat([]config.Volume{{Source: p.store.own.Name(), Target: livemount.StoreDir}}, p.RepositoryViews)
	if err := p.guardProject(gitCtx); err != nil {
		return plan, fmt.Errorf("prepare the project in %s: %w", request.Project, err)
	}
	slices.SortStableFunc(p.plan.Guards[1:], func(a, b config.Volume) int {
		return strings.Count(a.Target, "/") - strings.Count(b.Target, "/")
	})
	return p.plan, ctx.Err()
}

func (p *planner) guardProject(ctx context.Context) error {
	if p.IsReadOnly {
		return p.hideGitSettings(ctx)
	}
	if err := p.guardAgentSettings(); err != nil {
		return err
	}
	if err := p.writeUserSettings(ctx); err != nil {
		return err
	}
	if err := p.guardGitFile(); err != nil {
		return err
	}
	for _, view := range p.RepositoryViews {
		var err error
		if view.ReadOnly {
			err = p.hideIgnoredPaths(ctx, view.Source)
		} else if view.Source != p.Project {
			err = p.guardExternalRepository(ctx, view.Source)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range findGitDirs(p.projectRoot) {
		p.isInNestedRepository = name != ".git"
		err := p.guardRepositoryTree(ctx, gitDirectory{p.projectRoot, name}, filepath.Join(p.Project, filepath.Dir(name)))
		if err != nil && !p.isInNestedRepository {
			return err
		}
	}
	return nil
}

// getWorkTree returns the top of the working tree that the project is part of.
func (p *planner) getWorkTree() string {
	if index := slices.IndexFunc(p.RepositoryViews, func(view config.Volume) bool { return view.ReadOnly }); index >= 0 {
		return p.RepositoryViews[index].Source
	}
	return p.Project
}

// addGuard mounts source over the host's path, in each view through which the sandbox could write that.
func (p *planner) addGuard(path, source string, isReadOnly bool) {
	info, err := os.Lstat(path)
	if err == nil && info.IsDir() {
		p.watchInode(path)
	} else {
		p.watchContent(path) // inodes are reused
	}
	if err == nil && info.Mode()&os.ModeSymlink != 0 {
		if p.isInNestedRepository {
			p.pinSymlink(path)
			return
		}
		source = path // which CheckGuards rejects
	}
	for _, target := range p.listWritableTargets(path) {
		p.addMount(config.Volume{Source: source, Target: target, ReadOnly: isReadOnly})
	}
}

// pinSymlink keeps the sandbox from replacing the symbolic link at the host's path.
func (p *planner) pinSymlink(path string) {
	p.watchContent(path)
	for _, target := range p.listWritableTargets(path) {
		p.plan.SymlinkGuards = append(p.plan.SymlinkGuards, config.Volume{Source: path, Target: target, ReadOnly: true})
	}
}

// listWritableTargets returns the paths in the sandbox at which it could write the host's path.
func (p *planner) listWritableTargets(path string) (targets []string) {
	for _, view := range append([]config.Volume{{Source: p.Project, Target: backend.Workspace}}, p.RepositoryViews...) {
		if !view.ReadOnly && fstree.IsWithin(path, view.Source) {
			targets = append(targets, view.Target+strings.TrimPrefix(path, view.Source))
		}
	}
	return targets
}

// addMount adds mount, unless it would overlap one of the user's volumes or has the target of an earlier one.
func (p *planner) addMount(mount config.Volume) {
	isInVolume := slices.ContainsFunc(p.Volumes, func(volume config.Volume) bool {
		return fstree.IsWithin(mount.Target, volume.Target) && !fstree.IsWithin(backend.Workspace, volume.Target)
	})
	if !isInVolume && !slices.ContainsFunc(p.plan.Guards, func(guard config.Volume) bool { return guard.Target == mount.Target }) {
		p.plan.Guards = append(p.plan.Guards, mount)
	}
}

func (p *planner) watchContent(path string) {
	p.plan.Watched.Content = append(p.plan.Watched.Content, path)
}

func (p *planner) watchInode(path string) {
	p.plan.Watched.Inodes = append(p.plan.Watched.Inodes, path)
}

func (p *planner) addNotice(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Notices, notice) {
		p.plan.Notices = append(p.plan.Notices, notice)
	}
}

// CheckGuards runs before an engine is given the mounts of spec. The engine would follow a
// symlink, which the sandbox may have made, to anywhere on the host.
func CheckGuards(spec backend.Spec) error {
	for _, guard := range spec.Guards {
		if path, err := filepath.EvalSymlinks(guard.Source); err == nil && path != guard.Source {
			return fmt.Errorf("will not mount %s, because %s is a symbolic link; replace it with what it points to", spec.Project, guard.Source)
		}
	}
	return nil
}

// RemoveForbiddenFiles deletes those of watched.Forbidden that a sandbox has created.
func RemoveForbiddenFiles(watched WatchedPaths) {
	for _, path := range watched.Forbidden {
		if _, err := os.Lstat(path); err == nil && resolveFrom("/", filepath.Dir(path)) == filepath.Dir(path) {
			_ = os.Remove(path) // the next plan reports a failure
		}
	}
}

// ListAllGuards returns Guards without the store's mount, and then SymlinkGuards.
func (p Plan) ListAllGuards() []config.Volume { return slices.Concat(p.Guards[1:], p.SymlinkGuards) }

// HashWatched returns a value that changes with any of the watched paths. A guard is mounted on
// a file, not on its name: when the host's git replaces .git/config, the kernel drops the mount.
func HashWatched(watched WatchedPaths) string {
	var state []byte
	for index, path := range slices.Concat(watched.Content, watched.Inodes, watched.Forbidden) {
		var status unix.Stat_t
		_ = unix.Lstat(path, &status) // a missing one has a hash too
		if index >= len(watched.Content) {
			status.Ctim = unix.Timespec{}
		}
		state = fmt.Appendln(state, status.Ino, status.Ctim.Nano())
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(state))
}
