package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/workspace/hostgit"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// checkoutTimeout bounds the sandbox's git as it updates the working tree.
const checkoutTimeout = 10 * time.Minute

// statusTimeout bounds the sandbox's `git status`.
const statusTimeout = 10 * time.Second

// History is what the board knows of a task's earlier runs.
type History struct {
	// PreviousProfile is the profile whose sandbox has the latest workspace, if any.
	PreviousProfile string
	// ResultBranch has the latest commits of a worktree task. ParentBranches are those that its branch is to contain.
	ResultBranch   string
	ParentBranches []string
}

// getCopyStateDir returns the directory whose existence shows that a worktree task has a copy, and not a mounted clone.
func (w *Worker) getCopyStateDir() string { return w.Board.OwnPath(w.Task.ID) + ".copy" }

// getIncompleteMarkerPath returns, after loadLayout, the file that exists while the profile's copy is being written.
func (w *Worker) getIncompleteMarkerPath() string {
	if w.layout.IsHostFileSystem() { // such profiles share one copy
		return filepath.Join(w.getCopyStateDir(), "incomplete")
	}
	return filepath.Join(w.getCopyStateDir(), w.Run.Profile+".incomplete")
}

// hasCompleteCopy reports whether guest, which is the task's workspace, has files that are no part of an interrupted copy.
func (w *Worker) hasCompleteCopy(ctx context.Context, guest projectcopy.Guest) (bool, error) {
	if _, err := os.Lstat(w.getIncompleteMarkerPath()); err == nil {
		return false, nil
	}
	isEmpty, err := projectcopy.Copy{Guest: guest}.IsEmpty(ctx)
	return !isEmpty, err
}

// hasMountedClone reports whether the workspace is a clone that Berth 1.0 made on the host. It stays mounted until gc deletes it.
func (w *Worker) hasMountedClone() bool {
	if w.Task.WorkspaceKind != kanban.Worktree {
		return false
	}
	if _, err := os.Lstat(w.getCopyStateDir()); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	info, err := os.Lstat(w.Board.OwnPath(w.Task.ID))
	return err == nil && info.IsDir()
}

// withCheckout runs call on the task's copy, in a sandbox that exists.
func (w *Worker) withCheckout(ctx context.Context, call func(projectcopy.Checkout, hostgit.Refs) error) error {
	repository, err := hostgit.OpenRepositoryOrBare(ctx, w.Task.Repository)
	if err != nil {
		return err
	}
	refs, err := repository.ReadRefs(ctx)
	if err != nil {
		return err
	}
	endpoint, err := w.openEndpoint(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = endpoint.client.Close() }()
	if w.hasMountedWorkspace() { // its only mounts are the clone and the guards of its .git
		endpoint.mounts = nil
	}
	if slices.Contains(endpoint.mounts, ".") {
		return fmt.Errorf("the sandbox of profile %s has a volume at %s, where the task's workspace belongs", w.Run.Profile, backend.Workspace)
	}
	return endpoint.client.WithSession(ctx, func(session *sandbox.GuestSession) error {
		return call(projectcopy.Checkout{
			Repository: repository, Branch: w.Task.BranchName, TempDir: w.Board.OwnPath(w.Task.ID) + ".temp", Notify: w.addNotice,
			Guest: endpoint.getGuest(session), RunInGuest: w.runInWorkspace,
		}, refs)
	})
}

func (w *Worker) addNotice(notice string) {
	if !slices.Contains(w.Notices, notice) {
		w.Notices = append(w.Notices, notice)
	}
}

func (w *Worker) runInWorkspace(ctx context.Context, command string) (hasSucceeded bool, err error) {
	result, err := w.sandbox.Exec(ctx, berth.Command{Text: command, Shell: ownShell, Workdir: w.getWorkdir(), Timeout: checkoutTimeout})
	return err == nil && result.ExitCode == 0, err
}

