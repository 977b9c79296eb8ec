package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban/dispatch"
)

func (k *boardApp) newDispatchVerb() *cobra.Command {
	var isDryRun bool
	var maxWorkers, failures uint16
	cmd := k.newVerb("dispatch", "Record finished runs and start ready tasks, once", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			d, err := k.newDispatcher()
			if err != nil {
				return err
			}
			d.Policy.MaxPerBoard = cmp.Or(int(maxWorkers), d.Policy.MaxPerBoard)
			d.Policy.FailureLimit = cmp.Or(int(failures), d.Policy.FailureLimit)
			for _, warning := range d.Warnings {
				k.options.Warn(warning)
			}
			r, err := d.Tick(ctx, isDryRun)
			if err != nil {
				return err
			}
			if k.json {
				return k.printJSON(r)
			}
			return k.printTick(r)
		})
	cmd.Long = `Record the results of finished runs, and start ready tasks by priority and age, once.

With --json, these keys describe the runs that have ended and the tasks that have changed:

  completed, crashed, timed_out, stale, rate_limited, auto_blocked, reaped_terminal_workers
                              task ids
  auto_assigned_default       ids of the tasks that were given kanban.default_assignee
  reclaimed, promoted         counts

Every ready task appears under one of these keys:

  spawned                     {task_id, assignee, workspace}
  spawn_failed                {task_id, reason}
  skipped_unassigned          task ids
  skipped_nonspawnable        task ids; nonspawnable_reasons says why, by assignee:
                              no such profile, no worker, or invalid settings
  skipped_per_profile_capped  {task_id, assignee, current}
  respawn_guarded             {task_id, reason}: a cooldown, previous_worker_alive or parent_branch_pending
  skipped_at_capacity         {task_id, reason}, which names the limit`
	f := cmd.Flags()
	f.BoolVar(&isDryRun, "dry-run", false, "only show what would be done")
	f.Uint16Var(&maxWorkers, "max", 0, "the most tasks that may be running on this board (default kanban.max_spawn)")
	f.Uint16Var(&failures, "failure-limit", 0, "consecutive failures that block a task (default kanban.failure_limit)")
	return cmd
}

// maxPrintedPerKind is how many tasks with the same outcome are printed as text.
const maxPrintedPerKind = dispatch.ExplainedPerKind

func (k *boardApp) printTick(r dispatch.Report) error {
	var rows [][]string
	add := func(outcome string, count int, item func(i int) (id, detail string)) {
		for i := range min(count, maxPrintedPerKind) {
			id, detail := item(i)
			rows = append(rows, []string{outcome, id, detail})
		}
		if count > maxPrintedPerKind {
			rows = append(rows, []string{outcome, fmt.Sprintf("%d more", count-maxPrintedPerKind)})
		}
	}
	ids := func(outcome string, list []string, detail string) {
		add(outcome, len(list), func(i int) (string, string) { return list[i], detail })
	}
	reasons := func(outcome string, list []dispatch.Reason) {
		add(outcome, len(list), func(i int) (string, string) { return list[i].TaskID, list[i].Reason })
	}
	if r.Reclaimed > 0 {
		rows = append(rows, []string{"reclaimed", fmt.Sprint(r.Reclaimed), "the claim expired"})
	}
	ids("completed", r.Completed, "")
	ids("crashed", r.Crashed, "")
	ids("timed out", r.TimedOut, "")
	ids("stale", r.Stale, "")
	ids("rate limited", r.RateLimited, "exit code 75")
	ids("blocked", r.AutoBlocked, "it reached its limit of failures or requeues")
	ids("ended", r.Reaped, "its worker outlived its run")
	ids("assigned", r.AutoAssignedDefault, "by "+config.KeyDefaultAssignee)
	add("started", len(r.Spawned), func(i int) (string, string) { return r.Spawned[i].TaskID, r.Spawned[i].Assignee })
	reasons("failed to start", r.SpawnFailed)
	explain := func(id string) (string, string) { return id, r.WaitReasons[id].Summary() }
	add("skipped", len(r.SkippedUnassigned), func(i int) (string, string) { return explain(r.SkippedUnassigned[i]) })
	add("skipped", len(r.SkippedNonspawnable), func(i int) (string, string) { return explain(r.SkippedNonspawnable[i]) })
	add("deferred", len(r.SkippedPerProfileCapped), func(i int) (string, string) { return explain(r.SkippedPerProfileCapped[i].TaskID) })
	reasons("held", r.RespawnGuarded)
	reasons("deferred", r.SkippedAtCapacity)
	if len(rows) == 0 {
		k.printNotices("there is nothing to do")
	} else if r.DryRun {
		defer k.printNotices("this was a dry run, and changed nothing")
	}
	return k.printTable(rows)
}

