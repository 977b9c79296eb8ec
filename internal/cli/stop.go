package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop [TASK...]",
		Short: "Stop a sandbox, and keep its persistent files",
		Long: `Terminate a sandbox's processes. Its shell state and what it has on disk stay, and the next
command starts it again. What is in memory is deleted: /tmp, and with
container_persistent: false also /workspace and the home directory.
Given TASK, --label or --all, it asks first if it would delete more than /tmp.`,
		Example: "  berth stop --task api\n  berth stop api web\n  berth stop --all",
	}
	confirm := a.addYesFlag(cmd)
	selection := a.addBulkFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		confirmPlan := func(plan manager.BulkPlan) error {
			if !isDataLost(plan.Plan) {
				return nil
			}
			return confirm.confirmBulkPlan(cmd.Context(), "stop", plan)
		}
		return selection.run(args, manager.BulkStop, confirmPlan, func() error { return a.stopSandbox(cmd.Context()) })
	}
	return cmd
}

func isDataLost(plan impact.Plan) bool {
	return plan.DeletesAny(impact.KindWorkspace, impact.KindHome, impact.KindPackages)
}

func (a *app) stopSandbox(ctx context.Context) error {
	return a.withExisting(func(s *berth.Sandbox) error {
		if err := s.Stop(ctx); err != nil {
			return err
		}
		plan, err := manager.PlanOperation(a.options, impact.Request{Operation: impact.Stop})
		if err != nil {
			return err
		}
		if isDataLost(plan.Plan) {
			a.printNotices("stopping deleted: " + joinResources(plan.Deletes))
		}
		return nil
	})
}