// prepareCheckout makes the task's copy, or updates the one that it has. No worker may be running.
func (w *Worker) prepareCheckout(ctx context.Context, history History) error {
	return w.withCheckout(ctx, func(checkout projectcopy.Checkout, refs hostgit.Refs) error {
		isComplete, err := w.hasCompleteCopy(ctx, checkout.Guest)
		if err != nil {
			return err
		}
		start := w.findStartCommit(ctx, checkout.Repository, refs, history)
		hasSnapshotFiles := w.Task.Snapshot != "" && history.PreviousProfile == ""
		if w.hasMountedWorkspace() || isComplete && !hasSnapshotFiles {
			return w.updateCheckout(ctx, checkout, refs, start)
		}
		if ref := hostgit.BranchPrefix + w.Task.BranchName; refs.IDs[ref] == "" && start != "" && ref != refs.Head.Ref {
			if err := checkout.Repository.CreateBranch(ctx, w.Task.BranchName, start); err != nil {
				return err
			}
			refs.IDs[ref] = start
		}
		markerPath := w.getIncompleteMarkerPath()
		if err := os.WriteFile(markerPath, nil, 0o600); err != nil {
			return err
		}
		if err := checkout.Create(ctx, refs, start); err != nil {
			return fmt.Errorf("copy %s into the sandbox: %w", w.Task.Repository, err)
		}
		return os.Remove(markerPath)
	})
}

// findStartCommit returns the commit that the task's branch should have, or "" in a repository with none. It moves no ref.
func (w *Worker) findStartCommit(ctx context.Context, repository hostgit.Repository, refs hostgit.Refs, history History) string {
	tip := cmp.Or(refs.IDs[hostgit.BranchPrefix+history.ResultBranch], refs.IDs[hostgit.BranchPrefix+w.Task.BranchName])
	start := cmp.Or(tip, refs.Head.Commit)
	// A branch that the user named may be behind HEAD on purpose.
	if w.Task.BranchName == "wt/"+w.Task.ID && start != refs.Head.Commit && repository.IsAncestor(ctx, start, refs.Head.Commit) {
		start = refs.Head.Commit
	}
	isReplaceable := tip == ""
	for _, branch := range history.ParentBranches {
		parentTip := refs.IDs[hostgit.BranchPrefix+branch]
		if parentTip == "" { // the user has deleted it, as after a merge
			continue
		}
		request := hostgit.MergeRequest{Ours: start, Theirs: parentTip, Message: "Merge branch '" + branch + "' into " + w.Task.BranchName}
		merged, conflictPaths, err := repository.MergeCommits(ctx, request)
		if len(conflictPaths) > 0 {
			err = fmt.Errorf("conflicts in %.500s", strings.Join(conflictPaths, ", "))
		}
		switch {
		case err == nil:
			isReplaceable = isReplaceable && merged == start
			start = merged
		case isReplaceable:
			isReplaceable = false
			start = parentTip
			w.addNotice(fmt.Sprintf("the branch starts at origin/%s, with which the repository's HEAD cannot be merged: %v", branch, err))
		default:
			w.addNotice(fmt.Sprintf("the branch lacks an earlier task's commits until you merge origin/%s: %v", branch, err))
		}
	}
	return start
}

// IsTransient reports whether a later attempt of what returned err is likely to succeed.
func IsTransient(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, berth.ErrUnavailable) || errors.Is(err, berth.ErrConnectionLost))
}

// fastForwardScript moves the branch on its first line of input to the commit on the second, if that discards nothing.
const fastForwardScript = `(IFS= read -r branch; read -r commit
git merge-base --is-ancestor "$commit" HEAD 2>/dev/null && exit
[ "$(git symbolic-ref --quiet HEAD)" = "refs/heads/$branch" ] && [ -z "$(git status --porcelain --untracked-files=no)" ] &&
git merge --quiet --ff-only --no-overwrite-ignore "$commit" && git submodule --quiet update --no-fetch --recursive)`

// updateCheckout gives an existing copy the repository's newer commits, and moves its branch to start if that is a fast-forward.
// A copy that a worker has damaged is left for the next one to repair.
func (w *Worker) updateCheckout(ctx context.Context, checkout projectcopy.Checkout, refs hostgit.Refs, start string) error {
	tip, err := checkout.Update(ctx, refs, start)
	if IsTransient(ctx, err) {
		return err
	}
	if err != nil {
		w.addNotice(fmt.Sprintf("the copy lacks the repository's newer commits: %.500v", err))
		return nil
	}
	if start == "" || start == tip {
		return nil
	}
	result, err := w.sandbox.Exec(ctx, berth.Command{
		Text: fastForwardScript, Shell: ownShell, Workdir: w.getWorkdir(), Timeout: checkoutTimeout,
		Stdin: strings.NewReader(w.Task.BranchName + "\n" + start + "\n"),
	})
	if err == nil && result.ExitCode != 0 {
		w.addNotice(fmt.Sprintf("the copy has work of its own, so its branch lacks the repository's newer commits until you merge %.12s", start))
	}
	return err
}

