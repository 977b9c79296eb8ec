package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/workspace/hostgit"
)

const readOnlySystemConfig = hostgit.SystemConfigInclude + "[safe]\n\tdirectory = " + backend.Workspace + "\n"

// hideGitSettings covers each config file and hooks directory of a read-only project, since those may hold credentials.
// It creates no placeholder, because the sandbox can plant nothing there.
func (p *planner) hideGitSettings(ctx context.Context) error {
	// A fork runs as the image's user, who owns neither the store nor the project.
	_, err := p.store.writeFile(systemConfigName, readOnlySystemConfig)
	if err := errors.Join(err, p.store.own.Chmod(".", 0o755), p.store.own.Chmod(systemConfigName, 0o644)); err != nil {
		return err
	}
	p.watchInode(filepath.Join(p.Project, ".git"))
	for _, topName := range findGitDirs(p.projectRoot) {
		p.isInNestedRepository = topName != ".git"
		err := walkGitDirs(p.projectRoot, topName, func(name string, isRepository bool) error {
			dir := gitDirectory{p.projectRoot, name}
			if !isRepository {
				p.watchContent(dir.getPath())
				return nil
			}
			return p.hideRepositorySettings(ctx, dir)
		})
		if err != nil && !p.isInNestedRepository {
			return err
		}
	}
	return nil
}

func (p *planner) hideRepositorySettings(ctx context.Context, repository gitDirectory) error {
	p.watchInode(repository.getPath("modules"))
	p.watchContent(repository.getPath("worktrees"))
	settings, _ := readSettings(ctx, repository) // an unreadable config is hidden by an empty one
	if err := p.hideFile(repository.getPath("config"), settings.Config); err != nil {
		return err
	}
	for _, dir := range append(repository.listWorktrees(), repository) {
		if err := p.hideFile(dir.getPath("config.worktree"), ""); err != nil {
			return err
		}
	}
	hooksPath := repository.getPath("hooks")
	if info, err := os.Lstat(hooksPath); err != nil || !info.IsDir() {
		p.watchInode(hooksPath)
		return nil //nolint:nilerr // it may be created later
	}
	source, err := p.store.ensureDir(formatStoreName(hooksPath))
	p.addGuard(hooksPath, source, true)
	return err
}

// hideFile mounts a file with content over the host's path, unless that has nothing to hide.
func (p *planner) hideFile(path, content string) error {
	if info, err := os.Lstat(path); err != nil || info.Size() == 0 {
		p.watchContent(path)
		return nil //nolint:nilerr // it may be created later
	}
	source, err := p.store.writeFile(formatStoreName(path), content)
	p.addGuard(path, source, true)
	return err
}
