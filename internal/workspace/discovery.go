package workspace

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// The search for nested repositories ends at either limit. The ignored paths around a subdirectory each need a mount.
const (
	maxSearchedDirs = 20_000
	maxRepositories = 100
	maxHiddenPaths  = 500
)

// gitDirectory is a git directory at name in root.
type gitDirectory struct {
	root *os.Root
	name string
}

// getPath returns the host path of the directory, or of a file in it.
func (d gitDirectory) getPath(names ...string) string {
	return filepath.Join(d.root.Name(), d.name, filepath.Join(names...))
}

// usesReftable goes by the host's config, which the sandbox cannot write.
func (d gitDirectory) usesReftable() bool {
	for line := range strings.Lines(strings.ToLower(string(readRegularFile(d.root, d.name+"/config")))) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "refstorage" {
			return strings.Contains(value, "reftable")
		}
	}
	return false
}

// listWorktrees returns the git directories of the repository's linked worktrees.
func (d gitDirectory) listWorktrees() (worktrees []gitDirectory) {
	dir := path.Join(d.name, "worktrees")
	if info, err := d.root.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := fs.ReadDir(d.root.FS(), dir) // git cannot read them either
	for _, entry := range entries {
		if entry.IsDir() {
			worktrees = append(worktrees, gitDirectory{d.root, dir + "/" + entry.Name()})
		}
	}
	return worktrees
}

// findGitDirs returns the names of the .git directories in project, shallowest first.
func findGitDirs(project *os.Root) (names []string) {
	queue := []string{"."}
	for index := 0; index < min(len(queue), maxSearchedDirs) && len(names) < maxRepositories; index++ {
		// Only names are read, and os.Root would resolve each directory's path one component at a time.
		entries, _ := os.ReadDir(filepath.Join(project.Name(), queue[index])) // the sandbox cannot read it either
		for _, entry := range entries {
			switch name := entry.Name(); {
			case !entry.IsDir() || name == "node_modules" || !utf8.ValidString(name):
			case name == ".git":
				names = append(names, path.Join(queue[index], name))
			default:
				queue = append(queue, path.Join(queue[index], name))
			}
		}
	}
	return names
}

// readPointer returns the resolved path that the file name in dir holds after prefix, or "" if it leads nowhere.
func readPointer(dir, name, prefix string) string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return ""
	}
	defer func() { _ = root.Close() }()
	target, hasPrefix := strings.CutPrefix(strings.TrimSpace(string(readRegularFile(root, name))), prefix)
	if !hasPrefix || target == "" {
		return ""
	}
	return resolveFrom(dir, target)
}

// resolveFrom resolves target, which may be relative to dir, and returns "" if it does not exist.
func resolveFrom(dir, target string) string {
	if !filepath.IsAbs(target) {
		target = dir + "/" + target
	}
	resolved, _ := filepath.EvalSymlinks(target)
	return resolved
}

// findExternalCommonDir returns the git directory outside project that has its objects and refs, or "".
// A sandbox may have written the .git file, so the directory that it names must point back at the working tree.
func findExternalCommonDir(project string) string {
	workTree := FindRepository(project)
	info, err := os.Lstat(filepath.Join(workTree, ".git"))
	switch {
	case workTree == "" || err != nil || info.IsDir() && workTree == project:
		return ""
	case info.IsDir():
		return filepath.Join(workTree, ".git")
	}
	gitDir := readPointer(workTree, ".git", "gitdir: ")
	if gitDir == "" || fstree.IsWithin(gitDir, project) {
		return ""
	}
	if commonDir := readPointer(gitDir, "commondir", ""); commonDir == filepath.Dir(filepath.Dir(gitDir)) {
		if readPointer(gitDir, "gitdir", "") != filepath.Join(workTree, ".git") {
			return ""
		}
		return commonDir
	}
	submoduleTree, err := hostgit.Git{Dir: "/"}.Run(context.Background(), "config", "--file", gitDir+"/config", "core.worktree")
	if err != nil || resolveFrom(gitDir, submoduleTree) != workTree {
		return ""
	}
	return gitDir
}

// findRepositoryViews returns the mounts that git needs besides the project, each at its host path: the git directory
// of a linked worktree or a submodule, and for a subdirectory also the project and the read-only rest of the working tree.
func (p *planner) findRepositoryViews(ctx context.Context) []config.Volume {
	commonDir := findExternalCommonDir(p.Project)
	workTree := FindRepository(p.Project)
	isUnsafe := func(dir string) bool {
		return containsHome(dir) || fstree.IsWithin(dir, backend.Workspace) || slices.ContainsFunc(p.Volumes, func(v config.Volume) bool {
			return fstree.IsWithin(dir, v.Target) || fstree.IsWithin(v.Target, dir)
		})
	}
	if commonDir == "" || isUnsafe(commonDir) || workTree != p.Project && isUnsafe(workTree) {
		return nil
	}
	views := []config.Volume{{Source: commonDir, Target: commonDir}}
	if workTree == p.Project {
		return views
	}
	ignoredPaths, err := p.listIgnoredPaths(ctx, workTree)
	switch {
	case err != nil || slices.ContainsFunc(ignoredPaths, func(path string) bool { return fstree.IsWithin(p.Project, path) }):
		return nil
	case len(ignoredPaths) > maxHiddenPaths:
		p.addNotice("git does not work in the sandbox: the repository in %s has over %d ignored paths to hide; mount its top directory",
			workTree, maxHiddenPaths)
		return nil
	}
	p.addNotice("git works at %s, where shells start; the rest of the repository in %s is read-only", p.Project, workTree)
	views = append(views, config.Volume{Source: workTree, Target: workTree, ReadOnly: true})
	return append(views, config.Volume{Source: p.Project, Target: p.Project})
}

// listIgnoredPaths returns what git ignores in workTree, other than inside the project.
func (p *planner) listIgnoredPaths(ctx context.Context, workTree string) (paths []string, err error) {
	output, err := hostgit.Git{Dir: workTree}.Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for _, name := range hostgit.SplitNUL(output) {
		if path := filepath.Join(workTree, name); !strings.HasPrefix(path, p.Project+"/") {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// hideIgnoredPaths covers what git ignores around a subdirectory, such as a .env file. A path that was
// hidden once stays hidden, because the sandbox can change what git ignores.
func (p *planner) hideIgnoredPaths(ctx context.Context, workTree string) error {
	paths, _ := p.listIgnoredPaths(ctx, workTree) // the stored ones still apply
	paths = append(paths, hostgit.SplitNUL(p.store.readBase("hidden"))...)
	slices.Sort(paths)
	paths = slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		return resolveFrom("/", path) != path || !fstree.IsWithin(path, workTree) || fstree.IsWithin(p.Project, path)
	})
	if err := p.store.writeBase("hidden", strings.Join(paths, "\x00")); err != nil {
		return err
	}
	emptyDir, err := p.store.ensureDir("empty-directory")
	if err != nil {
		return err
	}
	emptyFile, err := p.store.writeFile("empty-file", "")
	for _, path := range paths {
		if slices.ContainsFunc(paths, func(outer string) bool { return strings.HasPrefix(path, outer+"/") }) {
			continue
		}
		source := emptyFile
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			source = emptyDir
		}
		p.addMount(config.Volume{Source: source, Target: path, ReadOnly: true})
		p.watchInode(path)
	}
	return err
}
