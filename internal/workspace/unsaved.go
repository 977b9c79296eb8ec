package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxGitFileBytes bounds the size of HEAD, commondir and a .git file.
const maxGitFileBytes = 8192

// Directory is a host directory that a sandbox may have written.
type Directory struct {
	// Path is its location on the host, and MountPoint its location in the sandbox.
	Path, MountPoint string
	// Origin, if set, is the user's repository of which Path is a clone. Commits on its refs, and its LFS objects, are saved.
	Origin string
	// SkipHidden skips the entries of Path whose names start with a dot. In a home directory they hold the caches of tools.
	SkipHidden bool
}

// repository is a git repository in a Directory. Its paths are relative to Directory.Path.
type repository struct {
	// workTree is empty for a bare repository.
	workTree, gitDir string
	// commonDir differs from gitDir in a linked worktree.
	commonDir string
}

// FindUnsavedWork returns one reason for each kind of work that deleting the directory would lose, or nil if there is none.
//
// It checks every git repository in the directory, submodules and linked worktrees included, for uncommitted changes,
// untracked files, stashes, LFS objects, and commits that neither Origin nor a remote has. A repository that cannot be checked
// is a reason too, as is a directory that cannot be listed.
// Ignored files and files outside any repository are not reported.
//
// It writes nothing to the directory, and runs none of a repository's hooks, filters or configured programs.
func FindUnsavedWork(ctx context.Context, directory Directory) []string {
	repositories, unlistable, err := findRepositories(ctx, directory)
	if err != nil {
		return []string{fmt.Sprintf("%s: cannot be checked: %v", directory.MountPoint, err)}
	}
	reasons := describePaths("directories that cannot be checked, because you may not list them", unlistable)
	for _, repo := range repositories {
		found, err := inspectRepository(ctx, directory, repo)
		if err != nil {
			found = append(found, fmt.Sprintf("cannot be checked: %.300v", err))
		}
		location := repo.workTree
		if location == "" {
			location = repo.gitDir
		}
		for _, reason := range found {
			reasons = append(reasons, filepath.Join(directory.MountPoint, location)+": "+reason)
		}
	}
	return reasons
}

// OriginDirName is the bare repository in a git directory that stands in for the host's. It has no commits of its own.
const OriginDirName = "berth-origin"

// findRepositories follows no symbolic link. It leaves gitDir empty where a .git entry leads to no directory inside directory.Path.
// unlistable holds paths as the sandbox sees them.
func findRepositories(ctx context.Context, directory Directory) (repositories []repository, unlistable []string, err error) {
	var workTrees, bare []repository
	err = filepath.WalkDir(directory.Path, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if errors.Is(err, fs.ErrPermission) {
			unlistable = append(unlistable, directory.MountPoint+strings.TrimPrefix(path, directory.Path))
			return nil
		}
		if err != nil {
			return err
		}
		parent, err := filepath.Rel(directory.Path, filepath.Dir(path))
		if err != nil {
			return err
		}
		skipped := directory.SkipHidden && parent == "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case entry.Name() == OriginDirName && filepath.Base(parent) == ".git":
			skipped = true
		case entry.Name() == ".git" && !isEmptyEntry(path, entry):
			workTrees = append(workTrees, repository{workTree: parent, gitDir: resolveGitDir(directory, parent)})
		case entry.Name() == "objects" && isGitDir(filepath.Dir(path)):
			bare = append(bare, repository{gitDir: parent})
			skipped = true
		}
		if skipped && entry.IsDir() {
			return filepath.SkipDir
		}
		return ctx.Err()
	})
	bare = slices.DeleteFunc(bare, func(candidate repository) bool {
		return slices.ContainsFunc(workTrees, func(repo repository) bool { return repo.gitDir == candidate.gitDir })
	})
	return append(workTrees, bare...), unlistable, err
}

// isEmptyEntry recognises the empty .git that some tools create to stop git's search for a repository.
func isEmptyEntry(path string, entry fs.DirEntry) bool {
	if entry.IsDir() {
		children, err := os.ReadDir(path)
		return err == nil && len(children) == 0
	}
	info, err := entry.Info()
	return err == nil && info.Size() == 0
}

func isGitDir(path string) bool {
	_, headErr := os.Lstat(filepath.Join(path, "HEAD"))
	_, refsErr := os.Lstat(filepath.Join(path, "refs"))
	return headErr == nil && refsErr == nil
}

// resolveGitDir returns the directory that workTree/.git is or names, or "" if that is outside directory.Path.
func resolveGitDir(directory Directory, workTree string) string {
	dotGit := filepath.Join(workTree, ".git")
	content, err := readGitFile(directory, dotGit)
	if err != nil {
		return dotGit // a directory, or else reading its HEAD fails too
	}
	return resolvePath(directory, workTree, strings.TrimPrefix(content, "gitdir: "))
}

// resolvePath makes a path that git stored in base relative to directory.Path. It returns "" if the path is outside.
func resolvePath(directory Directory, base, stored string) string {
	candidates := []string{filepath.Join(base, stored)}
	if filepath.IsAbs(stored) {
		inSandbox, _ := filepath.Rel(directory.MountPoint, stored)
		onHost, _ := filepath.Rel(directory.Path, stored)
		candidates = []string{onHost, inSandbox}
	}
	if index := slices.IndexFunc(candidates, filepath.IsLocal); index >= 0 {
		return candidates[index]
	}
	return ""
}

// openFile opens a regular file that is inside d.Path.
func (d Directory) openFile(name string) (*os.File, error) {
	root, err := os.OpenRoot(d.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return openRegularFile(root, name)
}

func readGitFile(directory Directory, name string) (string, error) {
	file, err := directory.openFile(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxGitFileBytes))
	return strings.TrimSpace(string(content)), err
}
