package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

func (a *app) newPruneCommand() *cobra.Command {
	var dryRun, discardUnsaved bool
	olderThan := duration(30 * 24 * time.Hour)
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete unused sandboxes",
		Long: `Delete the sandboxes that no client has used for a time, with their files and
snapshots, and the files that removed ones left. It shows them and asks first.

It keeps a sandbox in which something is running, one that a task on a board still
needs, and one with unsaved work in a git repository. It also keeps one that is
paused, or is used while you confirm. BERTH_TASK limits it to one task, as --task does.

It starts a stopped sandbox to check a copied project. Work from "berth apply --branch"
counts as saved while a branch or tag of yours contains its commit.

The listed sizes exclude the image, the engine's volumes, files on a remote backend
and directories that you cannot list.`,
		Example: "  berth prune --older-than 7d\n  berth prune --dry-run --json",
		Args:    rejectTaskArgument,
	}
	cmd.Flags().Var(&olderThan, "older-than", "how long a sandbox must have been unused, such as 12h or 7d")
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only show what would be deleted")
	cmd.Flags().StringVar(&a.options.Task, "task", "", "consider only the sandboxes of this task id")
	addDiscardUnsavedFlag(cmd, &discardUnsaved)
	a.addJSONFlag(cmd)
	confirm := a.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		request := manager.PruneRequest{OlderThan: time.Duration(olderThan), DiscardUnsaved: discardUnsaved}
		plan, err := manager.PlanPrune(cmd.Context(), a.options, request)
		if err != nil {
			return err
		}
		if len(plan.Selected)+len(plan.Retained) == 0 && plan.ListError == nil && !a.json {
			a.printNotices("no sandbox has been unused for that long")
		}
		for _, retained := range plan.Retained {
			name := fmt.Sprintf("%.80q", retained.Task)
			if retained.Mount != "" { // each project may have a task of that name
				name += " in " + retained.Mount
			}
			a.printNotices(fmt.Sprintf("kept %s: %s", name, retained.Reason))
		}
		if dryRun || len(plan.Selected) == 0 {
			return a.printPartialResult(len(plan.Selected), plan.ListError, func() error { return a.printUnused(plan.Selected) })
		}
		return a.executePrune(cmd.Context(), plan, confirm)
	}
	return cmd
}

func (a *app) executePrune(ctx context.Context, plan manager.PrunePlan, confirm *confirmation) error {
	if !a.json {
		if err := a.printUnused(plan.Selected); err != nil {
			return err
		}
	}
	if err := confirm.requestConsent(ctx, "delete "+formatTotal(plan.Selected), formatPlan(plan.Plan)...); err != nil {
		return err
	}
	pruned, err := plan.Execute(ctx)
	return a.printPartialResult(len(pruned), cmp.Or(err, plan.ListError), func() error {
		if a.json {
			return a.printJSON(pruned)
		}
		a.printNotices("deleted " + formatTotal(pruned))
		return nil
	})
}

func addDiscardUnsavedFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "discard-unsaved", false, "also delete what is kept because it holds unsaved work")
}

func formatTotal(unused []maintenance.Unused) string {
	var size int64
	for _, one := range unused {
		size += one.Size
	}
	return humanize.FormatCount(len(unused), "sandbox") + " of " + humanize.FormatSize(size)
}

func (a *app) printUnused(unused []maintenance.Unused) error {
	if a.json {
		return a.printJSON(unused)
	}
	if len(unused) == 0 {
		return nil
	}
	rows := [][]string{{"TASK", "BACKEND", "STATE", "UNUSED", "SIZE", "MOUNT"}}
	for _, u := range unused {
		rows = append(rows, []string{
			fmt.Sprintf("%.60s", u.Task), u.Backend, string(u.State), formatAge(u.LastUsed), humanize.FormatSize(u.Size), cmp.Or(u.Mount, "-"),
		})
	}
	return a.printTable(rows)
}