// listUncommittedScript prints the paths of the changed and untracked files, one on each line.
const listUncommittedScript = `git --no-optional-locks -c core.fsmonitor=false -c core.quotepath=false status --porcelain -unormal |
cut -c4-`

// DescribeUncommittedChanges names the first files of the copy that are not committed. It follows FetchBranch.
// It returns "" if there are none, or if the sandbox's git cannot list them.
func (w *Worker) DescribeUncommittedChanges(ctx context.Context) string {
	if w.sandbox == nil {
		return ""
	}
	command := berth.Command{Text: listUncommittedScript, Shell: ownShell, Workdir: w.getWorkdir(), Timeout: statusTimeout, Mask: true}
	result, err := w.sandbox.Exec(ctx, command)
	if err != nil {
		return ""
	}
	paths := strings.FieldsFunc(kanban.SanitizeText(result.Stdout.Text), func(r rune) bool { return r == '\n' })
	return humanize.FormatList("%.200s", paths, 5)
}

// FetchBranch brings the commits of a worktree task into its repository. The result is zero if there are none.
// earlier holds the task's previous fetches. An error, which may come with a branch, means that the copy has commits
// which the repository lacks.
func (w *Worker) FetchBranch(ctx context.Context, earlier []kanban.Fetch) (fetch kanban.Fetch, err error) {
	if _, err := w.findSandbox(&w.sandbox, w.getSandboxOptions()); err != nil {
		return fetch, err
	}
	fetchFromCopy := func(checkout projectcopy.Checkout, refs hostgit.Refs) error {
		tip := refs.IDs[hostgit.BranchPrefix+w.Task.BranchName] // empty if the user deleted the branch
		result, err := checkout.Fetch(ctx, tip)
		if err == nil && result.Commit != "" && (result.Commit != tip || len(earlier) > 0) {
			fetch, err = w.moveBranch(ctx, checkout.Repository, kanban.Fetch{Branch: w.Task.BranchName, Base: tip, Commit: result.Commit}, earlier)
		}
		if err == nil && result.HasOtherCommits {
			return fmt.Errorf("the copy has commits that are not on %s, and only that branch is fetched", w.Task.BranchName)
		}
		return err
	}
	err = w.withCheckout(ctx, fetchFromCopy)
	if errors.Is(err, berth.ErrUnsupported) { // the run began before an upgrade, and a stop replaces its guest
		if err := w.sandbox.Stop(ctx); err != nil {
			return fetch, err
		}
		err = w.withCheckout(ctx, fetchFromCopy)
	}
	return fetch, err
}

// moveBranch moves fetch.Branch from fetch.Base to fetch.Commit. It creates another branch instead
// if that one is checked out, or if the move would drop a commit that no earlier fetch added.
func (w *Worker) moveBranch(
	ctx context.Context, repository hostgit.Repository, fetch kanban.Fetch, earlier []kanban.Fetch,
) (kanban.Fetch, error) {
	tip := fetch.Base
	allowsRewrite := false
	if index := slices.IndexFunc(earlier, func(f kanban.Fetch) bool { return f.Branch == fetch.Branch && f.Commit == tip }); index >= 0 {
		fetch.Base = earlier[index].Base
		// The worker has amended or rebased only its own commits. An event from 1.0 has no Commit, and matches only a deleted branch.
		allowsRewrite = fetch.Base == "" || repository.IsAncestor(ctx, fetch.Base, fetch.Commit)
	}
	isContained := fetch.Commit == tip || !allowsRewrite && repository.IsAncestor(ctx, fetch.Commit, tip)
	if isContained || repository.MoveBranch(ctx, fetch.Branch, fetch.Commit, allowsRewrite && tip != "") == nil {
		return fetch, nil
	}
	fetch.Branch = fmt.Sprintf("%s-%s-run%d", w.Task.BranchName, w.Task.ID, w.Run.ID)
	if err := repository.MoveBranch(ctx, fetch.Branch, fetch.Commit, false); err != nil {
		return kanban.Fetch{}, err
	}
	return fetch, nil
}
