package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

// exitConflict is the exit code of an apply or a sync that has found a conflict.
const exitConflict = exitCode(1)

func (a *app) newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Merge a sandbox's changes into the project",
		Long: `Merge the changes that "berth diff" shows into the project's working tree, with
what you have changed there meanwhile. A conflict exits 1 and changes nothing.
It follows files that either side has renamed. An interrupted apply is rolled back,
after a power failure by the sandbox's next command.

It takes what is checked out in the sandbox. For the work of another branch or
worktree, commit it and merge that branch there first.

With --branch, the working tree stays as it is. The branch gets the sandbox's
commits, and one more for its uncommitted changes. With a PATH it gets a single commit.

  - A commit of a file in which you had uncommitted edits includes those edits.
  - It is a conflict if the branch is checked out, has other commits, or has a
    name that git cannot create, such as agent when agent/a exists.
  - LFS content comes with the commits. A submodule's commits go to its
    refs/berth/branches/NAME, and its uncommitted changes are omitted.`,
		Example: "  berth apply --task a\n  berth apply go.mod go.sum\n  berth apply --branch agent/rename",
	}
	branch := cmd.Flags().String("branch", "", "put the work on this branch, as commits")
	versions := cmd.Flags().StringSlice("expect", nil, "apply only if the changes have exactly these `VERSIONS`, from diff --json")
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var result berth.MergeResult
		err := a.withProjectCopy(cmd, args, func(sandbox *berth.Sandbox, paths []string) (err error) {
			result, err = sandbox.Apply(cmd.Context(), berth.ApplyOptions{Paths: paths, Branch: *branch, Versions: *versions})
			if err == nil && len(result.Changes) == 0 && len(paths) == 0 && *branch == "" {
				a.reportWorkOutsideHead(cmd.Context())
			}
			return err
		})
		if *branch != "" {
			return a.reportMerge(result, err, "nothing was changed")
		}
		return a.reportMerge(result, err, "nothing was applied; `berth sync --markers` lets you resolve this in the sandbox, "+
			"and `berth apply --branch NAME` with git")
	}
	return cmd
}

// reportMerge prints the result of an apply or a sync, and after its conflicts, conflictAdvice.
func (a *app) reportMerge(result berth.MergeResult, mergeErr error, conflictAdvice string) (err error) {
	hasConflicts := errors.Is(mergeErr, berth.ErrMergeConflict)
	switch {
	case mergeErr != nil && !hasConflicts:
		return mergeErr
	case a.json:
		err = a.printJSON(result)
	default:
		err = a.printChanges(result.Changes)
		a.warnOfChanges(result.Changes)
	}
	const maxPrintedConflicts = 20
	for _, conflict := range result.Conflicts[:min(len(result.Conflicts), maxPrintedConflicts)] {
		a.printNotices(fmt.Sprintf("conflict: %s: %s", conflict.Path, conflict.Reason))
	}
	if omittedCount := len(result.Conflicts) - maxPrintedConflicts; omittedCount > 0 {
		a.printNotices(fmt.Sprintf("and %d more, which --json lists", omittedCount))
	}
	switch {
	case err != nil:
	case hasConflicts:
		a.printNotices(conflictAdvice)
		return exitConflict
	case result.Branch != "":
		a.printNotices(fmt.Sprintf("the branch %s is at %.12s", result.Branch, result.Commit))
	case len(result.Changes) == 0:
		a.printNotices("no file needed a change")
	}
	return err
}
