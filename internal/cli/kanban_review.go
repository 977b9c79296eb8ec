package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

func (k *boardApp) newDiffVerb() *cobra.Command {
	var into string
	var showsStat bool
	run := func(ctx context.Context, args []string) error {
		diff, err := manager.DiffTask(ctx, k.board, args[0], into, !showsStat)
		switch {
		case err != nil:
			return err
		case k.json:
			return k.printJSON(diff)
		case showsStat:
			err = k.printChanges(convertBranchFiles(diff.BranchChanges))
		default:
			err = k.printPatch(ctx, diff.Patch)
		}
		k.warnOfBranch(diff.BranchChanges)
		return err
	}
	cmd := k.newVerb("diff ID", "Show the committed changes of a worktree task, as a patch", cobra.ExactArgs(1), run)
	cmd.Flags().StringVar(&into, "into", "", "compare with this branch (default: the repository's current one)")
	cmd.Flags().BoolVar(&showsStat, "stat", false, "list the changed files, with their line counts")
	return cmd
}

func (k *boardApp) newMergeVerb() *cobra.Command {
	var request manager.TaskMergeRequest
	run := func(ctx context.Context, args []string) error {
		request.Actor = k.getActor()
		result, err := manager.MergeTask(ctx, k.board, k.newWarningLogger(), args[0], request)
		if err != nil {
			return err
		}
		if len(result.Conflicts) > 0 {
			return k.reportTaskConflicts(result)
		}
		k.warnOfBranch(result.Changes)
		return k.printResult(result, "%s is merged into %s, at %.12s; %s is %s",
			result.Changes.Branch, result.Changes.Into, result.Commit, result.Task.ID, describeStatus(result.Task))
	}
	cmd := k.newVerb("merge ID", "Merge a worktree task's branch, and complete its review", cobra.ExactArgs(1), run)
	cmd.Long = `Merge a worktree task's branch into the repository's current one, and complete the
task if it is in review. Your uncommitted changes stay as they are.

A conflict exits 1 and changes nothing in the repository. With --send-back, the task's
implementer gets your branch and the list of files; merge again when it has finished.

The task must be in review, done or archived, and the --into branch need not be checked
out. A merge is a fast-forward if possible. A merge commit needs git 2.38, and is signed
if commit.gpgsign is set. No hook runs, and no submodule's files are updated. If the
merge would overwrite an uncommitted, untracked or ignored file, it changes nothing.`
	cmd.Flags().StringVar(&request.Into, "into", "", "merge into this branch (default: the repository's current one)")
	cmd.Flags().StringVar(&request.Commit, "expect", "", "merge only if the task's branch is at this `COMMIT`, from diff --json")
	cmd.Flags().BoolVar(&request.SendBack, "send-back", false, "after a conflict, queue the task for its worker to resolve it")
	return cmd
}

func (k *boardApp) reportTaskConflicts(result manager.TaskMergeResult) error {
	if err := k.printIfJSON(result, nil); err != nil {
		return err
	}
	for _, path := range result.Conflicts {
		k.printNotices("conflict: " + path)
	}
	if result.SentBack {
		k.printNotices(fmt.Sprintf("nothing was merged; %s is %s, for its worker to resolve this", result.Task.ID, describeStatus(result.Task)))
	} else {
		k.printNotices("nothing was merged; with --send-back, the task's worker resolves this")
	}
	return exitConflict
}

func convertBranchFiles(changes kanban.BranchChanges) []berth.ProjectChange {
	files := make([]berth.ProjectChange, len(changes.Files))
	for i, file := range changes.Files {
		files[i] = berth.ProjectChange(file)
	}
	return files
}

func (k *boardApp) warnOfBranch(changes kanban.BranchChanges) {
	k.warnOfChanges(convertBranchFiles(changes))
	if changes.Warning != "" {
		k.printNotices("warning: " + changes.Warning)
	}
}

// printBranchChanges prints the sections of show that list a task's commits and files.
func (k *boardApp) printBranchChanges(changes kanban.BranchChanges) error {
	defer k.warnOfBranch(changes)
	if changes.CommitCount == 0 {
		return nil
	}
	var lines []string
	for _, commit := range changes.Commits {
		lines = append(lines, fmt.Sprintf("%.12s  %s", commit.ID, commit.Subject))
	}
	if omittedCount := changes.CommitCount - len(changes.Commits); omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omittedCount))
	}
	state := "not merged"
	if changes.Merged {
		state = "merged"
	}
	k.printSection(fmt.Sprintf("Commits on %s, %s into %s", changes.Branch, state, changes.Into), strings.Join(lines, "\n"))
	if len(changes.Files) > 0 {
		_, _ = fmt.Fprintln(k.stdout)
	}
	return k.printChanges(convertBranchFiles(changes))
}
