package projectcopy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// readCheckout returns the top repository of a Checkout.
func (o *operation) readCheckout(ctx context.Context) (*guestRepository, error) {
	copied, err := o.readGuestRepository(ctx, "")
	switch {
	case err != nil:
		return nil, err
	case copied == nil:
		return nil, wire.Errorf(wire.NotFound, "%s has no git repository", o.Guest.Dir)
	case copied.usesReftable():
		return nil, wire.Errorf(wire.Unsupported, "the repository in %s uses a reftable", o.Guest.Dir)
	}
	return copied, nil
}

// Update gives the copy the host's newer objects, and its branches as origin/NAME. The host's current branch
// is also a local one, which moves unless the copy has changed it or checked it out. The working tree stays as it is.
// refs are the repository's, and commit, if set, is one whose submodules the copy will need. It returns the tip of the copy's branch.
func (c Checkout) Update(ctx context.Context, refs hostgit.Refs, commit string) (tip string, err error) {
	operation, err := c.newOperation()
	if err != nil {
		return "", err
	}
	defer operation.close()
	copied, err := operation.readCheckout(ctx)
	if err != nil {
		return "", err
	}
	tip = copied.refs[hostgit.BranchPrefix+c.Branch]
	texts := gitTexts{}
	originRefs := map[string]string{}
	for name, id := range refs.IDs {
		branch, isBranch := strings.CutPrefix(name, hostgit.BranchPrefix)
		// On a remote-tracking branch, the copy's own commits would count as saved even after the host has deleted them.
		isOwnResult := id == tip && strings.HasPrefix(branch, c.Branch)
		trackedID := copied.refs[originPrefix+branch]
		if isBranch && !isOwnResult && trackedID != id {
			trackedID = id
			texts[originPrefix+branch] = id + "\n"
		}
		if isBranch && trackedID != "" {
			originRefs[originPrefix+branch] = trackedID
		}
	}
	texts.addOrigin(originRefs, cmp.Or(refs.Head.Ref, hostgit.BranchPrefix+c.Branch))
	if ref := refs.Head.Ref; ref != "" && ref != copied.head.Ref && ref != hostgit.BranchPrefix+c.Branch && refs.Head.Commit != "" {
		local := copied.refs[ref]
		if local == "" || local == copied.refs[originPrefix+strings.TrimPrefix(ref, hostgit.BranchPrefix)] {
			texts[ref] = refs.Head.Commit + "\n"
		}
	}
	if err := sendObjects(ctx, c.Repository, copied, texts); err != nil || commit == "" || commit == tip {
		return tip, err
	}
	send := func(host hostgit.Repository, copied *guestRepository, _ string) error {
		return sendObjects(ctx, host, copied, nil)
	}
	return tip, operation.visitSubmodules(ctx, c.Repository, "", commit, send)
}

// sendObjects writes the objects that copied lacks, and then texts.
func sendObjects(ctx context.Context, repository hostgit.Repository, copied *guestRepository, texts gitTexts) error {
	uploads, err := listObjectFiles(repository, "")
	if err != nil {
		return err
	}
	uploads = slices.DeleteFunc(uploads, func(file upload) bool { return copied.files[file.path].IsFile() })
	return copied.overwrite(ctx, append(uploads, texts.listUploads("")...))
}

// submoduleVisitor is given a submodule on both sides, and the commit that its parent records for it.
type submoduleVisitor func(host hostgit.Repository, copied *guestRepository, commit string) error

// visitSubmodules visits, at any depth, the submodules of commit that both sides have initialized. prefix is repository's path in the copy.
func (o *operation) visitSubmodules(
	ctx context.Context, repository hostgit.Repository, prefix, commit string, visit submoduleVisitor,
) error {
	gitlinks, err := listGitlinks(ctx, repository, commit)
	if err != nil {
		return err
	}
	for _, gitlink := range gitlinks {
		name := gitlink.name
		id := gitlink.objectID
		submodule, isInitialized := repository.OpenSubmodule(ctx, name)
		if !isInitialized {
			continue
		}
		copied, err := o.readGuestRepository(ctx, prefix+name+"/")
		if copied != nil {
			err = visit(submodule, copied, id)
		}
		if err == nil && copied != nil && hasCommit(ctx, submodule, id) {
			err = o.visitSubmodules(ctx, submodule, prefix+name+"/", id, visit)
		}
		if err != nil {
			return fmt.Errorf("submodule %.200s: %w", name, err)
		}
	}
	return nil
}

// FetchResult is what Checkout.Fetch has found in the copy.
type FetchResult struct {
	// Commit is the tip of the branch, or empty if it has none.
	Commit string
	// HasOtherCommits means that HEAD or another branch has commits that neither the branch nor a remote has.
	HasOtherCommits bool
}

// Fetch brings the objects and LFS content of the copy's branch into the repository, and moves none of its refs.
// The new commit of a submodule goes to refs/berth/branches/BRANCH there. hostTip is a commit that is known to be complete on the host.
func (c Checkout) Fetch(ctx context.Context, hostTip string) (result FetchResult, err error) {
	operation, err := c.newOperation()
	if err != nil {
		return result, err
	}
	defer operation.close()
	copied, err := operation.readCheckout(ctx)
	if err != nil {
		return result, err
	}
	result.Commit = copied.refs[hostgit.BranchPrefix+c.Branch]
	if result.Commit != "" && result.Commit != hostTip {
		if err := operation.fetchCommit(ctx, c.Repository, copied, result.Commit, ""); err != nil {
			return result, err
		}
		fetch := func(host hostgit.Repository, copied *guestRepository, id string) error {
			if hasCommit(ctx, host, id) {
				return nil
			}
			return operation.fetchCommit(ctx, host, copied, id, "refs/berth/branches/"+c.Branch)
		}
		if err := operation.visitSubmodules(ctx, c.Repository, "", result.Commit, fetch); err != nil {
			return result, err
		}
	}
	result.HasOtherCommits, err = operation.hasOtherCommits(ctx, c.Repository, copied, result.Commit)
	return result, err
}

// hasOtherCommits reports whether the copy's HEAD or a branch has a commit that neither fetchedCommit nor a remote-tracking branch reaches.
func (o *operation) hasOtherCommits(
	ctx context.Context, repository hostgit.Repository, copied *guestRepository, fetchedCommit string,
) (bool, error) {
	savedTips := map[string]bool{fetchedCommit: true}
	var localTips []string
	for name, id := range copied.refs {
		if strings.HasPrefix(name, "refs/remotes/") {
			savedTips[id] = true
		} else if name == "HEAD" || strings.HasPrefix(name, hostgit.BranchPrefix) {
			localTips = append(localTips, id)
		}
	}
	revisions := slices.DeleteFunc(localTips, func(id string) bool { return savedTips[id] })
	if len(revisions) == 0 {
		return false, nil
	}
	for id := range savedTips {
		if id != "" {
			revisions = append(revisions, "^"+id)
		}
	}
	mirror, err := o.createMirror(ctx, repository, copied)
	if err != nil {
		return false, err
	}
	output, err := mirror.RunWithInput(ctx, strings.Join(revisions, "\n")+"\n", "rev-list", "--max-count=1", "--stdin")
	return output != "", err
}
