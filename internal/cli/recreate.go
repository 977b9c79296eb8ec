package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newRecreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recreate",
		Short: "Apply changed settings, and keep files and packages",
		Long: `Recreate a sandbox with the current config and these flags, which are stored
with it. Its processes end. Its files, packages and shell state stay.

A new image starts without the old packages and shells, so the old sandbox is first
saved as a snapshot. Where packages or shells would be lost, this asks first.`,
		Example: "  berth recreate\n  berth recreate --task api --image node:24 --network open",
		Args:    rejectTaskArgument,
	}
	apply := a.addSettingFlags(cmd)
	confirm := a.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := apply(); err != nil {
			return err
		}
		return a.withExisting(func(s *berth.Sandbox) error {
			request := impact.Request{Operation: impact.Recreate}
			plan, err := manager.PlanOperation(a.options, request)
			if err != nil {
				return err
			}
			if plan.DeletesAny(impact.KindPackages, impact.KindShellState) {
				if err := confirm.confirmOperation(cmd.Context(), request, "recreate the sandbox"); err != nil {
					return err
				}
			}
			return s.Recreate(cmd.Context())
		})
	}
	return cmd
}
