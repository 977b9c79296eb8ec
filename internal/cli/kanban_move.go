package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
)

// transitionCommand is a verb that makes one transition.
type transitionCommand struct {
	*boardApp
	*cobra.Command
	move     kanban.Move
	metadata string
	// extraTaskIDs are further tasks, for a verb whose arguments end in a reason.
	extraTaskIDs []string
	// before and after, if set, run around the transitions.
	before, after func(ctx context.Context, ids []string) error
}

// newMoveVerb takes ID..., or if use names a REASON, ID [REASON...]. It moves all of its tasks or none.
func (k *boardApp) newMoveVerb(action kanban.Action, use, short string) *transitionCommand {
	m := &transitionCommand{boardApp: k, move: kanban.Move{Action: action}}
	m.Command = k.newVerb(string(action)+" "+use, short, cobra.MinimumNArgs(1), func(ctx context.Context, ids []string) error {
		if strings.Contains(use, "REASON") {
			if len(ids) > 1 && m.move.Reason != "" {
				return newConflictError(m.Command, "--reason", "a REASON argument")
			}
			m.move.Reason = cmp.Or(strings.Join(ids[1:], " "), m.move.Reason)
			ids = append(ids[:1:1], m.extraTaskIDs...)
		}
		return m.run(ctx, ids)
	})
	m.Flags().StringVar(&m.move.Reason, "reason", "", "the reason to record")
	return m
}

func (m *transitionCommand) run(ctx context.Context, ids []string) error {
	m.move.Actor = m.getActor()
	m.move.Metadata = json.RawMessage(m.metadata)
	if len(ids) > 1 && (m.move.Summary != "" || m.metadata != "" || m.move.RunID != 0) {
		return newUsageError(m.Command, "--summary, --metadata and --run apply to one task, and %d were given", len(ids))
	}
	if err := m.readOneFlagFromStdin(&m.move.Summary, &m.move.Result); err != nil {
		return err
	}
	if m.before != nil {
		if err := m.before(ctx, ids); err != nil {
			return err
		}
	}
	bound := worker.ReadBinding()
	var tasks []kanban.Task
	m.move.Automatic = bound.Task != ""
	err := dispatch.ApplyTransition(ctx, m.board, m.newWarningLogger(), func(tx *kanban.Tx) error {
		for _, id := range ids {
			move := m.move
			if id == bound.Task { // a worker's own report, after which it has a grace period to exit
				move.RunID = cmp.Or(move.RunID, bound.Run)
				move.Grace = bound.Grace
			}
			t, err := tx.Task(id)
			if m.after == nil || t.Status != kanban.Archived { // deleting takes a task that is archived already
				t, err = tx.Move(id, move)
			}
			if err != nil {
				return err
			}
			tasks = append(tasks, t)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if m.after != nil {
		return m.after(ctx, ids)
	}
	if m.json && len(tasks) > 1 {
		return m.printJSON(tasks)
	}
	for _, t := range tasks {
		err = cmp.Or(err, m.printTaskStatus(t, nil))
	}
	return err
}

func (m *transitionCommand) withRun() *transitionCommand {
	m.Flags().Int64Var(&m.move.RunID, "run", 0, "refuse unless this run still holds the task (BERTH_KANBAN_RUN_ID)")
	return m
}

func (m *transitionCommand) withHandoff() *transitionCommand {
	m.Flags().StringVar(&m.move.Summary, "summary", "", "a summary of the work, for dependent tasks; - reads it from stdin")
	m.Flags().StringVar(&m.metadata, "metadata", "", "a JSON object to keep with the run")
	return m.withRun()
}

func (m *transitionCommand) withExtraTaskIDs() *transitionCommand {
	m.Flags().StringSliceVar(&m.extraTaskIDs, "ids", nil, "further tasks, separated by commas")
	return m.withRun()
}

func (k *boardApp) newCompleteVerb() *cobra.Command {
	m := k.newMoveVerb(kanban.Complete, "ID...", "Mark tasks as done").withHandoff()
	m.Flags().StringVar(&m.move.Result, "result", "", "the result (default the summary)")
	return m.Command
}

func (k *boardApp) newBlockVerb() *cobra.Command {
	m := k.newMoveVerb(kanban.Block, "ID [REASON...]", "Block a task, and kill its worker").withExtraTaskIDs()
	m.Flags().StringVar(&m.move.Kind, "kind", "", "one of "+strings.Join(kanban.BlockKinds, ", "))
	return m.Command
}

func (k *boardApp) newScheduleVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Schedule, "ID [REASON...]", "Defer a task until it is unblocked").withExtraTaskIDs().Command
}

func (k *boardApp) newUnblockVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Unblock, "ID...", "Put blocked or scheduled tasks back in the queue").Command
}

