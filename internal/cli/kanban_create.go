package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

func (k *boardApp) newCreateVerb() *cobra.Command {
	var d kanban.Draft
	var triage bool
	var runtime duration
	var cmd *cobra.Command
	cmd = k.newVerb("create TITLE", "Add a task, and print its id", cobra.ExactArgs(1), func(ctx context.Context, args []string) (err error) {
		d.Title = args[0]
		d.CreatedBy = cmp.Or(d.CreatedBy, k.getActor())
		d.MaxRuntimeSeconds = runtime.seconds()
		if triage {
			if d.Status = cmp.Or(d.Status, kanban.Triage); d.Status != kanban.Triage {
				return newUsageError(cmd, "--triage and --initial-status %s disagree", d.Status)
			}
		}
		if d.Workspace, err = manager.ResolveWorkspace(ctx, k.board, d.Workspace); err != nil {
			return err
		}
		if err := k.readOneFlagFromStdin(&d.Body, &d.Command); err != nil {
			return err
		}
		if cmd.Flags().Changed("command") && d.Command == "" { // from empty stdin; an agent would be given the task
			return newUsageError(cmd, "--command is empty")
		}
		t, err := manager.CreateTask(ctx, k.board, d)
		if err != nil {
			return err
		}
		waiting, _ := manager.ExplainWaiting(ctx, k.board, t) // the task exists, so its id is printed regardless
		if len(waiting) > 0 && waiting[0].Reason.NeedsSetup() {
			k.printNotices("the task " + waiting[0].Reason.String())
		}
		return k.printResult(t, "%s", t.ID)
	})
	cmd.Example = `  berth kanban create 'Fix the flaky test' --assignee coder --workspace worktree
  build=$(berth kanban create Build --assignee default --workspace dir:. --command make)
  berth kanban create Test --assignee default --workspace dir:. --command 'make test' --parent "$build"`
	f := cmd.Flags()
	f.StringVar(&d.Body, "body", "", "the task's description; - reads it from stdin")
	f.StringVar(&d.Command, "command", "", "shell text to run in the task's sandbox, in place of the profile's worker")
	f.StringVar(&d.Assignee, "assignee", "", "the profile that does the task")
	f.StringSliceVar(&d.Parents, "parent", nil, "a task that must finish first; may be repeated")
	f.IntVar(&d.Priority, "priority", 0, "the priority; a higher one is dispatched first")
	f.StringVar(&d.Tenant, "tenant", "", "a label to filter by")
	f.StringVar(&d.Workspace, "workspace", kanban.Scratch, "scratch, dir:PATH, worktree or worktree:REPOSITORY")
	f.StringVar(&d.Branch, "branch", "", "a worktree's branch (default wt/ID)")
	f.StringVar(&d.Image, "image", "", "start the task's sandbox from this image")
	f.StringVar(&d.Snapshot, "snapshot", "", "make the task's sandbox a fork of the snapshot `TASK:NAME`, in the assignee's profile")
	f.BoolVar(&triage, "triage", false, "have the orchestrator split it first")
	f.StringVar((*string)(&d.Status), "initial-status", "", "ready, blocked or triage")
	f.StringVar(&d.IdempotencyKey, "idempotency-key", "", "return the unarchived task that has this key, if there is one")
	f.Var(&runtime, "max-runtime", "the timeout of each attempt, such as 30m")
	f.IntVar(&d.MaxRetries, "max-retries", 0, "consecutive failures that block the task; 1 is no retry (default kanban.failure_limit)")
	f.StringSliceVar(&d.Skills, "skill", nil, "passed to the worker in BERTH_KANBAN_SKILLS; may be repeated")
	f.StringVar(&d.Model, "model", "", "passed to the worker in BERTH_KANBAN_MODEL")
	f.StringVar(&d.Provider, "provider", "", "passed to the worker in BERTH_KANBAN_PROVIDER")
	f.StringVar(&d.CreatedBy, "created-by", "", "the author to record")
	return cmd
}

// readOneFlagFromStdin is readFlagFromStdin for several flags, of which only one can have it.
func (k *boardApp) readOneFlagFromStdin(first, second *string) error {
	if *first == "-" && *second == "-" {
		return errors.New("only one flag can be read from stdin, and two have the value -")
	}
	if *first == "-" {
		return k.readFlagFromStdin(first)
	}
	return k.readFlagFromStdin(second)
}
