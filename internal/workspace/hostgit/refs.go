package hostgit

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// BranchPrefix starts the full name of every branch.
const BranchPrefix = "refs/heads/"

// OpenRepositoryOrBare is OpenRepository for a dir that may also be a bare repository.
func OpenRepositoryOrBare(ctx context.Context, dir string) (Repository, error) {
	repository, err := OpenRepository(ctx, dir)
	if err == nil {
		return repository, nil
	}
	output, _ := repository.Run(ctx, "rev-parse", "--show-object-format", "--absolute-git-dir") // err describes a failure
	objectFormat, gitDir, _ := strings.Cut(output, "\n")
	if !isSameDir(gitDir, dir) {
		return repository, err
	}
	return Repository{Dir: dir, GitDir: gitDir, CommonDir: gitDir, ObjectFormat: objectFormat}, nil
}

// OpenSubmodule opens the repository at name, a path in r's working tree. It reports false if there is none, or if a link leads to it.
func (r Repository) OpenSubmodule(ctx context.Context, name string) (Repository, bool) {
	topDir, _ := filepath.EvalSymlinks(r.Dir) // after an error, the comparison fails
	dir, err := filepath.EvalSymlinks(filepath.Join(r.Dir, name))
	if err != nil || !filepath.IsLocal(name) || dir != filepath.Join(topDir, name) {
		return Repository{}, false
	}
	submodule, err := OpenRepository(ctx, dir)
	return submodule, err == nil
}

// Refs is the state of a repository's branches, remote-tracking branches and tags.
type Refs struct {
	// IDs holds the object id of each ref that is not symbolic, by its full name.
	IDs  map[string]string
	Head Head
}

// ReadRefs returns the repository's refs.
func (r Repository) ReadRefs(ctx context.Context) (Refs, error) {
	refs := Refs{IDs: map[string]string{}}
	output, err := r.Run(ctx, "for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes", "refs/tags")
	if err != nil {
		return refs, err
	}
	for line := range strings.Lines(output) {
		if fields := strings.Split(strings.TrimSuffix(line[1:], "\n"), " "); len(fields) == 3 && fields[2] == "" {
			refs.IDs[fields[1]] = fields[0]
			if line[0] == '*' {
				refs.Head = Head{Ref: fields[1], Commit: fields[0]}
			}
		}
	}
	if refs.Head.Commit == "" {
		refs.Head, err = r.ReadHead(ctx)
	}
	return refs, err
}

// CreateBranch creates branch at commit. It fails if the branch exists.
func (r Repository) CreateBranch(ctx context.Context, branch, commit string) error {
	_, err := r.Run(ctx, "update-ref", "-m", "berth: create", BranchPrefix+branch, commit, "")
	return err
}

// MoveBranch creates branch at commit, or moves it there. It fails if a worktree has the branch checked out
// or is rebasing it, and unless allowsRewrite is set, if the move is no fast-forward.
func (r Repository) MoveBranch(ctx context.Context, branch, commit string, allowsRewrite bool) error {
	refspec := commit + ":" + BranchPrefix + branch
	if allowsRewrite {
		refspec = "+" + refspec
	}
	_, err := r.Run(ctx, "-c", "protocol.file.allow=always", "fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules",
		"--no-auto-gc", "--no-prune", ".", refspec)
	if err != nil {
		return fmt.Errorf("move the branch %s: %w", branch, err)
	}
	return nil
}