func (k *boardApp) newPromoteVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Promote, "ID...", "Make todo or blocked tasks ready, if their parents have finished").Command
}

func (k *boardApp) newSpecifyVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Specify, "ID...", "Move tasks out of triage, without splitting them").Command
}

func (k *boardApp) newRequestReviewVerb() *cobra.Command {
	m := k.newMoveVerb(kanban.RequestReview, "ID", "Hand a task over for review").withHandoff()
	m.Flags().StringVar(&m.move.Reviewer, "reviewer", "", "the profile that reviews it (without one, it waits for a person)")
	return m.Command
}

func (k *boardApp) newRequestChangesVerb() *cobra.Command {
	return k.newMoveVerb(kanban.RequestChanges, "ID [REASON...]", "Send a task under review back to its implementer").withRun().Command
}

func (k *boardApp) newReclaimVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Reclaim, "ID...", "Kill the workers of running tasks, and requeue the tasks").Command
}

func (k *boardApp) newReopenVerb() *cobra.Command {
	return k.newMoveVerb(kanban.Reopen, "ID...", "Requeue done tasks and their descendants").Command
}

func (k *boardApp) newArchiveVerb() *cobra.Command {
	m := k.newMoveVerb(kanban.Archive, "ID...", "Archive tasks, and kill their workers")
	remove := m.Flags().Bool("rm", false, "also delete them, with their history and workspaces")
	confirm := k.addYesFlag(m.Command)
	m.before = func(ctx context.Context, ids []string) error {
		if !*remove {
			return nil
		}
		m.after = k.deleteTasks
		d, err := k.newDispatcher()
		if err != nil {
			return err
		}
		return confirm.confirmTaskDeletion(ctx, d, fmt.Sprintf("delete %s, with all history and workspaces", strings.Join(ids, ", ")), ids)
	}
	return m.Command
}

func (k *boardApp) deleteTasks(ctx context.Context, ids []string) error {
	d, err := k.newDispatcher()
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := d.DeleteTask(ctx, id); err != nil {
			return err
		}
	}
	return k.printResult(map[string][]string{"deleted": ids}, "deleted %s", strings.Join(ids, ", "))
}

func (k *boardApp) newClaimVerb() *cobra.Command {
	var ttl duration
	cmd := k.newVerb("claim ID", "Take a task, to do it yourself", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		d, err := k.newDispatcher()
		if err != nil {
			return err
		}
		t, err := k.board.Claim(ctx, args[0], kanban.Claim{TTL: cmp.Or(ttl.seconds(), int64(d.Policy.ClaimTTLSeconds))})
		if err != nil {
			return err
		}
		return k.printResult(t, "%s is yours as run %d, until %s", t.ID, t.CurrentRunID, formatTime(t.ClaimExpires))
	})
	cmd.Flags().Var(&ttl, "ttl", "how long the claim holds without a heartbeat (default kanban.claim_ttl_seconds)")
	return cmd
}

func (k *boardApp) newHeartbeatVerb() *cobra.Command {
	var note string
	var run int64
	cmd := k.newVerb("heartbeat ID", "Renew the claim on a running task", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if bound := worker.ReadBinding(); bound.Task == args[0] {
			run = cmp.Or(run, bound.Run)
		}
		t, err := k.board.Heartbeat(ctx, args[0], run, note)
		if err != nil {
			return err
		}
		return k.printResult(t, "%s is claimed until %s", t.ID, formatTime(t.ClaimExpires))
	})
	cmd.Flags().StringVar(&note, "note", "", "a progress note")
	cmd.Flags().Int64Var(&run, "run", 0, "refuse unless this run still holds the task (BERTH_KANBAN_RUN_ID)")
	return cmd
}
