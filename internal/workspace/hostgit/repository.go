package hostgit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Repository is one of the user's repositories. Its Dir is the top of the working tree.
type Repository struct {
	Git
	// GitDir differs from CommonDir in a linked worktree. Both are absolute.
	GitDir, CommonDir string
	// ObjectFormat is "sha1" or "sha256".
	ObjectFormat string
}

// Head is the state of a repository's HEAD.
type Head struct {
	// Ref is the full name of the current branch, and empty if HEAD is detached.
	Ref string `json:"ref,omitempty"`
	// Commit is empty on a branch with no commit.
	Commit string `json:"commit,omitempty"`
	// ProgressDigest identifies the state of a merge, rebase or the like that waits to be continued. ReadHead does not set it.
	ProgressDigest string `json:"progress_digest,omitempty"`
}

// Format returns the content of the HEAD file.
func (h Head) Format() string {
	if h.Ref == "" {
		return h.Commit + "\n"
	}
	return "ref: " + h.Ref + "\n"
}

// OpenRepository opens the repository whose working tree has its top at dir.
func OpenRepository(ctx context.Context, dir string) (Repository, error) {
	repository := Repository{Dir: dir}
	output, err := repository.Run(ctx, "rev-parse", "--show-object-format", "--absolute-git-dir", "--git-common-dir", "--show-toplevel")
	if err != nil {
		return repository, err
	}
	lines := strings.Split(output, "\n")
	if len(lines) != 4 || !isSameDir(lines[3], dir) {
		return repository, fmt.Errorf("%s is not the top of a git working tree", dir)
	}
	repository.ObjectFormat = lines[0]
	repository.GitDir = lines[1]
	repository.CommonDir = resolvePath(dir, lines[2])
	return repository, nil
}

func isSameDir(first, second string) bool {
	firstInfo, _ := os.Stat(first)
	secondInfo, _ := os.Stat(second)
	return os.SameFile(firstInfo, secondInfo)
}

func resolvePath(baseDir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(baseDir, path)
}

// ReadHead returns the current branch and commit.
func (r Repository) ReadHead(ctx context.Context) (head Head, err error) {
	if head.Ref, err = r.Run(ctx, "symbolic-ref", "--quiet", "HEAD"); err != nil && GetExitCode(err) != 1 {
		return head, err
	}
	head.Commit, err = r.ResolveCommit(ctx, "HEAD")
	return head, err
}

// ResolveCommit returns the id of the commit that revision names, or "" if the repository has none.
func (r Repository) ResolveCommit(ctx context.Context, revision string) (string, error) {
	id, err := r.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
	if GetExitCode(err) == 1 {
		return "", nil
	}
	return id, err
}

// IsAncestor reports whether descendant is, or descends from, ancestor. It is false if the repository lacks either commit.
func (r Repository) IsAncestor(ctx context.Context, ancestor, descendant string) bool {
	_, err := r.Run(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant)
	return err == nil
}

// ListObjectDirs returns the repository's object directory, and then those of its alternates.
func (r Repository) ListObjectDirs() []string {
	dirs := []string{filepath.Join(r.CommonDir, "objects")}
	for i := 0; i < len(dirs); i++ {
		alternates, _ := os.ReadFile(filepath.Join(dirs[i], "info", "alternates")) // most have none
		for line := range strings.Lines(string(alternates)) {
			line = strings.TrimSpace(line)
			if dir := resolvePath(dirs[i], line); line != "" && line[0] != '#' && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}
