package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newPauseCommand() *cobra.Command {
	return a.addPauseAction(manager.BulkPause, (*berth.Sandbox).Pause, &cobra.Command{
		Use:   "pause [TASK...]",
		Short: "Freeze a sandbox's processes",
		Long: `Freeze a sandbox's processes. They keep their memory, and "berth resume" continues them.
Until then a call to the sandbox fails, unless the sandbox has --auto-resume.
An idle stop and "berth reap" skip it. A reboot ends its processes, and it stays paused.`,
		Example: "  berth pause api\n  berth pause --label run=17",
	})
}

func (a *app) newResumeCommand() *cobra.Command {
	return a.addPauseAction(manager.BulkResume, (*berth.Sandbox).Resume, &cobra.Command{
		Use:     "resume [TASK...]",
		Short:   "Continue a paused sandbox's processes",
		Long:    "Continue a paused sandbox's processes. A stopped sandbox is started.",
		Example: "  berth resume api\n  berth resume --label run=17",
	})
}

func (a *app) addPauseAction(
	action manager.BulkAction, run func(*berth.Sandbox, context.Context) error, cmd *cobra.Command,
) *cobra.Command {
	selection := a.addBulkFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return selection.run(args, action, nil, func() error {
			return a.withExisting(func(s *berth.Sandbox) error { return run(s, cmd.Context()) })
		})
	}
	return cmd
}
