package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/livemount"
)

// sandboxWorktreeSuffix ends the gitdir file of a worktree that a sandbox made. Git trims it, and writes one newline itself.
const sandboxWorktreeSuffix = "\n\n"

// guardWorktrees guards the linked worktrees that the host made. Those that a sandbox made are its own to change and remove.
func (p *planner) guardWorktrees(ctx context.Context, repository gitDirectory) error {
	p.watchContent(repository.getPath("worktrees"))
	for _, dir := range repository.listWorktrees() {
		gitFile := readPointer(dir.getPath(), "gitdir", "")
		if gitFile == "" || strings.HasSuffix(string(readRegularFile(dir.root, dir.name+"/gitdir")), sandboxWorktreeSuffix) {
			continue
		}
		for _, path := range []string{repository.getPath("worktrees"), dir.getPath()} {
			p.addGuard(path, path, false)
		}
		if _, err := dir.root.Lstat(dir.name + "/commondir"); err == nil {
			p.addGuard(dir.getPath("commondir"), dir.getPath("commondir"), true)
		}
		if err := errors.Join(p.guardWorktreeConfig(ctx, dir), p.guardBackPointer(dir, gitFile)); err != nil {
			return err
		}
	}
	return nil
}

// guardBackPointer makes the gitdir file of a worktree name a path that exists in the sandbox, whose git would otherwise prune it.
func (p *planner) guardBackPointer(dir gitDirectory, gitFile string) error {
	name := formatStoreName(dir.getPath())
	sandboxPath := livemount.StoreDir + "/" + name + "/.git"
	if relativePath, isInProject := strings.CutPrefix(gitFile, p.Project+"/"); isInProject {
		sandboxPath = backend.Workspace + "/" + relativePath
	} else {
		if _, err := p.store.ensureDir(name); err != nil {
			return err
		}
		if _, err := p.store.writeFile(name+"/.git", ""); err != nil {
			return err
		}
	}
	source, err := p.store.writeFile(name+".gitdir", sandboxPath+"\n")
	p.addGuard(dir.getPath("gitdir"), source, true)
	return err
}

// RelinkWorktrees makes the worktrees that a sandbox has added in project usable on the host too. Git links a worktree
// and its git directory by absolute paths, which start with /workspace. views are the plan's RepositoryViews.
// isVisible reports whether a host path exists in the sandbox.
func RelinkWorktrees(project string, views []config.Volume, isVisible func(hostPath string) bool) {
	commonDir := filepath.Join(project, ".git")
	if len(views) > 0 {
		commonDir = views[0].Source
	}
	if _, err := os.Lstat(commonDir + "/worktrees"); err != nil || fstree.IsWithin(project, backend.Workspace) {
		return
	}
	projectRoot, err := os.OpenRoot(project)
	if err != nil {
		return
	}
	defer func() { _ = projectRoot.Close() }()
	repository := gitDirectory{projectRoot, ".git"}
	if len(views) > 0 {
		root, err := os.OpenRoot(commonDir)
		if err != nil {
			return
		}
		defer func() { _ = root.Close() }()
		repository = gitDirectory{root, "."}
	}
	for _, dir := range repository.listWorktrees() {
		_ = relinkWorktree(projectRoot, dir, isVisible) // it still works in the sandbox, and the next call tries again
	}
}

func relinkWorktree(project *os.Root, dir gitDirectory, isVisible func(hostPath string) bool) error {
	backPointer := strings.TrimSpace(string(readRegularFile(dir.root, dir.name+"/gitdir")))
	gitFile, isSandboxPath := strings.CutPrefix(backPointer, backend.Workspace+"/")
	if _, err := dir.root.Lstat(dir.name + "/index.lock"); err == nil || !isSandboxPath || filepath.Base(gitFile) != ".git" {
		return nil
	}
	if info, err := project.Lstat(gitFile); err != nil || !info.Mode().IsRegular() {
		return err
	}
	if dir.root == project && hasContent(project, gitFile, "gitdir: "+backend.Workspace+"/"+dir.name+"\n") {
		relativePath, err := filepath.Rel(filepath.Dir(gitFile), dir.name)
		if err == nil {
			err = writeAtomically(project, gitFile, "gitdir: "+relativePath+"\n", 0o644)
		}
		if err != nil {
			return err
		}
	}
	hostPath := filepath.Join(project.Name(), gitFile)
	if !isVisible(hostPath) {
		return nil
	}
	return writeAtomically(dir.root, dir.name+"/gitdir", hostPath+sandboxWorktreeSuffix, 0o644)
}
