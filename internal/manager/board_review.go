package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/hostgit"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// maxListedCommits bounds kanban.BranchChanges.Commits.
const maxListedCommits = 100

// taskBranch is a worktree task's branch, and the branch that it is compared with.
type taskBranch struct {
	task       kanban.Task
	repository hostgit.Repository
	name, tip  string
	// target has no Ref if it is a detached HEAD, and no Commit if it is a branch with none.
	target  hostgit.Head
	fetches []kanban.Fetch
	merges  []kanban.Merge
	// isUnfetched means that the last run left commits in its copy, and isOutdated that they may belong on the branch.
	isUnfetched, isOutdated, hasWorker bool
	unfinishedParent                   string
	// uncommittedPaths names the files that the last run did not commit.
	uncommittedPaths string
}

// loadTaskBranch reads the task's branch, and the branch into, which defaults to the repository's current one.
func loadTaskBranch(ctx context.Context, board *kanban.Board, id, into string) (branch taskBranch, err error) {
	err = board.View(ctx, func(tx *kanban.Tx) (err error) {
		var lastRun int64 // of a worker, and not of a person who has claimed or completed the task
		branch.task, err = tx.Task(id)
		branch.name = tx.GetResultBranch(branch.task)
		branch.fetches = tx.ListFetches(id)
		branch.merges = tx.ListMerges(id)
		branch.isUnfetched = tx.HasUnfetchedCommits(id)
		branch.isOutdated = tx.IsBranchOutdated(id)
		for _, run := range tx.ListRuns(id) {
			branch.hasWorker = branch.hasWorker || run.Worker.MayBeAlive()
			if run.Worker != "" {
				lastRun = run.ID
			}
		}
		branch.uncommittedPaths = tx.DescribeUncommittedChanges(id, lastRun)
		branch.unfinishedParent = tx.UnfinishedParent(id)
		return err
	})
	if err != nil {
		return branch, err
	}
	if branch.task.WorkspaceKind != kanban.Worktree {
		return branch, wire.Errorf(wire.Invalid, "%s has a %s workspace, and only a worktree has a branch", id, branch.task.WorkspaceKind)
	}
	if branch.repository, err = hostgit.OpenRepositoryOrBare(ctx, branch.task.Repository); err != nil {
		return branch, err
	}
	refs, err := branch.repository.ReadRefs(ctx)
	if err != nil {
		return branch, err
	}
	branch.target = refs.Head
	if ref := hostgit.BranchPrefix + into; into != "" && ref != refs.Head.Ref {
		branch.target = hostgit.Head{Ref: ref, Commit: refs.IDs[ref]}
		if branch.target.Commit == "" {
			return branch, wire.Errorf(wire.NotFound, "%s has no branch %.200q", branch.task.Repository, into)
		}
	}
	branch.tip = refs.IDs[hostgit.BranchPrefix+branch.name]
	if count := len(branch.fetches); branch.tip == "" && count > 0 { // a branch is usually deleted once it has been merged
		if commit := branch.fetches[count-1].Commit; branch.repository.IsAncestor(ctx, commit, branch.target.Commit) {
			branch.tip = commit
		}
	}
	if branch.tip == "" {
		return branch, wire.Errorf(wire.NotFound, "%s has no branch %s; a run of the task creates it", branch.task.Repository, branch.name)
	}
	return branch, nil
}

func (b taskBranch) getIntoName() string {
	return cmp.Or(strings.TrimPrefix(b.target.Ref, hostgit.BranchPrefix), "HEAD")
}

// findBase returns the commit after which the task's changes start, or "" if they start with the first commit.
func (b taskBranch) findBase(ctx context.Context) (base string, isMerged bool, err error) {
	if b.target.Commit == "" {
		return "", false, nil
	}
	base, err = b.repository.Run(ctx, "merge-base", b.target.Commit, b.tip)
	if hostgit.GetExitCode(err) == 1 {
		return "", false, nil
	}
	if err != nil || base != b.tip {
		return base, false, err
	}
	if index := slices.IndexFunc(b.merges, func(merge kanban.Merge) bool { return merge.Commit == b.tip }); index >= 0 {
		return b.merges[index].Base, true, nil
	}
	if count := len(b.fetches); count > 0 && b.fetches[count-1].Commit == b.tip { // the user has merged it with git
		base = b.fetches[count-1].Base
	}
	return base, base != b.tip, nil
}

