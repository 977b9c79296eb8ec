// Package tools gives a worker the kanban_* tools of `berth mcp`. A worker
// reports only on its own run, and can reach no host directory that it was not given.
package tools

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/mcp"
)

const instructions = "You are the worker of task %s on a board. kanban_show describes it. " +
	"Report with kanban_complete or kanban_block before you end."

// AddTools gives a server the tools, if this process belongs to a worker. The caller must call done.
func AddTools(ctx context.Context, o *mcp.Options) (done func(), err error) {
	return addTools(ctx, o, nil)
}

// addTools is AddTools for a worker with the given scope, which is nil for the whole board.
func addTools(ctx context.Context, o *mcp.Options, scope *taskScope) (done func(), err error) {
	bound := worker.ReadBinding()
	if bound.Task == "" {
		return func() {}, nil
	}
	home, err := config.FindHome(o.Sandbox.Home, o.Sandbox.Profile)
	if err != nil {
		return nil, err
	}
	w := &workerContext{Binding: bound, scope: scope}
	if w.config, err = config.Load(home); err != nil {
		return nil, err
	}
	if w.board, err = kanban.OpenDurable(home.Root, ""); err != nil {
		return nil, err
	}
	done = func() { _ = w.board.Close() }
	var run kanban.Run
	err = w.board.View(ctx, func(tx *kanban.Tx) error {
		if run = tx.GetRun(bound.Run); run.TaskID != bound.Task {
			return fmt.Errorf("BERTH_KANBAN_RUN_ID names no run of task %.80q on board %s; "+
				"pass all of the worker's variables on to `berth mcp`", bound.Task, w.board.Slug)
		}
		return nil
	})
	if err != nil {
		done()
		return nil, err
	}
	o.Instructions = fmt.Sprintf(instructions, bound.Task)
	o.Tools = append(o.Tools, w.newShowTool(), w.newHeartbeatTool(), w.newCommentTool(),
		w.newCompleteTool(), w.newBlockTool(), w.newCreateTool())
	if scope == nil {
		o.Tools = append(o.Tools, w.newListTool())
	}
	switch run.ClaimedFrom {
	case kanban.Triage:
		o.Tools = append(o.Tools, w.newDecomposeTool())
	case kanban.Review:
		o.Tools = append(o.Tools, w.newRequestChangesTool())
	default:
		o.Tools = append(o.Tools, w.newRequestReviewTool())
	}
	w.isOrchestrator = run.ClaimedFrom == kanban.Triage || bound.Orchestrator
	if w.isOrchestrator {
		o.Tools = append(o.Tools, w.newLinkTool(), w.newUnblockTool())
	}
	return done, nil
}

// workerContext is the run, board and settings that a worker's tools act on.
type workerContext struct {
	worker.Binding
	board  *kanban.Board
	config *config.Config
	// isOrchestrator means that the worker may give work to any profile.
	isOrchestrator bool
	// scope is nil for a worker on the host, which can read the board anyway.
	scope *taskScope
}

// ownTaskArgs is the parameter of a tool that acts on the worker's task. Hermes' prompts pass it.
type ownTaskArgs struct {
	TaskID string `json:"task_id,omitempty" unlisted:""`
}

func (w *workerContext) checkOwnTask(o ownTaskArgs) error {
	if o.TaskID != "" && o.TaskID != w.Task {
		return fmt.Errorf("you are the worker of %s, and can report on no other task", w.Task)
	}
	return nil
}

// taskStatus is a task's status after a tool call.
type taskStatus struct {
	TaskID string        `json:"task_id"`
	Status kanban.Status `json:"status"`
}

func newTaskStatus(t kanban.Task, err error) (taskStatus, error) {
	return taskStatus{t.ID, t.Status}, err
}

// reportResult ends the worker's run. Its process then has a grace in which to end.
func (w *workerContext) reportResult(ctx context.Context, o ownTaskArgs, m kanban.Move, metadata object) (taskStatus, error) {
	err := w.checkOwnTask(o)
	if err == nil && len(metadata) > 0 {
		m.Metadata, err = json.Marshal(metadata)
	}
	if err != nil {
		return taskStatus{}, err
	}
	m.RunID = w.Run
	m.Actor = w.config.Profile
	m.Grace = w.Grace
	m.Automatic = true
	return newTaskStatus(dispatch.MoveTask(ctx, w.board, nil, w.Task, m))
}

// updateIfRunIsCurrent changes the board only if the worker's run still holds its task.
func (w *workerContext) updateIfRunIsCurrent(ctx context.Context, change func(*kanban.Tx, kanban.Task) error) error {
	return dispatch.ApplyTransition(ctx, w.board, nil, func(tx *kanban.Tx) error {
		t, err := tx.GetOwnedTask(w.Task, w.Run)
		if err != nil {
			return err
		}
		return change(tx, t)
	})
}
