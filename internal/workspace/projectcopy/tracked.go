package projectcopy

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// sparsePatternsName is the file in a git directory that configures a sparse checkout.
const sparsePatternsName = "info/sparse-checkout"

// scanGuestAndIndexes is scanGuest plus the new files that the copy's repositories track, which the scan omits if they are ignored.
// isTracked has the paths of those. Their entries may be placeholders for files that have been deleted since.
func (o *operation) scanGuestAndIndexes(
	ctx context.Context, extraPaths []string,
) (entries map[string]worktree.Entry, isTracked map[string]bool, err error) {
	var trackedPaths, failures []string
	done := make(chan struct{})
	go func() {
		defer close(done)
		for prefix := range o.baseline.Heads {
			index, err := o.readGuestIndex(ctx, prefix)
			if err != nil {
				failures = append(failures, fmt.Sprintf("the sandbox's %s.git/index cannot be read, "+
					"so new files that it tracks are left out if they are ignored: %.200v", prefix, err))
			}
			trackedPaths = append(trackedPaths, index.checkedOutPaths...)
		}
	}()
	entries, err = o.scanGuest(ctx, extraPaths)
	<-done
	if err != nil {
		return nil, nil, err
	}
	for _, failure := range failures {
		o.Notify(failure)
	}
	isTracked = map[string]bool{}
	for _, name := range trackedPaths {
		if o.baseline.files[name] != nil || !worktree.IsValidPath(name) || fstree.IsWithinAny(name, o.Guest.Exclude) {
			continue
		}
		isTracked[name] = true
		if _, isScanned := entries[name]; !isScanned {
			entries[name] = worktree.Entry{Path: name, Mode: worktree.TypeRegular}
		}
	}
	return entries, isTracked, nil
}

// guestIndex holds the paths in the index of one of the copy's repositories, relative to the project.
type guestIndex struct {
	checkedOutPaths []string
	// skippedPaths are the files and directories that a sparse checkout omits.
	skippedPaths []string
}

// readGuestIndex reads the index of the copy's repository whose paths start with prefix. It is empty if there is none.
func (o *operation) readGuestIndex(ctx context.Context, prefix string) (index guestIndex, err error) {
	gitDir, err := o.locateGuestGitDir(ctx, prefix)
	if gitDir == nil {
		return index, err
	}
	const maxGitDirEntries = 1000
	request := wire.ListRequest{Path: []byte(gitDir.Dir), Limit: maxGitDirEntries}
	listing, err := wire.ListDir.Call(ctx, gitDir.Conn, request)
	if err != nil {
		return index, err
	}
	names := []string{"index", sparsePatternsName}
	for _, entry := range listing.Entries {
		if id, isShared := strings.CutPrefix(string(entry.Path), "sharedindex."); isShared && isObjectID(id) {
			names = append(names, string(entry.Path))
		}
	}
	texts, err := gitDir.readTexts(ctx, names...)
	if len(texts) == 0 || err != nil {
		return index, err
	}
	objectFormat := "sha1"
	if len(o.baseline.Heads[prefix].Commit) == 64 {
		objectFormat = "sha256"
	}
	scratch, err := o.newScratchRepository(objectFormat)
	if err != nil {
		return index, err
	}
	if err := gitTexts(texts).writeTo(scratch.Dir); err != nil {
		return index, err
	}
	// With these settings git does not expand a sparse index, for which it would need the trees.
	output, err := scratch.Run(ctx, "-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=true", "-c", "index.sparse=true",
		"-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "-z", "-t", "--sparse")
	for _, record := range hostgit.SplitNUL(output) {
		if tag, name, _ := strings.Cut(record, " "); tag == "S" {
			index.skippedPaths = append(index.skippedPaths, prefix+strings.TrimSuffix(name, "/"))
		} else {
			index.checkedOutPaths = append(index.checkedOutPaths, prefix+name)
		}
	}
	return index, err
}