// describe lists the branch's commits and files. Unless patch is nil, it writes the changes there.
func (b taskBranch) describe(ctx context.Context, patch io.Writer) (changes kanban.BranchChanges, err error) {
	changes = kanban.BranchChanges{Branch: b.name, Commit: b.tip, Into: b.getIntoName(), Commits: []kanban.BranchCommit{}}
	if b.isUnfetched {
		changes.Warning = "the task's copy has commits that were not fetched; its last " + kanban.BranchNotFetched + " event says why"
	} else if b.uncommittedPaths != "" {
		changes.Warning = "the task's last run left uncommitted changes in its workspace, which a merge omits: " + b.uncommittedPaths
	}
	if changes.Base, changes.Merged, err = b.findBase(ctx); err != nil {
		return changes, err
	}
	revisions := []string{b.tip}
	if changes.Base != "" {
		revisions = append(revisions, "^"+changes.Base)
	}
	count, err := b.repository.Run(ctx, slices.Concat([]string{"rev-list", "--count"}, revisions, []string{"--"})...)
	if err != nil {
		return changes, err
	}
	changes.CommitCount, _ = strconv.Atoi(count) // git prints a number
	listArgs := []string{"rev-list", "--max-count=" + strconv.Itoa(maxListedCommits), "--format=%H%x00%an%x00%s"}
	output, err := b.repository.Run(ctx, slices.Concat(listArgs, revisions, []string{"--"})...)
	if err != nil {
		return changes, err
	}
	for line := range strings.SplitSeq(output, "\n") {
		if fields := strings.SplitN(line, "\x00", 3); len(fields) == 3 {
			subject := fmt.Sprintf("%.1000s", fields[2])
			changes.Commits = append(changes.Commits, kanban.BranchCommit{ID: fields[0], Author: fields[1], Subject: subject})
		}
	}
	changes.Files, err = projectcopy.DiffCommits(ctx, b.repository, changes.Base, b.tip, patch)
	return changes, err
}

// ShowTask is dispatch.ShowTask with the changes of a worktree task that has run.
func ShowTask(ctx context.Context, board *kanban.Board, id string) (kanban.Detail, error) {
	detail, err := dispatch.ShowTask(ctx, board, id)
	if err != nil || detail.Task.WorkspaceKind != kanban.Worktree || len(detail.Runs) == 0 {
		return detail, err
	}
	diff, err := DiffTask(ctx, board, id, "", false)
	if err != nil { // the task is shown even if its repository is gone
		detail.ChangesError = err.Error()
	} else {
		detail.Changes = &diff.BranchChanges
	}
	return detail, nil
}

// TaskDiff is the result of DiffTask.
type TaskDiff struct {
	kanban.BranchChanges
	Patch string `json:"patch,omitempty" doc:"The changes in git's format. Text that is not UTF-8 is not exact in JSON."`
}

// DiffTask describes what merging a worktree task brings to the branch into, which defaults to the repository's current one.
func DiffTask(ctx context.Context, board *kanban.Board, id, into string, includesPatch bool) (diff TaskDiff, err error) {
	branch, err := loadTaskBranch(ctx, board, id, into)
	if err != nil {
		return diff, err
	}
	var patch strings.Builder
	var output io.Writer
	if includesPatch {
		output = &patch
	}
	diff.BranchChanges, err = branch.describe(ctx, output)
	diff.Patch = patch.String()
	return diff, err
}

// TaskMergeRequest adjusts MergeTask.
type TaskMergeRequest struct {
	Into     string `json:"into" doc:"The branch to merge into. It defaults to the repository's current one."`
	SendBack bool   `json:"send_back" doc:"After a conflict, queue the task for its implementer to resolve it."`
	Actor    string `json:"actor"`
	Commit   string `json:"commit" doc:"The commit that was reviewed. If the task's branch is at another, nothing is merged."`
}

// TaskMergeResult is what MergeTask has done.
type TaskMergeResult struct {
	Task    kanban.Task          `json:"task"`
	Changes kanban.BranchChanges `json:"changes"`
	// Commit is the tip of the branch Changes.Into after the merge.
	Commit    string   `json:"commit,omitempty"`
	Conflicts []string `json:"conflicts" doc:"The paths that cannot be merged. If there are any, the repository is unchanged."`
	SentBack  bool     `json:"sent_back"`
}

