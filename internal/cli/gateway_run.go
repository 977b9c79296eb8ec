package cli

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/image"
	"github.com/berth/berth/internal/service/logs"
)

func (a *app) newGatewayRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the profile's gateway in the foreground",
		Long: `Run the profile's gateway in the foreground. It dispatches the boards as they
change, removes abandoned sandboxes, and reloads its settings. Workers keep running
when it stops. It exits with 78 if its settings are invalid.`,
		Args: cobra.NoArgs,
	}
	serviceManager := cmd.Flags().String("manager", "", "the service manager that runs this")
	_ = cmd.Flags().MarkHidden("manager")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return convertExitCode(service.ExitCode(*serviceManager, a.runGateway(cmd.Context(), *serviceManager)))
	}
	return cmd
}

// runGateway returns the gateway's exit code, and logs the cause of a failure. serviceManager is empty for a run by hand.
func (a *app) runGateway(ctx context.Context, serviceManager string) int {
	home, err := a.resolveHome()
	if err != nil {
		a.printNotices(err.Error())
		return gateway.ExitConfig
	}
	output := a.stderr
	startErr := image.CheckGatewayUser()
	if startErr == nil {
		startErr = service.CheckNoGateway(ctx, home)
	}
	if startErr == nil || serviceManager != "" { // a refused run by hand does not write to the log of the running gateway
		output = service.OpenLogOutput(home, serviceManager, a.stderr)
	}
	if serviceManager != "" && service.BackOff(ctx, logs.GatewayDir(home), output) != nil {
		return 0 // ctx has ended
	}
	log := slog.New(slog.NewTextHandler(output, nil))
	if startErr != nil {
		log.Error(startErr.Error())
		return gateway.ExitConfig
	}
	err = gateway.Run(ctx, home, log, gateway.NewDispatcherPart(), gateway.NewReaperPart(), api.NewGatewayPart(getVersion()))
	if err == nil {
		return 0
	}
	log.Error(toSingleLine(err.Error()))
	if errors.As(err, new(*config.Error)) {
		return gateway.ExitConfig
	}
	return exitBerthFailed
}
