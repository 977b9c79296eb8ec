package projectcopy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// ApplyBranch points a branch of the project's repository at the sandbox's commits, followed by one commit with its uncommitted
// changes. With paths, the branch gets one commit with the changes below them instead. The working tree and the baseline stay as
// they are. A branch that is checked out, or has commits from elsewhere, is a conflict.
func (c Copy) ApplyBranch(ctx context.Context, branch string, paths []string) (Result, error) {
	o, err := c.beginOperation()
	if err != nil {
		return Result{}, err
	}
	defer o.close()
	if _, isRepository := o.baseline.Heads[""]; !isRepository {
		return Result{}, wire.Errorf(wire.Invalid, "%s is not a git repository, so it has no branches", o.Source.Dir)
	}
	repository, err := hostgit.OpenRepository(ctx, o.Source.Dir)
	if err != nil {
		return Result{}, err
	}
	if checked, err := repository.Run(ctx, "check-ref-format", "--branch", branch); err != nil || checked != branch {
		return Result{}, wire.Errorf(wire.Invalid, "%.200q is not a valid branch name", branch)
	}
	if other, err := findOverlappingBranch(ctx, repository, branch); other != "" || err != nil {
		reason := fmt.Sprintf("the branch %s exists, and git cannot have both; name another", other)
		return Result{Conflicts: []Conflict{{Path: hostgit.BranchPrefix + branch, Reason: reason}}}, err
	}
	changes, err := o.listGuestChanges(ctx, paths)
	if err != nil {
		return Result{}, err
	}
	if o.ExpectedVersions != nil && len(paths) == 0 {
		return Result{}, wire.Errorf(wire.Invalid, "versions do not cover the sandbox's commits, so with a branch they need paths")
	}
	if err := o.checkVersions(changes); err != nil {
		return Result{}, err
	}
	parent := o.baseline.Heads[""].Commit
	committed := changes
	if len(paths) == 0 {
		if parent, err = o.fetchCommits(ctx, "refs/berth/branches/"+branch); err != nil {
			return Result{}, err
		}
		if committed, err = o.addBaselineVersions(ctx, repository.Git, parent, changes); err != nil {
			return Result{}, err
		}
	}
	committed, isComplete := o.selectCommittable(ctx, committed)
	commit, err := o.commitChanges(ctx, repository, parent, committed)
	if err != nil {
		return Result{}, err
	}
	if commit == "" {
		return Result{}, wire.Errorf(wire.Invalid, "the sandbox has no commit and no change to put on a branch")
	}
	tip, conflict, err := o.checkBranch(ctx, repository, branch, commit)
	if conflict != "" || err != nil {
		return Result{Conflicts: []Conflict{{Path: hostgit.BranchPrefix + branch, Reason: conflict}}}, err
	}
	described, err := o.describeChanges(ctx, changes, nil)
	if err != nil {
		return Result{}, err
	}
	if len(paths) == 0 && isComplete {
		if o.baseline.BranchDigest, err = digestChanges(changes); err != nil {
			return Result{}, err
		}
		o.baseline.BranchCommit = commit
	}
	if err := o.moveBranch(ctx, repository, branch, tip, commit); err != nil {
		return Result{}, err
	}
	return Result{Changes: described, Branch: branch, Commit: commit}, nil
}

