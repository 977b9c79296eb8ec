package projectcopy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// hostRemotePrefix is where Sync puts the host's current branch in a copy's repository.
const hostRemotePrefix = "refs/remotes/host/"

// guestRepository is what the files of a copy's git directory say. Its Dir is that directory.
type guestRepository struct {
	Guest
	files map[string]worktree.Entry
	// refs holds the object id of each ref that is not symbolic.
	refs map[string]string
	head hostgit.Head
	// checkedOutRefs are the current branches of its main and linked working trees.
	checkedOutRefs []string
	// isBusy means, after loadProgress, that a git command of the sandbox's own is running or waits to be continued.
	isBusy bool
}

// locateGuestGitDir returns the git directory of the repository whose paths start with prefix, or nil if the copy has none there.
func (o *operation) locateGuestGitDir(ctx context.Context, prefix string) (*Guest, error) {
	gitDir := prefix + ".git"
	texts, err := o.Guest.readTexts(ctx, gitDir, gitDir+"/HEAD")
	if err != nil || len(texts) == 0 {
		return nil, err
	}
	located := &Guest{Conn: o.Guest.Conn, Dir: path.Join(o.Guest.Dir, gitDir)}
	if target, isPointer := strings.CutPrefix(strings.TrimSpace(texts[gitDir]), "gitdir: "); isPointer {
		located.Dir = target
		if !path.IsAbs(target) {
			located.Dir = path.Join(o.Guest.Dir, prefix, target)
		}
	}
	return located, nil
}

// readGuestRepository reads the repository whose paths start with prefix. It returns nil if the copy has none there.
func (o *operation) readGuestRepository(ctx context.Context, prefix string) (*guestRepository, error) {
	gitDir, err := o.locateGuestGitDir(ctx, prefix)
	if gitDir == nil {
		return nil, err
	}
	repository := &guestRepository{Guest: *gitDir, refs: map[string]string{}}
	if repository.files, err = repository.scan(ctx, nil, []string{"*"}); err != nil {
		return nil, err
	}
	refFiles := []string{"HEAD", "packed-refs"}
	for name := range repository.files {
		if isWorktreeHead, _ := path.Match("worktrees/*/HEAD", name); isWorktreeHead || strings.HasPrefix(name, "refs/") {
			refFiles = append(refFiles, name)
		}
	}
	texts, err := repository.readTexts(ctx, refFiles...)
	if err != nil {
		return nil, err
	}
	repository.parseRefs(texts)
	return repository, nil
}

func (r *guestRepository) parseRefs(texts map[string]string) {
	for line := range strings.Lines(texts["packed-refs"]) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); isObjectID(id) {
			r.refs[name] = id
		}
	}
	for name, text := range texts {
		value := strings.TrimSpace(text)
		if ref, isSymbolic := strings.CutPrefix(value, "ref: "); isSymbolic && !strings.HasPrefix(name, "refs/") {
			r.checkedOutRefs = append(r.checkedOutRefs, ref)
		} else if isObjectID(value) {
			r.refs[name] = value
		}
	}
	r.head.Commit = r.refs["HEAD"]
	if ref, isSymbolic := strings.CutPrefix(strings.TrimSpace(texts["HEAD"]), "ref: "); isSymbolic {
		r.head = hostgit.Head{Ref: ref, Commit: r.refs[ref]}
	}
}

func (r *guestRepository) usesReftable() bool { return r.files["reftable/tables.list"].IsFile() }

// syncRepository sends the host's new refs with their objects, and the host's HEAD as a remote branch.
// A copy with no work of its own in commits also gets the host's HEAD and index.
func (o *operation) syncRepository(ctx context.Context, source sourceRepository) error {
	hostRefs, err := source.ReadRefs(ctx)
	if err != nil {
		return err
	}
	digest := digestTexts(hostRefs.IDs)
	lastHead, isKnown := o.baseline.Heads[source.prefix]
	hasNewHead := !isKnown || lastHead != source.head
	if !hasNewHead && o.baseline.RefDigests[source.prefix] == digest {
		return nil
	}
	copied, err := o.readGuestRepository(ctx, source.prefix)
	if copied != nil {
		err = copied.loadProgress(ctx, lastHead.ProgressDigest)
	}
	switch {
	case err != nil:
	case copied == nil && hasNewHead:
		err = o.sendGitDir(ctx, source)
	case copied == nil || source.head.Commit == "" || copied.usesReftable() || copied.isBusy && !hasNewHead:
		return nil
	default:
		err = o.sendRefs(ctx, source, copied, hostRefs.IDs, hasNewHead)
	}
	if err != nil {
		return err
	}
	o.baseline.Heads[source.prefix] = source.head
	if copied == nil || !copied.isBusy {
		o.baseline.RefDigests[source.prefix] = digest
	}
	return nil
}

func (o *operation) sendGitDir(ctx context.Context, source sourceRepository) error {
	uploads, err := o.listGitDir(ctx, source)
	if err != nil {
		return err
	}
	return o.Guest.overwrite(ctx, uploads)
}

func (o *operation) sendRefs(
	ctx context.Context, source sourceRepository, copied *guestRepository, hostRefs map[string]string, hasNewHead bool,
) error {
	texts := gitTexts{}
	if !copied.isBusy { // a rebase detaches HEAD from the branch that it will update
		texts = listRefUpdates(ctx, source, copied, hostRefs)
	}
	if hasNewHead {
		remoteRef := hostRemotePrefix + cmp.Or(strings.TrimPrefix(source.head.Ref, hostgit.BranchPrefix), "HEAD")
		texts[remoteRef] = source.head.Commit + "\n"
		headTexts, err := o.planHeadMove(ctx, source, copied, hostRefs)
		if err != nil {
			return err
		}
		obsoleteFiles := copied.listOverlappingFiles(remoteRef)
		if headTexts != nil {
			obsoleteFiles = append(obsoleteFiles, copied.listOverlappingFiles(source.head.Ref)...)
			if copied.head.ProgressDigest != source.head.ProgressDigest {
				obsoleteFiles = append(obsoleteFiles, copied.listProgressFiles()...)
				maps.Copy(texts, source.progress)
			}
		} else {
			o.Notify(fmt.Sprintf("the repository in %s has work of its own, so its HEAD is unchanged; the host's commits are on %s there",
				path.Join(o.Guest.Dir, source.prefix), strings.TrimPrefix(remoteRef, "refs/remotes/")))
		}
		maps.Copy(texts, headTexts)
		if err := copied.removeFiles(ctx, obsoleteFiles); err != nil {
			return err
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return sendObjects(ctx, source.Repository, copied, texts)
}
