package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire/livemount"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// userFilesConfig names the sandbox's copies of the user's global ignore list and attributes.
const userFilesConfig = "[core]\n\texcludesFile = " + livemount.StoreDir + "/ignore\n" +
	"\tattributesFile = " + livemount.StoreDir + "/attributes\n"

// writeUserSettings writes the settings that apply to every repository in the sandbox, also to those that it creates.
func (p *planner) writeUserSettings(ctx context.Context) error {
	user := hostgit.ReadUserConfig(ctx)
	for name, content := range map[string]string{
		"ignore": user.Exclude, "attributes": user.Attributes + p.attributes,
		systemConfigName: hostgit.SystemConfigInclude + user.Config + userFilesConfig,
	} {
		if _, err := p.store.writeFile(name, content); err != nil {
			return err
		}
	}
	return nil
}

// guardGitFile guards the .git of a linked worktree or a submodule, which points to its git directory.
func (p *planner) guardGitFile() (err error) {
	path := filepath.Join(p.Project, ".git")
	if info, statErr := os.Lstat(path); statErr != nil || info.IsDir() {
		p.watchInode(path)
		return nil //nolint:nilerr // it may be created later
	}
	source := path
	if gitDir := readPointer(p.Project, ".git", "gitdir: "); gitDir != "" && len(p.RepositoryViews) > 0 {
		source, err = p.store.writeFile("gitfile", "gitdir: "+gitDir+"\n") // a relative path would start from /workspace
	}
	p.addGuard(path, source, true)
	return err
}