// checkMergeable refuses a task whose branch may still change, or that could not be completed.
func (b taskBranch) checkMergeable() error {
	switch task := b.task; {
	case task.Status != kanban.Review && !task.Status.IsFinished():
		return wire.Errorf(wire.Conflict, "cannot merge %s, which is %s; it must be review, done or archived", task.ID, task.Status)
	case b.hasWorker:
		return wire.Errorf(wire.Conflict, "the worker of %s has not exited, so its commits are not fetched yet; try again", task.ID)
	case task.Status == kanban.Review && b.unfinishedParent != "":
		return wire.Errorf(wire.Conflict, "cannot merge %s, which waits for %s; finish that first, or unlink it", task.ID, b.unfinishedParent)
	case b.isOutdated:
		return wire.Errorf(wire.Conflict, "%s has commits that were not fetched, as `berth kanban show` explains; "+
			"run it again, or merge what %s has with git", task.ID, b.name)
	case b.target.Ref == "":
		return wire.Errorf(wire.Conflict, "the HEAD of %s is detached; name a branch with --into", task.Repository)
	case b.getIntoName() == b.name:
		return wire.Errorf(wire.Conflict, "%s is the task's own branch; name another with --into", b.name)
	}
	return nil
}

// MergeTask merges a worktree task's branch into another, and completes a task that is in review. A conflict is no error.
// After an interruption, a second call does what is left. log may be nil.
func MergeTask(
	ctx context.Context, board *kanban.Board, log *slog.Logger, id string, request TaskMergeRequest,
) (result TaskMergeResult, err error) {
	branch, err := loadTaskBranch(ctx, board, id, request.Into)
	if err != nil {
		return result, err
	}
	if err := branch.checkMergeable(); err != nil {
		return result, err
	}
	if request.Commit != "" && request.Commit != branch.tip {
		return result, wire.Errorf(wire.Conflict, "nothing was merged, because %s is at %s, and not at the reviewed commit %.64s",
			branch.name, branch.tip, request.Commit)
	}
	result = TaskMergeResult{Task: branch.task, Conflicts: []string{}}
	if result.Changes, err = branch.describe(ctx, nil); err != nil {
		return result, err
	}
	if result.Changes.CommitCount == 0 && len(branch.fetches) == 0 {
		return result, wire.Errorf(wire.Conflict, "%s has no commit to merge; uncommitted files stay in its workspace", id)
	}
	commit, conflictPaths, err := branch.repository.MergeCommits(ctx, hostgit.MergeRequest{
		Ours: branch.target.Commit, Theirs: branch.tip, FollowsSigning: true,
		Message: fmt.Sprintf("Merge branch '%s'\n\n%s", branch.name, branch.task.Title),
	})
	if err != nil {
		return result, err
	}
	if len(conflictPaths) > 0 {
		result.Conflicts = conflictPaths
		if request.SendBack {
			result.Task, err = branch.sendBack(ctx, board, log, request.Actor, conflictPaths)
			result.SentBack = err == nil
		}
		return result, err
	}
	if commit != branch.target.Commit {
		err = branch.repository.FastForward(ctx, branch.getIntoName(), commit)
	}
	if errors.Is(err, hostgit.ErrWorkTreeRefused) {
		return result, wire.Errorf(wire.Conflict, "nothing was merged, because %v", err)
	}
	if err != nil {
		return result, err
	}
	result.Commit = commit
	result.Changes.Merged = true
	err = dispatch.ApplyTransition(context.WithoutCancel(ctx), board, log, func(tx *kanban.Tx) (err error) {
		if commit != branch.target.Commit {
			tx.RecordMerge(id, request.Actor, kanban.Merge{Into: branch.getIntoName(), Commit: branch.tip, Base: result.Changes.Base})
		}
		if result.Task, err = tx.Task(id); err == nil && result.Task.Status == kanban.Review {
			result.Task, err = tx.Move(id, kanban.Move{Action: kanban.Complete, Actor: request.Actor})
		}
		return err
	})
	if err != nil {
		return result, fmt.Errorf("%s was merged, and the board was not updated: %w", branch.name, err)
	}
	return result, nil
}

// sendBack queues the task for its implementer, with a comment that says how to resolve the conflicts.
func (b taskBranch) sendBack(
	ctx context.Context, board *kanban.Board, log *slog.Logger, actor string, conflictPaths []string,
) (task kanban.Task, err error) {
	paths := strings.ToValidUTF8(fmt.Sprintf("%.4000s", strings.Join(conflictPaths, ", ")), "?")
	reason := fmt.Sprintf("The branch cannot be merged into %[1]s. Run `git merge --allow-unrelated-histories origin/%[1]s`, "+
		"resolve the conflicts, and commit. They are in: %[2]s", b.getIntoName(), paths)
	if base, _, _ := b.findBase(ctx); base != "" {
		reason = strings.Replace(reason, " --allow-unrelated-histories", "", 1)
	}
	return RequestChanges(ctx, board, log, b.task.ID, ChangeRequest{Comment: reason, Actor: actor, ExpectedStatus: b.task.Status})
}
