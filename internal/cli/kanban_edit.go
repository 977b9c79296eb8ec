package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
)

func (k *boardApp) newEditVerb() *cobra.Command {
	var t kanban.Task
	var runtime duration
	var cmd *cobra.Command
	cmd = k.newVerb("edit ID", "Change a task's text or limits", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		isCommandOnStdin := t.Command == "-"
		if err := k.readOneFlagFromStdin(&t.Body, &t.Command); err != nil {
			return err
		}
		if isCommandOnStdin && t.Command == "" {
			return newUsageError(cmd, "--command is empty on stdin; --command '' leaves the task to the profile's worker")
		}
		e := kanban.Edit{
			Title: getIfSet(cmd, "title", t.Title), Body: getIfSet(cmd, "body", t.Body), Command: getIfSet(cmd, "command", t.Command),
			Priority: getIfSet(cmd, "priority", t.Priority), Tenant: getIfSet(cmd, "tenant", t.Tenant), Result: getIfSet(cmd, "result", t.Result),
			MaxRetries: getIfSet(cmd, "max-retries", t.MaxRetries), MaxRuntimeSeconds: getIfSet(cmd, "max-runtime", runtime.seconds()),
			Model: getIfSet(cmd, "model", t.ModelOverride), Provider: getIfSet(cmd, "provider", t.ProviderOverride),
		}
		if e == (kanban.Edit{}) {
			return newUsageError(cmd, "no field to change; pass a flag such as --title or --body")
		}
		return k.printTaskStatus(k.board.Edit(ctx, args[0], e))
	})
	f := cmd.Flags()
	f.StringVar(&t.Title, "title", "", "the title")
	f.StringVar(&t.Body, "body", "", "the body; - reads it from stdin")
	f.StringVar(&t.Command, "command", "", "the command; empty leaves the task to the profile's worker")
	f.IntVar(&t.Priority, "priority", 0, "the priority; a higher one is dispatched first")
	f.StringVar(&t.Tenant, "tenant", "", "a label to filter by")
	f.StringVar(&t.Result, "result", "", "the result, which the task's children are shown")
	f.IntVar(&t.MaxRetries, "max-retries", 0, "consecutive failures that block the task; 0 is kanban.failure_limit")
	f.Var(&runtime, "max-runtime", "the timeout of later attempts; 0 is none")
	f.StringVar(&t.ModelOverride, "model", "", "passed to the worker in BERTH_KANBAN_MODEL")
	f.StringVar(&t.ProviderOverride, "provider", "", "passed to the worker in BERTH_KANBAN_PROVIDER")
	return cmd
}

func getIfSet[T any](cmd *cobra.Command, flag string, value T) *T {
	if cmd.Flags().Changed(flag) {
		return &value
	}
	return nil
}

func (k *boardApp) newAssignVerb() *cobra.Command {
	var reclaim bool
	cmd := k.newVerb("assign ID PROFILE|none", "Give a task to a profile", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		var t kanban.Task
		isWorker := worker.ReadBinding().Task != ""
		source := ""
		if isWorker {
			source = "worker"
		}
		err := dispatch.ApplyTransition(ctx, k.board, k.newWarningLogger(), func(tx *kanban.Tx) (err error) {
			if t, err = tx.Task(args[0]); reclaim && t.Status == kanban.Running {
				_, err = tx.Move(t.ID,
					kanban.Move{Action: kanban.Reclaim, Actor: k.getActor(), Reason: "it was given to " + args[1], Automatic: isWorker})
			}
			if err == nil {
				t, err = tx.Assign(t.ID, args[1], source)
			}
			return err
		})
		if err != nil {
			return err
		}
		return k.printResult(t, "%s is assigned to %s", t.ID, cmp.Or(t.Assignee, "no one"))
	})
	cmd.Aliases = []string{"reassign"}
	cmd.Flags().BoolVar(&reclaim, "reclaim", false, "terminate its worker first, if it is running")
	return cmd
}

func (k *boardApp) newLinkVerb() *cobra.Command {
	return k.newVerb("link PARENT CHILD", "Make CHILD wait for PARENT", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		if err := k.board.Link(ctx, args[0], args[1]); err != nil {
			return err
		}
		return k.printTaskStatus(k.board.Task(ctx, args[1]))
	})
}

func (k *boardApp) newUnlinkVerb() *cobra.Command {
	return k.newVerb("unlink PARENT CHILD", "Remove CHILD's dependency on PARENT", cobra.ExactArgs(2),
		func(ctx context.Context, args []string) error {
			if err := k.board.Unlink(ctx, args[0], args[1]); err != nil {
				return err
			}
			return k.printTaskStatus(k.board.Task(ctx, args[1]))
		})
}

func (k *boardApp) newCommentVerb() *cobra.Command {
	var author string
	cmd := k.newVerb("comment ID TEXT...", "Add a comment, which the task's next worker is shown", cobra.MinimumNArgs(2),
		func(ctx context.Context, args []string) error {
			text := strings.Join(args[1:], " ")
			if err := k.readFlagFromStdin(&text); err != nil {
				return err
			}
			c, err := k.board.Comment(ctx, args[0], cmp.Or(author, k.getActor()), text)
			if err != nil {
				return err
			}
			return k.printResult(c, "commented on %s", c.TaskID)
		})
	cmd.Flags().StringVar(&author, "author", "", "the author to record")
	return cmd
}
