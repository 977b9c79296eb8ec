package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/mcp"
)

// newTaskArgs is what a worker may say of a new task. It names no path of the host, and no image or other sandbox.
type newTaskArgs struct {
	Title    string `json:"title"`
	Body     string `json:"body,omitempty" jsonschema:"All that its worker needs to know."`
	Assignee string `json:"assignee,omitempty" jsonschema:"The profile that does it."`
	Command  string `json:"command,omitempty" jsonschema:"Shell text that does the whole task in its sandbox, with no model."`
	Priority int    `json:"priority,omitempty" jsonschema:"Higher goes first."`
}

// buildDraft fills a draft in from the worker's own task, whose directory or repository, and image or snapshot, it shares.
func (w *workerContext) buildDraft(t kanban.Task, d newTaskArgs) (kanban.Draft, error) {
	// Another profile has other secrets, and may have a looser sandbox.
	if !w.isOrchestrator {
		if d.Assignee = cmp.Or(strings.ToLower(strings.TrimSpace(d.Assignee)), w.config.Profile); d.Assignee != w.config.Profile {
			return kanban.Draft{}, fmt.Errorf("only the orchestrator gives tasks to other profiles than your own, %s; "+
				"leave out assignee, and set triage to ask it", w.config.Profile)
		}
	}
	return kanban.Draft{
		Title: d.Title, Body: d.Body, Command: d.Command, Priority: d.Priority, Tenant: t.Tenant, Workspace: t.FormatWorkspace(),
		Image: t.Image, Snapshot: t.Snapshot,
		Assignee: cmp.Or(d.Assignee, w.DefaultAssignee, w.config.Profile), CreatedBy: w.config.Profile,
	}, w.checkProfile(d.Assignee)
}

// checkProfile refuses an unknown name from a model, for which a task would wait for ever.
func (w *workerContext) checkProfile(name string) error {
	homes, err := w.config.ListProfiles()
	var names []string
	for _, home := range homes {
		names = append(names, home.Profile)
	}
	if err == nil && name != "" && !slices.Contains(names, strings.ToLower(strings.TrimSpace(name))) {
		return fmt.Errorf("there is no profile %.80q; there are %s", name, strings.Join(names, ", "))
	}
	return err
}

func (w *workerContext) newCreateTool() mcp.Tool {
	type input struct {
		newTaskArgs
		Parents        []string `json:"parents,omitempty" jsonschema:"Tasks that must be done first. Name your own to have it follow yours."`
		Blocks         bool     `json:"blocks_mine,omitempty" jsonschema:"Make your task wait for it. Then call kanban_block with the kind dependency."`
		Triage         bool     `json:"triage,omitempty" jsonschema:"Have the orchestrator split it first."`
		IdempotencyKey string   `json:"idempotency_key,omitempty" jsonschema:"If a task has this key already, that task is returned."`
	}
	return mcp.NewTool("kanban_create", "Add a task to the board. It gets a sandbox of its own, and the same kind of workspace as yours.",
		mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := w.checkScope(in.Parents...); err != nil {
				return taskStatus{}, err
			}
			var created kanban.Task
			err := w.updateIfRunIsCurrent(ctx, func(tx *kanban.Tx, ownTask kanban.Task) error {
				d, err := w.buildDraft(ownTask, in.newTaskArgs)
				if err != nil {
					return err
				}
				d.Parents = in.Parents
				d.IdempotencyKey = w.qualifyIdempotencyKey(in.IdempotencyKey)
				if in.Triage {
					d.Status = kanban.Triage
				}
				if created, err = tx.Create(d); err != nil || !in.Blocks {
					return err
				}
				return tx.Link(created.ID, ownTask.ID)
			})
			if err == nil {
				w.scope.add(created.ID)
			}
			return newTaskStatus(created, err)
		})
}

func (w *workerContext) newDecomposeTool() mcp.Tool {
	type subtask struct {
		newTaskArgs
		After []int `json:"after,omitempty" jsonschema:"The earlier subtasks that it waits for, counting from 0."`
	}
	type input struct {
		Title    string    `json:"title,omitempty" jsonschema:"A clearer title for your task."`
		Body     string    `json:"body,omitempty" jsonschema:"A clearer body for your task."`
		Subtasks []subtask `json:"subtasks,omitempty" jsonschema:"Leave it out if one worker can do the task."`
		Assignee string    `json:"assignee,omitempty" jsonschema:"The profile that does the task itself, after any subtasks."`
	}
	type output struct {
		taskStatus
		Subtasks []string `json:"subtasks"`
	}
	return mcp.NewTool("kanban_decompose",
		"Take your task out of triage, with subtasks that it then waits for. All are made, or none. Call it last.", mcp.EffectAdd,
		func(ctx context.Context, in input) (out output, err error) {
			ownTask, err := w.board.Task(ctx, w.Task)
			plan := kanban.Decomposition{
				RunID: w.Run, Actor: w.config.Profile, Grace: w.Grace, Title: in.Title, Body: in.Body,
				Assignee: cmp.Or(in.Assignee, w.config.Profile), Hold: w.HoldSubtasks, Automatic: true,
			}
			for _, sub := range in.Subtasks {
				d, unknown := w.buildDraft(ownTask, sub.newTaskArgs)
				plan.Subtasks = append(plan.Subtasks, kanban.Subtask{Draft: d, After: sub.After})
				err = cmp.Or(err, unknown)
			}
			if err = cmp.Or(err, w.checkProfile(in.Assignee)); err != nil {
				return out, err
			}
			if out.Subtasks, err = w.board.Decompose(ctx, w.Task, plan); err == nil {
				out.taskStatus, err = newTaskStatus(w.board.Task(ctx, w.Task))
			}
			return out, err
		})
}

func (w *workerContext) newLinkTool() mcp.Tool {
	return mcp.NewTool("kanban_link", "Make one task, the child, wait for another.", mcp.EffectAdd,
		func(ctx context.Context, in kanban.Link) (kanban.Link, error) {
			if err := w.checkScope(in.ParentID, in.ChildID); err != nil {
				return in, err
			}
			return in, w.updateIfRunIsCurrent(ctx, func(tx *kanban.Tx, _ kanban.Task) error { return tx.Link(in.ParentID, in.ChildID) })
		})
}

func (w *workerContext) newUnblockTool() mcp.Tool {
	type input struct {
		TaskID string `json:"task_id"`
	}
	return mcp.NewTool("kanban_unblock", "Put a blocked task back in the queue.", mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := w.checkScope(in.TaskID); err != nil {
				return taskStatus{}, err
			}
			var t kanban.Task
			err := w.updateIfRunIsCurrent(ctx, func(tx *kanban.Tx, _ kanban.Task) (err error) {
				t, err = tx.Move(in.TaskID, kanban.Move{Action: kanban.Unblock, Actor: w.config.Profile, Automatic: true})
				return err
			})
			return newTaskStatus(t, err)
		})
}