func (p *planner) guardExternalRepository(ctx context.Context, commonDir string) error {
	root, err := os.OpenRoot(commonDir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	repository := gitDirectory{root, "."}
	if err := p.guardRepositoryTree(ctx, repository, p.getWorkTree()); err != nil || p.getWorkTree() == p.Project {
		return err
	}
	return p.installSwitchHook(repository)
}

// guardRepositoryTree guards the git directory top and those of its submodules. Each is a mount point, so that it cannot be moved aside.
func (p *planner) guardRepositoryTree(ctx context.Context, top gitDirectory, workTree string) error {
	return walkGitDirs(top.root, top.name, func(name string, isRepository bool) error {
		dir := gitDirectory{top.root, name}
		p.addGuard(dir.getPath(), dir.getPath(), false)
		switch {
		case !isRepository:
			p.watchContent(dir.getPath())
			return nil
		case name != top.name:
			return p.guardRepository(ctx, dir, "")
		}
		return p.guardRepository(ctx, dir, workTree)
	})
}

// guardRepository guards one git directory. workTree is "" for a submodule, whose config names it.
func (p *planner) guardRepository(ctx context.Context, dir gitDirectory, workTree string) error {
	p.watchInode(dir.getPath("modules"))
	if err := errors.Join(p.guardCommondir(dir), p.guardHooks(dir), p.guardWorktreeConfig(ctx, dir), p.guardWorktrees(ctx, dir)); err != nil {
		return err
	}
	if p.IsTaskDirectory {
		return p.guardConfig(ctx, dir.getPath("config"), string(readRegularFile(dir.root, dir.name+"/config")))
	}
	settings, err := readSettings(ctx, dir)
	if err != nil {
		p.addGuard(dir.getPath("config"), dir.getPath("config"), true)
		p.addNotice("%s is read-only in the sandbox, because it cannot be read: %.300v", dir.getPath("config"), err)
		return nil
	}
	settings.Config += userFilesConfig
	if workTree == p.getWorkTree() {
		settings.Config += protectedFileFilter
		if workTree != p.Project {
			settings.Config += overrideInclude
		}
		for _, notice := range settings.Notices {
			p.addNotice("%s", notice)
		}
	}
	if err := p.guardConfig(ctx, dir.getPath("config"), settings.Config); err != nil {
		return err
	}
	if workTree == "" && settings.WorkTree != "" {
		workTree = resolveFrom(dir.getPath(), settings.WorkTree)
	}
	return p.guardHooksPath(dir, workTree, settings.HooksPath)
}

// guardCommondir guards the file by which git would take its config and hooks from another directory. With a
// reftable, git cannot commit while that file exists, whatever it holds. So it gets no placeholder there, and is deleted if it appears.
func (p *planner) guardCommondir(dir gitDirectory) error {
	path := dir.getPath("commondir")
	if dir.usesReftable() {
		p.plan.Watched.Forbidden = append(p.plan.Watched.Forbidden, path)
		return dir.root.RemoveAll(dir.name + "/commondir")
	}
	_, _ = repairCommondir(dir.root, dir.name) // git works without the repair, and doctor reports the error
	exists, err := createPlaceholder(dir.root, dir.name+"/commondir", commondirPlaceholder)
	if exists {
		p.addGuard(path, path, true)
	}
	return err
}

// readSettings does not run git on a config that would block it, such as a FIFO.
func readSettings(ctx context.Context, dir gitDirectory) (hostgit.MountedConfig, error) {
	if info, err := dir.root.Lstat(dir.name + "/config"); err != nil || !info.Mode().IsRegular() {
		return hostgit.MountedConfig{}, errors.New("it is not a regular file")
	}
	return hostgit.ReadMountedConfig(ctx, dir.getPath())
}

// guardConfig gives the sandbox a config file of its own at path. It starts as content, and later changes of content are merged into it.
func (p *planner) guardConfig(ctx context.Context, path, content string) error {
	name := formatStoreName(path)
	base := p.store.readBase(name)
	current := readRegularFile(p.store.own, name)
	updated := string(current)
	switch {
	case current == nil || string(current) == base:
		updated = content
	case base != content:
		merged, err := hostgit.MergeConfig(ctx, updated, base, content)
		if err != nil {
			p.addNotice("the sandbox does not get the changes of %s: %.300v", path, err)
			break
		}
		updated = merged
	}
	if current == nil || updated != string(current) {
		if _, err := p.store.writeFile(name, updated); err != nil {
			return err
		}
	}
	p.addGuard(path, p.store.getBasePath(name), true)
	return errors.Join(p.store.writeBase(name, content), p.store.ensureLink(name))
}

// guardWorktreeConfig starts the sandbox's config.worktree empty, because its config has the values of the user's.
func (p *planner) guardWorktreeConfig(ctx context.Context, dir gitDirectory) error {
	exists, err := createPlaceholder(dir.root, dir.name+"/config.worktree", "")
	if !exists {
		return err
	}
	return p.guardConfig(ctx, dir.getPath("config.worktree"), "")
}

func (p *planner) guardHooks(dir gitDirectory) error {
	exists, err := createHooksPlaceholder(dir.root, dir.name)
	if !exists {
		return err
	}
	path := dir.getPath("hooks")
	if target, err := dir.root.Readlink(dir.name + "/hooks"); err == nil {
		p.pinSymlink(path)
		return p.guardHooksPath(dir, dir.getPath(), target)
	}
	source, err := p.store.ensureDir(formatStoreName(path))
	p.addGuard(path, source, false)
	return err
}

// guardHooksPath guards the directory of core.hooksPath if it is in the project. Git may ignore it, as it does husky's.
func (p *planner) guardHooksPath(repository gitDirectory, workTree, hooksPath string) error {
	if hooksPath == "" || workTree == "" {
		return nil
	}
	if rest, isInHome := strings.CutPrefix(hooksPath, "~/"); isInHome {
		hooksPath = filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(hooksPath) {
		hooksPath = filepath.Join(workTree, hooksPath)
	}
	path, err := config.RealPath(hooksPath)
	name, isInProject := strings.CutPrefix(path, p.Project+"/")
	isGuarded := slices.Contains(p.plan.Watched.Inodes, path) && resolveFrom("/", path) != ""
	if err != nil || !isInProject || isGuarded || path == workTree {
		return nil //nolint:nilerr // git finds no hook there either
	}
	if info, err := p.projectRoot.Lstat(name); err == nil && !info.IsDir() {
		return nil
	}
	if err := createDirPlaceholders(p.projectRoot, name, repository); isUnwritable(err) {
		return nil
	} else if err != nil {
		return err
	}
	for parent := filepath.Dir(path); parent != p.Project; parent = filepath.Dir(parent) {
		p.addGuard(parent, parent, false) // so that it cannot be moved aside
	}
	return p.guardWithCopy(name)
}
