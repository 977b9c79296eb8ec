package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newRmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm [TASK...]",
		Short: "Remove sandboxes",
		Long: `Remove sandboxes. Unless given --purge, it keeps /workspace, /root and the
snapshots for the task's next sandbox, and "berth ls" lists those as removed.

With no TASK, --task, --label or --all, it removes the default task's sandbox.
In a script, put task ids after --, so that an empty list is an error.`,
		Example: `  berth rm --task api
  berth rm --label run=17 --purge
  berth rm --purge --yes -- "${tasks[@]}"`,
	}
	purge := addPurgeFlag(cmd)
	confirm := a.addYesFlag(cmd)
	selection := a.addBulkFlags(cmd)
	removeSingle := func() error {
		request := impact.Request{Operation: impact.Remove}
		if *purge {
			request.Operation = impact.RemovePurge
		}
		if err := confirm.confirmOperation(cmd.Context(), request, "remove the sandbox"); err != nil {
			return err
		}
		if confirm.yes || !*purge { // or the prompt has named it
			for _, reason := range manager.FindUnappliedWork(cmd.Context(), a.options) {
				a.printNotices(unsavedLabel + reason)
			}
		}
		if *purge {
			return berth.Purge(cmd.Context(), a.options)
		}
		return a.withExisting(func(s *berth.Sandbox) error { return s.Remove(cmd.Context(), berth.RemoveOptions{}) })
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action := manager.BulkRemove
		if *purge {
			action = manager.BulkPurge
		}
		confirmPlan := func(plan manager.BulkPlan) error { return confirm.confirmBulkPlan(cmd.Context(), "remove", plan) }
		return selection.run(args, action, confirmPlan, removeSingle)
	}
	return cmd
}