// findOverlappingBranch returns an existing branch whose name is a parent or a child path of branch, or "".
func findOverlappingBranch(ctx context.Context, repository hostgit.Repository, branch string) (string, error) {
	output, err := repository.Run(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", hostgit.BranchPrefix)
	for other := range strings.SplitSeq(output, "\n") {
		if isOverlappingRef(other, branch) {
			return other, err
		}
	}
	return "", err
}

// addBaselineVersions returns changes with the files that equal the baseline, and yet may differ from the sandbox's commit head:
// those that an earlier Apply has taken, and those whose committed change the sandbox has reverted without a commit.
func (o *operation) addBaselineVersions(ctx context.Context, git hostgit.Git, head string, changes []change) ([]change, error) {
	isListed := map[string]bool{}
	for _, one := range changes {
		isListed[one.path] = true
	}
	all := slices.Clone(changes)
	addVersion := func(name string) {
		if !isListed[name] {
			isListed[name] = true
			all = append(all, change{path: name, next: o.baseline.getVersion(name)})
		}
	}
	for _, name := range o.baseline.AppliedPaths {
		addVersion(string(name))
	}
	committedPaths := slices.DeleteFunc(listCommittedPaths(ctx, git, o.baseline.Heads[""].Commit, head), func(name string) bool {
		return isListed[name] || fstree.IsWithinAny(name, o.Guest.Exclude)
	})
	if len(committedPaths) == 0 {
		return all, nil
	}
	differences, err := o.scanGuest(ctx, committedPaths) // such as an ignored file or a submodule
	if err != nil {
		return nil, err
	}
	index, err := o.readGuestIndex(ctx, "")
	for _, name := range committedPaths {
		if differences[name].Mode == 0 && !fstree.IsWithinAny(name, index.skippedPaths) {
			addVersion(name)
		}
	}
	return all, err
}

// selectCommittable leaves out the files of nested repositories, and the ignored ones that were included.
func (o *operation) selectCommittable(ctx context.Context, changes []change) (selected []change, isComplete bool) {
	filter := o.newHostFilter(ctx)
	var skippedPaths []string
	for _, one := range changes {
		isNested := slices.ContainsFunc(listPathAndParents(one.path), func(dir string) bool {
			_, isRepository := o.baseline.Heads[dir+"/"]
			return isRepository
		})
		if isNested || filter.isIncluded(one.path) && filter.isIgnored(one.path) {
			skippedPaths = append(skippedPaths, one.path)
		} else {
			selected = append(selected, one)
		}
	}
	if len(skippedPaths) > 0 {
		o.Notify("these are ignored or in a submodule, so the branch has only what the sandbox committed of them: " + formatPaths(skippedPaths))
	}
	return selected, len(skippedPaths) == 0
}

// commitChanges returns a commit with the next versions of changes on top of parent, or parent if it has them. parent may be empty.
func (o *operation) commitChanges(ctx context.Context, repository hostgit.Repository, parent string, changes []change) (string, error) {
	if len(changes) == 0 {
		return parent, nil
	}
	git, _, err := o.newTempWorkTree(repository)
	if err != nil {
		return "", err
	}
	root, err := worktree.OpenRoot(git.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	var writtenPaths, deletedPaths strings.Builder
	for _, one := range changes {
		if !one.next.isFile() {
			deletedPaths.WriteString(one.path + "\x00")
			continue
		}
		if _, err := one.next.create(root, one.path); err != nil {
			return "", err
		}
		writtenPaths.WriteString(one.path + "\x00")
	}
	commitArgs := []string{"commit-tree", "-m", "Add the sandbox's uncommitted changes"}
	var parentTree string
	if parent != "" {
		if _, err := git.Run(ctx, "read-tree", parent); err != nil {
			return "", err
		}
		if parentTree, err = git.Run(ctx, "rev-parse", parent+"^{tree}"); err != nil {
			return "", err
		}
		commitArgs = append(commitArgs, "-p", parent)
	}
	if _, err := git.RunWithInput(ctx, deletedPaths.String(), "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return "", err
	}
	if _, err := git.RunWithInput(ctx, writtenPaths.String(), "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	tree, err := git.Run(ctx, "write-tree")
	if err != nil || tree == parentTree {
		return parent, err
	}
	return git.WithFallbackIdentity(ctx).Run(ctx, append(commitArgs, tree)...)
}

// checkBranch returns the branch's commit, and the reason for which it cannot be moved to commit, if there is one.
func (o *operation) checkBranch(
	ctx context.Context, repository hostgit.Repository, branch, commit string,
) (tip, conflict string, err error) {
	if tip, err = repository.ResolveCommit(ctx, hostgit.BranchPrefix+branch); err != nil || tip == commit {
		return tip, "", err
	}
	workTree, err := repository.FindWorkTree(ctx, branch)
	switch {
	case err != nil:
	case workTree != "":
		conflict = "the branch is checked out; name another"
	case tip != "" && tip != o.baseline.Branches[branch] && !repository.IsAncestor(ctx, tip, commit):
		conflict = "the branch has commits that the sandbox lacks; name another"
	}
	return tip, conflict, err
}

// moveBranch moves the branch from tip to commit and saves the baseline, or does neither.
func (o *operation) moveBranch(ctx context.Context, repository hostgit.Repository, branch, tip, commit string) error {
	if o.baseline.Branches == nil {
		o.baseline.Branches = map[string]string{}
	}
	o.baseline.Branches[branch] = commit
	return o.saveBaselineAfter(func() (err error) {
		if tip != commit {
			_, err = repository.Run(ctx, "update-ref", "--create-reflog", "-m", "berth apply", hostgit.BranchPrefix+branch, commit, tip)
		}
		return err
	})
}

func digestChanges(changes []change) (string, error) {
	hash := sha256.New()
	for _, one := range changes {
		_, _ = fmt.Fprintf(hash, "%q %o %d\n", one.path, normalizeMode(one.next.mode), one.next.size) // a hash never fails
		if err := one.next.writeContent(hash); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
