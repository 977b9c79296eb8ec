package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/service/logs"
)

func (a *app) newLogsCommand() *cobra.Command {
	var query logs.Query
	var follow bool
	cmd := &cobra.Command{
		Use:       "logs [gateway|dashboard]",
		Short:     "Print the log of the profile's gateway, or of the supervised dashboard",
		Example:   "  berth logs -f\n  berth -p coder logs --level warn --lines 500",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"gateway", "dashboard"},
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := a.resolveHome()
			if err != nil {
				return err
			}
			log := logs.GatewayDir(home)
			if len(args) > 0 && args[0] == "dashboard" {
				if cmd.Flags().Changed("profile") {
					return newConflictError(cmd, "--profile", "the dashboard's log, which all profiles share")
				}
				log = logs.DashboardDir(home.Root)
			}
			if follow {
				return log.Follow(cmd.Context(), query, a.printLogEntry)
			}
			entries, err := log.Tail(query)
			if err == nil && len(entries) == 0 && query.Lines != 0 {
				a.printNotices(fmt.Sprintf("no log entries match in %s", log))
			}
			for i := 0; i < len(entries) && err == nil; i++ {
				err = a.printLogEntry(entries[i])
			}
			return err
		},
	}
	addDetails(cmd, `A gateway's log is BERTH_HOME/logs/gateways/PROFILE/current. It is rotated at 1 MB,
and 10 rotated files are kept.`)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "follow the log")
	cmd.Flags().IntVarP(&query.Lines, "lines", "n", 100, "how many of the newest lines to print; -1 is all")
	cmd.Flags().StringVar(&query.Level, "level", "", "the minimum level: debug, info, warn or error; a line without one is always shown")
	cmd.Flags().BoolVar(&a.json, "json", false, "print one JSON object a line")
	return cmd
}

func (a *app) printLogEntry(e logs.Entry) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(e)
	}
	var stamp string
	if !e.Time.IsZero() {
		stamp = e.Time.Format(time.DateTime + ".000 ")
	}
	_, err := fmt.Fprintf(a.stdout, "%s%-5s %s\n", stamp, strings.ToUpper(e.Level), escapeControls(strings.ReplaceAll(e.Text, "\t", "    ")))
	return err
}
