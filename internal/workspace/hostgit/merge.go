package hostgit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// exitUsage is git's exit code for an option that it does not know.
const exitUsage = 129

// ErrWorkTreeRefused means that a working tree cannot follow its branch, as when that would overwrite an uncommitted change.
var ErrWorkTreeRefused = errors.New("the working tree cannot be updated")

// MergeRequest describes a merge of the commit Theirs into the commit Ours, which may be empty.
type MergeRequest struct {
	Ours, Theirs, Message string
	// FollowsSigning signs a merge commit if commit.gpgsign is set.
	FollowsSigning bool
}

// MergeCommits returns a commit that contains both of the request's: one of them if possible, and otherwise a new merge commit.
// With conflicts, it returns their paths instead. It changes no ref, index or working tree.
func (r Repository) MergeCommits(ctx context.Context, request MergeRequest) (commit string, conflictPaths []string, err error) {
	switch {
	case request.Ours == "" || r.IsAncestor(ctx, request.Ours, request.Theirs):
		return request.Theirs, nil, nil
	case r.IsAncestor(ctx, request.Theirs, request.Ours):
		return request.Ours, nil, nil
	}
	output, err := r.Run(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories",
		request.Ours, request.Theirs)
	fields := SplitNUL(output)
	switch exitCode := GetExitCode(err); {
	case exitCode == 1 && len(fields) > 1:
		return "", fields[1:], nil
	case exitCode == 1 && len(fields) == 1: // some conflicts between renamed directories have no path
		return "", []string{"."}, nil
	case exitCode == exitUsage:
		return "", nil, errors.New("a merge that is no fast-forward needs git 2.38 or later on this machine")
	case err != nil:
		return "", nil, err
	}
	args := []string{"commit-tree", "-p", request.Ours, "-p", request.Theirs}
	if signs, _ := r.Run(ctx, "config", "--type=bool", "commit.gpgsign"); signs == "true" && request.FollowsSigning { // it may be unset
		args = append(args, "--gpg-sign")
	}
	commit, err = r.WithFallbackIdentity(ctx).RunWithInput(ctx, request.Message+"\n", append(args, fields[0])...)
	return commit, nil, err
}

// WithFallbackIdentity returns g with Berth as the author and committer, if the user has set no identity.
func (g Git) WithFallbackIdentity(ctx context.Context) Git {
	if _, err := g.Run(ctx, "var", "GIT_COMMITTER_IDENT"); err == nil {
		return g
	}
	return g.WithEnv("GIT_AUTHOR_NAME=Berth", "GIT_AUTHOR_EMAIL=berth@localhost",
		"GIT_COMMITTER_NAME=Berth", "GIT_COMMITTER_EMAIL=berth@localhost")
}

// FastForward moves branch to commit, together with the working tree that has it checked out, if there is one.
// It keeps uncommitted changes, and untracked and ignored files. If one is in the way, it changes nothing and returns ErrWorkTreeRefused.
func (r Repository) FastForward(ctx context.Context, branch, commit string) error {
	dir, err := r.FindWorkTree(ctx, branch)
	switch {
	case err != nil:
		return err
	case dir == "":
		return r.MoveBranch(ctx, branch, commit, false)
	}
	return fastForwardWorkTree(ctx, dir, branch, commit)
}

// FindWorkTree returns the working tree that has branch checked out, or "".
func (r Repository) FindWorkTree(ctx context.Context, branch string) (string, error) {
	listing, err := r.Run(ctx, "worktree", "list", "--porcelain")
	for record := range strings.SplitSeq(listing, "\n\n") {
		if lines := strings.Split(record, "\n"); slices.Contains(lines, "branch "+BranchPrefix+branch) {
			return strings.TrimPrefix(lines[0], "worktree "), err
		}
	}
	return "", err
}

func fastForwardWorkTree(ctx context.Context, dir, branch, commit string) error {
	workTree := Repository{Dir: dir}
	head, err := workTree.ReadHead(ctx)
	if err != nil {
		return err
	}
	if head.Ref != BranchPrefix+branch {
		return fmt.Errorf("%w: %s has switched to another branch meanwhile", ErrWorkTreeRefused, dir)
	}
	if head.Commit == "" { // on a branch with no commit, git overwrites ignored files in spite of --no-overwrite-ignore
		names, err := workTree.Run(ctx, "ls-tree", "-z", "--name-only", commit)
		if err != nil {
			return err
		}
		for _, name := range SplitNUL(names) {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return fmt.Errorf("%w: %s exists already in %s", ErrWorkTreeRefused, name, dir)
			}
		}
	}
	// A cancellation would kill git between two files.
	_, err = workTree.Run(context.WithoutCancel(ctx), "-c", "branch."+branch+".mergeOptions=", "-c", "submodule.recurse=false",
		"-c", "maintenance.auto=false", "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
	if err != nil {
		return fmt.Errorf("%w: %s", ErrWorkTreeRefused, strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}