func (k *boardApp) newGCVerb() *cobra.Command {
	var isDryRun, discardUnsaved bool
	var olderThan duration
	var events, logs uint16
	var confirm *confirmation
	cmd := k.newVerb("gc", "Delete the workspaces of finished tasks, and their old events and logs", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			d, err := k.newDispatcher()
			if err != nil {
				return err
			}
			const day = 24 * time.Hour
			keep := dispatch.Retention{Workspaces: time.Duration(olderThan), Events: time.Duration(events) * day, Logs: time.Duration(logs) * day}
			keep.DiscardUnsaved = discardUnsaved
			describe := func(c dispatch.Collection) string {
				return fmt.Sprintf("%d workspaces, %d events and %d logs", len(c.Workspaces), c.Events, c.Logs)
			}
			c, err := d.CollectGarbage(ctx, keep, isDryRun || !confirm.yes)
			if err == nil && !isDryRun && !confirm.yes && len(c.Workspaces)+c.Events+c.Logs > 0 {
				if err = confirm.requestConsent(ctx, "delete "+describe(c), formatKeptWorkspaces(c)...); err == nil {
					c, err = d.CollectGarbage(ctx, keep, false)
				}
			}
			c.DryRun = isDryRun
			if err != nil {
				return err
			}
			k.printNotices(formatKeptWorkspaces(c)...)
			return k.printResult(c, "%s %s", map[bool]string{true: "would delete", false: "deleted"}[isDryRun], describe(c))
		})
	cmd.Long = `Delete the workspaces of finished tasks whose children have finished too, and old
events and logs. The files of a dir: workspace, and a worktree's branch, always stay.
A workspace with unsaved work in a git repository is kept, and listed with the reason.
That includes a worktree whose commits no ref of yours contains, as after a squash merge.

A remote sandbox is started to check its worktree. A scratch workspace on another machine
cannot be checked, so it is kept too.`
	confirm = k.addYesFlag(cmd)
	f := cmd.Flags()
	f.BoolVar(&isDryRun, "dry-run", false, "only show what would be deleted")
	addDiscardUnsavedFlag(cmd, &discardUnsaved)
	f.Var(&olderThan, "older-than", "keep the workspaces of tasks that ran within this time, such as 7d")
	f.Uint16Var(&events, "event-retention-days", 30, "keep the events of finished tasks for this long")
	f.Uint16Var(&logs, "log-retention-days", 30, "keep the logs of finished tasks for this long")
	return cmd
}

func formatKeptWorkspaces(c dispatch.Collection) []string {
	var lines []string
	for _, kept := range c.Kept {
		lines = append(lines, fmt.Sprintf("kept the workspace of %s: %s", kept.TaskID, kept.Reason))
	}
	return lines
}

func (k *boardApp) newCheckVerb() *cobra.Command {
	cmd := k.newVerb("check", "Read the whole board, and report any damage", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if err := k.board.Check(ctx); err != nil {
			return err
		}
		return k.printResult(map[string]any{"path": k.board.Path(), "ok": true}, "%s is sound", k.board.Path())
	})
	cmd.Aliases = []string{"init"} // a board is made on first use
	return cmd
}
