package projectcopy

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/workspace/hostgit"
)

// FindUnappliedWork returns one reason for each kind of work that only the copy has, or nil if there is none.
func (c Copy) FindUnappliedWork(ctx context.Context) (reasons []string, err error) {
	c.Notify = nil
	operation, err := c.beginOperation()
	if err != nil {
		return nil, err
	}
	defer operation.close()
	changes, err := operation.listGuestChanges(ctx, nil)
	if err != nil {
		return nil, err
	}
	digest, err := digestChanges(changes)
	if err != nil {
		return nil, err
	}
	if len(changes) > 0 && (digest != operation.baseline.BranchDigest || !c.isReachableOnHost(ctx, operation.baseline.BranchCommit)) {
		reasons = append(reasons, "changes that `berth apply` has not brought to the host: "+formatPaths(listChangedPaths(changes)))
	}
	if len(operation.unreadablePaths) > 0 {
		reasons = append(reasons, "files that `berth apply` cannot read: "+formatPaths(listTopPaths(operation.unreadablePaths)))
	}
	if len(operation.omittedWorktrees) > 0 {
		reasons = append(reasons, "git worktrees that the sandbox made: "+formatPaths(operation.omittedWorktrees))
	}
	for _, prefix := range slices.Sorted(maps.Keys(operation.baseline.Heads)) {
		refs, err := operation.listUnsavedRefs(ctx, prefix)
		if err != nil {
			return reasons, err
		}
		if len(refs) > 0 {
			reasons = append(reasons, fmt.Sprintf("commits that only the sandbox's %s.git has: %s", prefix, formatPaths(refs)))
		}
	}
	return reasons, nil
}

// listUnsavedRefs lists the copy's branches, and its stash, whose commits are not on the host, on a remote, or in the copy's HEAD.
// The content of HEAD is in the working tree, which is compared by itself.
func (o *operation) listUnsavedRefs(ctx context.Context, prefix string) (refs []string, err error) {
	copied, err := o.readGuestRepository(ctx, prefix)
	if copied == nil {
		return nil, err
	}
	var revisions strings.Builder
	for name, id := range copied.refs {
		if id == copied.head.Commit || strings.HasPrefix(name, "refs/remotes/") {
			revisions.WriteString("^" + id + "\n")
		} else if strings.HasPrefix(name, "refs/heads/") || name == "refs/stash" {
			revisions.WriteString(id + "\n")
			refs = append(refs, name)
		}
	}
	if len(refs) == 0 {
		return nil, nil
	}
	repository, err := hostgit.OpenRepository(ctx, filepath.Join(o.Source.Dir, prefix))
	if err != nil {
		return nil, err
	}
	mirror, err := o.createMirror(ctx, repository, copied)
	if err != nil {
		return nil, err
	}
	output, err := mirror.RunWithInput(ctx, revisions.String(), "rev-list", "--stdin")
	if err != nil {
		return nil, err
	}
	unmergedCommits := strings.Fields(output)
	slices.Sort(refs)
	return slices.DeleteFunc(refs, func(name string) bool {
		if !slices.Contains(unmergedCommits, copied.refs[name]) {
			return true
		}
		onHost, _ := repository.ResolveCommit(ctx, copied.refs[name]) // after an error it counts as unsaved
		isFromDeletedBranch := onHost != "" && o.isInAppliedBranch(ctx, repository, onHost) && !o.isReachableOnHost(ctx, onHost)
		return onHost != "" && !isFromDeletedBranch
	}), nil
}

// isInAppliedBranch reports whether commit is in the history of a branch as ApplyBranch left it.
func (o *operation) isInAppliedBranch(ctx context.Context, repository hostgit.Repository, commit string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.baseline.Branches)), func(tip string) bool {
		return repository.IsAncestor(ctx, commit, tip)
	})
}

// isReachableOnHost reports whether a ref of the project's repository contains commit. It is false after an error.
// The commit of a deleted branch exists until git collects it, so its existence proves nothing.
func (c Copy) isReachableOnHost(ctx context.Context, commit string) bool {
	refs, err := hostgit.Git{Dir: c.Source.Dir}.Run(ctx, "for-each-ref", "--count=1", "--contains="+commit)
	return err == nil && commit != "" && refs != ""
}
