package workspace

import (
	"context"
	"crypto/sha1" //nolint:gosec // git's object ids
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/humanize"
)

const (
	// inspectionTimeout bounds the check of one repository, in which git could block on a FIFO.
	inspectionTimeout = 2 * time.Minute
	// maxListedPaths is the number of paths that a reason names.
	maxListedPaths = 3
)

// inspectRepository returns the reasons that it found before any error.
func inspectRepository(ctx context.Context, directory Directory, repo repository) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectionTimeout)
	defer cancel()
	view, err := openRepositoryView(ctx, directory, repo)
	if err != nil {
		return nil, err
	}
	defer view.close()
	var reasons []string
	for _, check := range []func(context.Context) ([]string, error){view.checkWorkTree, view.checkRefs, view.checkLFSObjects} {
		found, err := check(ctx)
		reasons = append(reasons, found...)
		if err != nil {
			return reasons, err
		}
	}
	return reasons, nil
}

// describePaths returns a reason that names the first paths, or nil if there are none.
func describePaths(label string, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{label + ": " + humanize.FormatList("%.100q", paths, maxListedPaths)}
}

// getOrigin returns the repository that this one was cloned from, or "" if that is unknown.
func (v *repositoryView) getOrigin() string {
	if v.commonDir == ".git" {
		return v.directory.Origin
	}
	if filepath.Base(v.commonDir) == ".git" && v.directory.Origin != "" { // a submodule's is at the same path in the origin
		if _, err := os.Lstat(filepath.Join(v.directory.Origin, v.commonDir)); err == nil {
			return filepath.Join(v.directory.Origin, filepath.Dir(v.commonDir))
		}
	}
	return ""
}

func (v *repositoryView) checkWorkTree(ctx context.Context) ([]string, error) {
	if v.workTree == "" {
		return nil, nil
	}
	// Without --ignore-submodules=dirty, git would run in each submodule under that submodule's config. They are checked separately.
	status, err := captureGitOutput(v.buildCommand(ctx,
		"status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty"))
	if err != nil {
		return nil, err
	}
	var changed, untracked, hidden []string
	for entry := range strings.SplitSeq(status, "\x00") {
		switch {
		case strings.HasPrefix(entry, "? "):
			untracked = append(untracked, entry[2:])
		case strings.HasPrefix(entry, "u "):
			fields := strings.SplitN(entry, " ", 11)
			changed = append(changed, fields[len(fields)-1])
		case strings.HasPrefix(entry, "1 "):
			fields := strings.SplitN(entry, " ", 9) // 1 XY submodule modeHEAD modeIndex modeWorkTree idHEAD idIndex path
			onlyContentDiffers := fields[1] == ".M" && fields[4] == fields[5]
			if !onlyContentDiffers || !v.matchesLFSPointer(fields[8], fields[7]) {
				changed = append(changed, fields[8])
			}
		}
	}
	index, err := captureGitOutput(v.buildCommand(ctx, "ls-files", "-v", "-z"))
	for entry := range strings.SplitSeq(index, "\x00") {
		if tag, path, _ := strings.Cut(entry, " "); tag == "h" || tag == "s" || tag == "S" {
			if _, err := os.Lstat(v.getHostPath(v.workTree, path)); err == nil { // a sparse checkout lacks the file
				hidden = append(hidden, path)
			}
		}
	}
	reasons := describePaths("uncommitted changes", changed)
	reasons = append(reasons, describePaths("untracked files", untracked)...)
	return append(reasons, describePaths("files marked assume-unchanged or skip-worktree", hidden)...), err
}

// matchesLFSPointer reports whether the blob blobID is the LFS pointer to the content of path.
// The view has no LFS filter, so git reports such a file as modified.
func (v *repositoryView) matchesLFSPointer(path, blobID string) bool {
	file, err := v.directory.openFile(filepath.Join(v.workTree, path))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	size, err := io.Copy(digest, file)
	if err != nil {
		return false
	}
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", digest.Sum(nil), size)
	blob := fmt.Appendf(nil, "blob %d\x00%s", len(pointer), pointer)
	return blobID == fmt.Sprintf("%x", sha1.Sum(blob)) || blobID == fmt.Sprintf("%x", sha256.Sum256(blob)) //nolint:gosec // git's object ids
}

// checkRefs finds a stash, and commits that are reachable from HEAD or a ref but neither on a remote-tracking branch nor in the origin.
func (v *repositoryView) checkRefs(ctx context.Context) ([]string, error) {
	refs, err := captureGitOutput(v.buildCommand(ctx, "show-ref", "--head", "--dereference"))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 { // there are no refs
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var reasons []string
	var tips strings.Builder
	namesByID := map[string]string{}
	for line := range strings.Lines(refs) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "refs/stash" {
			reasons = append(reasons, "stashed changes")
		} else if !strings.HasPrefix(name, "refs/remotes/") {
			namesByID[id] = strings.TrimSuffix(name, "^{}")
			tips.WriteString(id + "\n")
		}
	}
	revisions, err := v.negateFetchedTips(ctx, tips.String())
	if err != nil {
		return reasons, err
	}
	cmd := v.buildCommand(ctx, "rev-list", "--stdin", "--not", "--remotes")
	cmd.Stdin = strings.NewReader(revisions)
	commits, err := captureGitOutput(cmd)
	var names []string
	for id := range strings.FieldsSeq(commits) {
		if name, isTip := namesByID[id]; isTip {
			names = append(names, name)
		}
	}
	return append(reasons, describePaths("unsaved commits", names)...), err
}

// negateFetchedTips takes object ids, one on each line, and adds with the prefix ^ the commits that a ref of the origin reaches.
// A commit that the origin has on no ref is not saved, since `git gc` deletes it.
func (v *repositoryView) negateFetchedTips(ctx context.Context, tips string) (string, error) {
	if v.getOrigin() == "" {
		return tips, nil
	}
	objects, err := v.getOriginGit().RunWithInput(ctx, tips, "cat-file", "--batch-check=%(objectname) %(objecttype)")
	if err != nil {
		return "", err
	}
	var fetched []string
	for line := range strings.SplitSeq(objects, "\n") {
		if id, isCommit := strings.CutSuffix(line, " commit"); isCommit {
			fetched = append(fetched, id)
		}
	}
	unreachable, err := v.getOriginGit().RunWithInput(ctx, strings.Join(fetched, "\n"), "rev-list", "--stdin", "--not", "--all")
	var revisions strings.Builder
	for _, id := range fetched {
		if !strings.Contains(unreachable, id) {
			revisions.WriteString("^" + id + "\n")
		}
	}
	return tips + revisions.String(), err
}

// checkLFSObjects finds the LFS objects that the origin lacks. Whether a remote has one cannot be determined offline.
func (v *repositoryView) checkLFSObjects(ctx context.Context) ([]string, error) {
	store := v.getHostPath(v.commonDir, "lfs", "objects")
	if _, err := os.Lstat(store); errors.Is(err, fs.ErrNotExist) || v.gitDir != v.commonDir {
		return nil, nil
	}
	var originStore string
	if v.getOrigin() != "" {
		output, err := v.getOriginGit().Run(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
		if err != nil {
			return nil, err
		}
		originStore = filepath.Join(output, "lfs", "objects")
	}
	objectCount := 0
	err := filepath.WalkDir(store, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if originStore == "" {
			objectCount++
		} else if _, err := os.Stat(filepath.Join(originStore, strings.TrimPrefix(path, store))); err != nil {
			objectCount++
		}
		return nil
	})
	if objectCount == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("LFS objects that may have no other copy: %d", objectCount)}, err
}
