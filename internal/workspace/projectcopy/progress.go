package projectcopy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
)

// A copy gets the host's merge, rebase, cherry-pick, revert or bisection in progress, so that an agent can resolve its conflicts.
// Unless the sandbox continues that itself, Sync treats its state as a part of HEAD, and so ends it when the host does.
var (
	// progressMetadata are the files and directories of that state in a git directory.
	progressMetadata = strings.Fields(`refs/bisect refs/rewritten ORIG_HEAD AUTO_MERGE SQUASH_MSG
		MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_AUTOSTASH CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer
		BISECT_START BISECT_LOG BISECT_TERMS BISECT_NAMES BISECT_EXPECTED_REV`)
	// progressMarkers are those files that exist only until the command ends.
	progressMarkers = strings.Fields("MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge/onto rebase-apply/next BISECT_START")
)

// readProgress returns the files of progressMetadata in a git directory of the host.
func readProgress(gitDir string) (texts gitTexts, err error) {
	texts = gitTexts{}
	for _, name := range progressMetadata {
		err = errors.Join(err, texts.addTree(gitDir, name))
	}
	return texts, err
}

// digestProgress returns hostgit.Head.ProgressDigest for the files of progressMetadata. It is empty if no command is in progress.
func digestProgress(texts gitTexts) string {
	if !slices.ContainsFunc(progressMarkers, func(name string) bool { return texts[name] != "" }) {
		return ""
	}
	return digestTexts(texts)
}

func (r *guestRepository) listProgressFiles() []string {
	names := slices.Collect(maps.Keys(r.files))
	return slices.DeleteFunc(names, func(name string) bool { return !fstree.IsWithinAny(name, progressMetadata) })
}

// loadProgress sets head.ProgressDigest and isBusy. sentDigest identifies the state that the copy was last given.
func (r *guestRepository) loadProgress(ctx context.Context, sentDigest string) error {
	texts, err := r.readTexts(ctx, r.listProgressFiles()...)
	r.head.ProgressDigest = digestProgress(texts)
	r.isBusy = r.files["index.lock"].IsFile() || r.head.ProgressDigest != "" && r.head.ProgressDigest != sentDigest
	return err
}
