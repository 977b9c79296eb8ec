package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/service"
)

func (a *app) newGatewayCommand() *cobra.Command {
	install := func(ctx context.Context, home config.Home) error { _, err := service.Install(ctx, home); return err }
	cmd := newParentCommand("gateway", "Run the process that dispatches the boards and serves the API",
		a.newGatewayRunCommand(),
		a.newGatewayVerb("start", "Keep the gateway running, across crashes and reboots", service.Start),
		a.newGatewayVerb("stop", "Stop the gateway, also across reboots; its workers keep running", service.Stop),
		a.newGatewayVerb("restart", "Restart the gateway, unless it was stopped", service.Restart),
		a.newGatewayVerb("status", "Show whether the gateway runs, and under which manager", nil),
		a.newGatewayVerb("install", "Install the gateway's service, without starting it", install),
		a.newGatewayVerb("uninstall", "Stop the gateway, and remove its service", service.Uninstall),
	)
	cmd.Example = "  berth gateway start\n  berth gateway status --all\n  berth -p coder gateway stop"
	return cmd
}

// gatewayDetails holds the help text that follows a gateway verb's summary, by the verb's name.
var gatewayDetails = map[string]string{
	"start": `This and restart rewrite the service with the path of berth and these variables from
your shell: PATH, BERTH_DOCKER_BINARY, BERTH_GUEST, DOCKER_HOST, DOCKER_CONTEXT,
DOCKER_CONFIG, DOCKER_CERT_PATH, DOCKER_TLS_VERIFY, CONTAINER_HOST, KUBECONFIG, and those
for certificates and the time zone. Put any other variable in the profile's .env.`,

	"stop": `It also stops a gateway from "gateway run", with 20 seconds between SIGTERM and SIGKILL.
The profile's gateway_state.json records the stop as desired_state.`,

	"status": `The states are starting, running, draining, stopped, and these:

  degraded     It runs with the error that is shown. If changed settings are invalid,
               it keeps the previous ones.
  failed       It exited with 78, and is not restarted: its settings are invalid, or the
               profile already has a gateway.
  restarting   It exited otherwise. It restarts at once the first time, then after 2, 4, 8
               and up to 60 seconds. A run of a minute resets the delay.`,

	"uninstall": `In Berth's container image, the next boot creates the service again.`,
}

// newGatewayVerb makes a command that does something, if action is not nil, and then prints the status.
func (a *app) newGatewayVerb(use, short string, action func(context.Context, config.Home) error) *cobra.Command {
	var all bool
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		if all && cmd.Flags().Changed("profile") {
			return newConflictError(cmd, "--profile", "--all")
		}
		home, err := a.resolveHome()
		if err != nil {
			return err
		}
		if all {
			return a.forEachGateway(cmd.Context(), home, action)
		}
		if action != nil {
			if err := action(cmd.Context(), home); err != nil {
				return err
			}
		}
		s, err := service.GetStatus(cmd.Context(), home)
		if err != nil {
			return err
		}
		if hint := s.FormatHint(); action != nil && hint != "" {
			a.printNotices(hint)
		}
		return a.printGateway(s)
	}}
	addDetails(cmd, gatewayDetails[use])
	cmd.Flags().BoolVarP(&all, "all", "a", false, "for every profile")
	a.addJSONFlag(cmd)
	return cmd
}

// forEachGateway continues after a failure.
func (a *app) forEachGateway(ctx context.Context, top config.Home, action func(context.Context, config.Home) error) (failed error) {
	homes, err := top.ListProfiles()
	if err != nil {
		return err
	}
	var statuses []service.Status
	rows := [][]string{{"PROFILE", "STATE", "MANAGER", "PID", "UP", "WORKERS", "REASON"}}
	for _, home := range homes {
		var actionErr error
		if action != nil {
			actionErr = action(ctx, home)
		}
		s, err := service.GetStatus(ctx, home)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err = cmp.Or(err, actionErr); err != nil && !errors.Is(err, service.ErrStopped) {
			a.printNotices(home.Profile + ": " + err.Error())
			failed = exitCode(exitBerthFailed)
		}
		row := []string{s.Profile, s.State, s.Manager, "-", "-", "-", cmp.Or(s.Reason, "-")}
		if !s.Since.IsZero() {
			copy(row[3:], []string{strconv.Itoa(s.PID), formatAge(s.Since), strconv.Itoa(s.Workers)})
		}
		statuses = append(statuses, s)
		rows = append(rows, row)
	}
	if a.json {
		return cmp.Or(a.printJSON(statuses), failed)
	}
	return cmp.Or(a.printTable(rows), failed)
}

func (a *app) printGateway(s service.Status) error {
	if a.json {
		return a.printJSON(s)
	}
	state := s.State
	if !s.Since.IsZero() {
		state += fmt.Sprintf(" for %s, as process %d", formatAge(s.Since), s.PID)
	} else if !s.RetryAt.IsZero() {
		state += fmt.Sprintf(" in %v", time.Until(s.RetryAt).Round(time.Second))
	}
	manager := s.Manager
	switch {
	case s.Manager == service.None && s.Alive:
		manager += " (run by hand)"
	case s.Service != "":
		manager += " (" + s.Service + ")"
	case s.Manager != service.None:
		manager += " (not installed)"
	}
	rows := [][]string{{"Profile:", s.Profile}, {"State:", state}, {"Reason:", s.Reason}, {"Desired:", s.Desired}, {"Manager:", manager}}
	if s.Alive {
		rows = append(rows, []string{"Workers:", strconv.Itoa(s.Workers)})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Parts)) {
		part := s.Parts[name]
		rows = append(rows, []string{"  " + name + ":", cmp.Or(part.ErrorMessage, part.Address, part.State)})
	}
	return a.printProperties(append(rows, []string{"Log:", s.Log}))
}
