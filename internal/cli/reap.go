package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

func (a *app) newReapCommand() *cobra.Command {
	var reapOptions maintenance.ReapOptions
	cmd := &cobra.Command{
		Use:   "reap",
		Short: "Remove containers that exited long ago, and keep their data",
		Long: `Remove this profile's containers that exited long ago, and the resources of killed
clients. A sandbox is parked first: its next call restores it with its files and
packages. This also runs automatically, unless docker_orphan_reaper is false.

A container whose record is missing, as after a change of sandbox_dir, is parked too.
It also deletes expired sandboxes, and the files in BERTH_HOME/cache that are 30 days
old, except the newest guest.

Each park adds an image layer. The ninth flattens the image, which then shares no disk
space with the original. So does any park if the engine has deleted the original, or if
docker_extra_args sets variables.`,
		Example: "  berth reap --dry-run\n  berth reap --older-than 0s",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("older-than") {
				reapOptions.OlderThan = max(reapOptions.OlderThan, time.Nanosecond)
			}
			profile, err := sandbox.LoadProfile(sandbox.Options(a.options))
			if err != nil {
				return err
			}
			reaped, err := maintenance.Reap(cmd.Context(), profile, reapOptions)
			return a.printPartialResult(len(reaped), err, func() error { return a.printReaped(reaped, reapOptions.DryRun) })
		},
	}
	cmd.Flags().BoolVarP(&reapOptions.DryRun, "dry-run", "n", false, "only show what would be done")
	cmd.Flags().Var((*duration)(&reapOptions.OlderThan), "older-than",
		"select containers that exited at least this long ago (default twice lifetime_seconds, and at least 2m)")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printReaped(reaped []maintenance.Reaped, dryRun bool) error {
	if a.json {
		return a.printJSON(reaped)
	}
	if len(reaped) == 0 {
		a.printNotices("there is nothing to reap")
		return nil
	}
	rows := [][]string{{"ACTION", "WHAT", "TASK", "NAME"}}
	for _, r := range reaped {
		action := map[string]string{"park": "parked", "remove": "removed"}[r.Action]
		if dryRun {
			action = "would " + r.Action
		} else if r.Error != "" {
			action = "failed to " + r.Action
		}
		rows = append(rows, []string{action, r.What, fmt.Sprintf("%.60s", cmp.Or(r.Task, "-")), r.Name})
	}
	return a.printTable(rows)
}
