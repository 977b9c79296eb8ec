package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
)

func (a *app) newResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset",
		Short:   "Reset a sandbox to its image",
		Long:    "Start a sandbox from its image again, with new shells and no processes. It keeps\n/workspace and /root unless given --purge.",
		Example: "  berth reset --yes\n  berth reset --purge --task api",
		Args:    rejectTaskArgument,
	}
	purge := addPurgeFlag(cmd)
	confirm := a.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withExisting(func(s *berth.Sandbox) error {
			request := impact.Request{Operation: impact.Reset}
			if *purge {
				request.Operation = impact.ResetPurge
			}
			if err := confirm.confirmOperation(cmd.Context(), request, "reset the sandbox"); err != nil {
				return err
			}
			return s.Reset(cmd.Context(), berth.ResetOptions{Purge: *purge})
		})
	}
	return cmd
}

func addPurgeFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("purge", false, "delete /workspace and /root too, but never a directory that you mounted")
}
