package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

func (a *app) newSyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Merge the project's newer changes into a sandbox's copy",
		Long: `Merge what has changed in the project into the copy of a sandbox created with
--copy-cwd, and give its repository your new commits. A conflict exits 1 and
changes nothing, unless you pass --markers.

  - The copy gets your new branches and tags. Its other branches, such as origin/main,
    are fast-forwarded to yours if possible.
  - It gets the git settings that you have changed, except core.*.
  - When your HEAD has moved, the copy gets your HEAD and index, if you have applied or
    merged the changes of its own commits. Those stay under refs/berth/replaced/ there.
  - Otherwise, or if the sandbox has switched branches, your changes arrive as uncommitted
    edits, and your branch as host/BRANCH. Commit those edits before you merge it there.`,
		Example: "  berth sync --task a\n  berth sync --markers\n  berth sync --include .env",
		Args:    rejectTaskArgument,
	}
	markers := cmd.Flags().Bool("markers", false, "merge in spite of conflicts, and leave conflict markers in the sandbox's files")
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var result berth.MergeResult
		err := a.withProjectCopy(cmd, nil, func(sandbox *berth.Sandbox, _ []string) (err error) {
			result, err = sandbox.Sync(cmd.Context(), berth.SyncOptions{Markers: *markers})
			return err
		})
		if *markers {
			return a.reportMerge(result, err, "the rest was merged; resolve the conflicts in the sandbox")
		}
		return a.reportMerge(result, err, "nothing was changed; --markers merges the rest, and marks the conflicts in the sandbox's files")
	}
	return cmd
}
