package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/manager"
)

func (k *boardApp) newLogVerb() *cobra.Command {
	var tail int64
	var follow bool
	cmd := k.newVerb("log ID", "Print what a task's workers have printed", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if follow {
			defer dispatch.StartRefreshing(ctx, k.board, k.newWarningLogger())()
		}
		if !k.json {
			return worker.PrintLog(ctx, k.board, args[0], tail, follow, k.stdout)
		}
		lines := newJSONLinesWriter(k.stdout)
		if err := worker.PrintLog(ctx, k.board, args[0], tail, follow, lines); err != nil {
			return err
		}
		return lines.Flush()
	})
	cmd.Flags().Int64Var(&tail, "tail", 0, "print only this number of bytes from the end")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "follow the log while the task is queued or running")
	return cmd
}

// newJSONLinesWriter returns a writer that prints each part of a log as an object.
func newJSONLinesWriter(output io.Writer) *clip.TextWriter {
	encoder := json.NewEncoder(output)
	return &clip.TextWriter{Send: func(part []byte) error { return encoder.Encode(map[string]string{"text": string(part)}) }}
}

func (k *boardApp) newTailVerb() *cobra.Command {
	const short = "Print a task's events, and then each new one"
	return k.newVerb("tail ID", short, cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if _, err := k.board.Task(ctx, args[0]); err != nil {
			return err
		}
		return k.printEvents(ctx, kanban.EventFilter{Task: args[0]}, 0)
	})
}

func (k *boardApp) newWatchVerb() *cobra.Command {
	var f kanban.EventFilter
	var count uint
	var cmd *cobra.Command
	cmd = k.newVerb("watch", "Print the board's events as they happen", cobra.NoArgs, func(ctx context.Context, _ []string) (err error) {
		if !cmd.Flags().Changed("since") {
			if f.After, err = k.board.LastEvent(ctx); err != nil {
				return err
			}
		}
		return k.printEvents(ctx, f, count)
	})
	flags := cmd.Flags()
	flags.StringVar(&f.Assignee, "assignee", "", "only events of this profile's tasks")
	flags.StringVar(&f.Tenant, "tenant", "", "only events of this tenant's tasks")
	flags.StringSliceVar(&f.Kinds, "kinds", nil, "only these kinds, such as completed,blocked")
	flags.Int64Var(&f.After, "since", 0, "start after the event with this id (default now)")
	flags.UintVar(&count, "count", 0, "exit after this number of events")
	return cmd
}

// printEvents prints the events that match filter as they occur: count of them, or with 0 until ctx ends.
func (k *boardApp) printEvents(ctx context.Context, filter kanban.EventFilter, count uint) error {
	var printedCount uint
	for event, err := range manager.FollowEvents(ctx, k.board, k.newWarningLogger(), filter) {
		if err == nil {
			err = k.printEvent(event)
		}
		printedCount++
		if err != nil || printedCount == count {
			return err
		}
	}
	return nil
}

func (k *boardApp) printEvent(event kanban.Event) error {
	if k.json {
		return json.NewEncoder(k.stdout).Encode(event)
	}
	return k.printResult(nil, "%s  %s  %s %s", formatTime(event.CreatedAt), event.TaskID, event.Kind, event.Payload)
}
