package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newJobsSignalCommand() *cobra.Command {
	var cmd *cobra.Command
	sendSignal := func(ctx context.Context, s *berth.Sandbox, id string, rest []string) error {
		if len(rest) == 0 {
			return newUsageError(cmd, "expected `berth jobs signal ID SIGNAL`")
		}
		signal, err := manager.ParseSignal(rest[0])
		if err != nil {
			return err
		}
		return a.printIfJSON(s.SignalJob(ctx, id, signal))
	}
	cmd = a.newJobVerb("signal ID SIGNAL", "Send a signal to a job's own process", 2, sendSignal)
	cmd.Example = "  berth jobs signal $id HUP"
	a.addJSONFlag(cmd)
	return cmd
}
