package projectcopy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// replacedRefPrefix is where a copy's repository keeps the commits that Sync has taken off a branch.
const replacedRefPrefix = "refs/berth/replaced/"

func (t gitTexts) addReplacedCommit(commit string) {
	t[fmt.Sprintf("%s%.12s", replacedRefPrefix, commit)] = commit + "\n"
}

// isOverlappingRef reports whether one name is a parent path of the other. Git cannot have both.
func isOverlappingRef(first, second string) bool {
	return strings.HasPrefix(first, second+"/") || strings.HasPrefix(second, first+"/")
}

func (r *guestRepository) listOverlappingRefs(name string) (names []string) {
	for other := range r.refs {
		if isOverlappingRef(other, name) {
			names = append(names, other)
		}
	}
	return names
}

// listOverlappingFiles returns the files, reflogs included, that may be in the way of the ref name.
func (r *guestRepository) listOverlappingFiles(name string) (paths []string) {
	for _, other := range r.listOverlappingRefs(name) {
		paths = append(paths, other, "logs/"+other)
	}
	return paths
}

// removeFiles deletes those of paths that exist.
func (r *guestRepository) removeFiles(ctx context.Context, paths []string) error {
	var deletions []worktree.Entry
	for _, name := range paths {
		if r.files[name].IsFile() {
			deletions = append(deletions, worktree.Entry{Path: name})
		}
	}
	if len(deletions) == 0 {
		return nil
	}
	return r.write(ctx, wire.ProjectRequest{Force: true}, writeEntries(deletions))
}

// digestTexts identifies the keys and values of texts.
func digestTexts(texts map[string]string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, texts))) // fmt sorts the keys
}

// listRefUpdates returns the files that give the copy those of hostRefs that it lacks, and fast-forward its branches to the others.
// It moves no tag, and no branch that a working tree of the copy has checked out.
func listRefUpdates(ctx context.Context, source sourceRepository, copied *guestRepository, hostRefs map[string]string) gitTexts {
	isRefDir := map[string]bool{}
	for name := range copied.refs {
		for _, dir := range listParents(name) {
			isRefDir[dir] = true
		}
	}
	isRef := func(name string) bool { return copied.refs[name] != "" }
	texts := gitTexts{}
	for name, id := range hostRefs {
		switch current := copied.refs[name]; {
		case current == id || slices.Contains(copied.checkedOutRefs, name):
		case current == "":
			if !isRefDir[name] && !slices.ContainsFunc(listPathAndParents(name), isRef) { // git cannot have both a and a/b
				texts[name] = id + "\n"
			}
		case !strings.HasPrefix(name, "refs/tags/") && source.IsAncestor(ctx, current, id):
			texts[name] = id + "\n"
		}
	}
	return texts
}

// planHeadMove returns the files that give the copy the host's HEAD and index. It returns nil if
// that would leave a branch that was chosen in the copy, or a commit whose changes the host has not taken.
func (o *operation) planHeadMove(
	ctx context.Context, source sourceRepository, copied *guestRepository, hostRefs map[string]string,
) (gitTexts, error) {
	lastHead := o.baseline.Heads[source.prefix]
	isReplaceable := func(commit string) bool {
		return commit == "" || commit == lastHead.Commit || source.IsAncestor(ctx, commit, source.head.Commit)
	}
	isOnSameBranch := copied.head.Ref == source.head.Ref
	if copied.isBusy || !isOnSameBranch && copied.head.Ref != lastHead.Ref {
		return nil, nil
	}
	texts := gitTexts{"HEAD": source.head.Format()}
	if !isReplaceable(copied.head.Commit) {
		if isApplied, err := o.isHeadApplied(ctx, source, copied); !isApplied || err != nil {
			return nil, err
		}
		texts.addReplacedCommit(copied.head.Commit)
		if id := hostRefs[copied.head.Ref]; id != "" {
			texts[copied.head.Ref] = id + "\n"
		}
	}
	replacedRefs := copied.listOverlappingRefs(source.head.Ref)
	if !isOnSameBranch && !isReplaceable(copied.refs[source.head.Ref]) { // as after a rebase on the host
		replacedRefs = append(replacedRefs, source.head.Ref)
	}
	for _, name := range replacedRefs {
		isInLinkedWorktree := name != copied.head.Ref && slices.Contains(copied.checkedOutRefs, name)
		if onHost, err := source.ResolveCommit(ctx, copied.refs[name]); onHost == "" || isInLinkedWorktree {
			return nil, err
		}
		texts.addReplacedCommit(copied.refs[name])
	}
	if source.head.Ref != "" {
		texts[source.head.Ref] = source.head.Commit + "\n"
	}
	return texts, texts.addIndex(source)
}

// isHeadApplied reports whether the host has taken the changes of the commits that only the copy's HEAD has, by Apply or as
// commits of its own, and the copy has no further change to their files.
func (o *operation) isHeadApplied(ctx context.Context, source sourceRepository, copied *guestRepository) (bool, error) {
	mirror, err := o.createMirror(ctx, source.Repository, copied)
	if err != nil {
		return false, err
	}
	listProjectPaths := func(other, tip string) map[string]bool {
		paths := map[string]bool{}
		for _, name := range listCommittedPaths(ctx, mirror, other, tip) {
			paths[source.prefix+name] = true
		}
		return paths
	}
	ownPaths := listProjectPaths(source.head.Commit, copied.head.Commit)
	isTaken := listProjectPaths(copied.head.Commit, source.head.Commit)
	for _, name := range o.baseline.AppliedPaths {
		isTaken[string(name)] = true
	}
	if len(ownPaths) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(ownPaths)), func(name string) bool { return !isTaken[name] }) {
		return false, nil
	}
	defer o.suppressNotices()()
	changes, err := o.listGuestChanges(ctx, nil)
	return !slices.ContainsFunc(changes, func(one change) bool { return ownPaths[one.path] }), err
}

// listCommittedPaths lists the paths that tip has changed since it diverged from other. Unrelated or damaged histories give none.
func listCommittedPaths(ctx context.Context, git hostgit.Git, other, tip string) []string {
	output, _ := git.Run(ctx, "diff", "--name-only", "--no-renames", "-z", other+"..."+tip, "--")
	return hostgit.SplitNUL(output)
}
