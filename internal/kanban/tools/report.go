package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/mcp"
)

// object is a JSON object whose values stay as they were written, large numbers included.
type object map[string]any

func (o *object) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(data, &fields)
	*o = object{}
	for name, value := range fields {
		(*o)[name] = value
	}
	return err
}

type handoff struct {
	ownTaskArgs
	Summary  string `json:"summary,omitempty" jsonschema:"What was done and found, in a few sentences, for whoever comes next."`
	Metadata object `json:"metadata,omitempty" jsonschema:"Facts for later tasks, such as changed files or test counts."`
}

func requireText(name, text string) error {
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("%s must not be blank", name)
	}
	return nil
}

func (w *workerContext) newCompleteTool() mcp.Tool {
	type input struct {
		handoff
		Result    string   `json:"result,omitempty" jsonschema:"The answer itself, if the task asked for one."`
		Artifacts []string `json:"artifacts,omitempty" jsonschema:"Paths in the workspace of the files that the task made."`
	}
	return mcp.NewTool("kanban_complete", "Mark your task as done. Call it last, with a summary or a result.", mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := requireText("summary or result", in.Summary+in.Result); err != nil {
				return taskStatus{}, err
			}
			if len(in.Artifacts) > 0 {
				if in.Metadata == nil {
					in.Metadata = object{}
				}
				in.Metadata["artifacts"] = in.Artifacts
			}
			return w.reportResult(ctx, in.ownTaskArgs, kanban.Move{Action: kanban.Complete, Summary: in.Summary, Result: in.Result}, in.Metadata)
		})
}

func (w *workerContext) newBlockTool() mcp.Tool {
	type input struct {
		ownTaskArgs
		Reason string `json:"reason" jsonschema:"What you need, so that a person can act on it."`
		Kind   string `json:"kind,omitempty" enum:"needs_input,capability,transient,dependency" jsonschema:"With dependency, the task comes back by itself when the tasks that it waits for are done."`
	}
	return mcp.NewTool("kanban_block", "Stop your task until a person, or a task that it waits for, lets it go on. Call it last.",
		mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := requireText("reason", in.Reason); err != nil {
				return taskStatus{}, err
			}
			return w.reportResult(ctx, in.ownTaskArgs, kanban.Move{Action: kanban.Block, Reason: in.Reason, Kind: in.Kind}, nil)
		})
}

func (w *workerContext) newRequestReviewTool() mcp.Tool {
	type input struct {
		handoff
		Reviewer string `json:"reviewer,omitempty" jsonschema:"The profile that should review it. Without one, a person does."`
	}
	return mcp.NewTool("kanban_request_review", "Hand your finished work over for review, with a summary. Call it last.", mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := cmp.Or(requireText("summary", in.Summary), w.checkProfile(in.Reviewer)); err != nil {
				return taskStatus{}, err
			}
			return w.reportResult(ctx, in.ownTaskArgs, kanban.Move{Action: kanban.RequestReview, Summary: in.Summary, Reviewer: in.Reviewer},
				in.Metadata)
		})
}

func (w *workerContext) newRequestChangesTool() mcp.Tool {
	type input struct {
		ownTaskArgs
		Reason string `json:"reason" jsonschema:"What must change."`
	}
	return mcp.NewTool("kanban_request_changes", "Send the work that you are reviewing back to its author. Call it last.", mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := requireText("reason", in.Reason); err != nil {
				return taskStatus{}, err
			}
			return w.reportResult(ctx, in.ownTaskArgs, kanban.Move{Action: kanban.RequestChanges, Reason: in.Reason}, nil)
		})
}

func (w *workerContext) newHeartbeatTool() mcp.Tool {
	type input struct {
		ownTaskArgs
		Note string `json:"note,omitempty" jsonschema:"How the work is going, in a line."`
	}
	return mcp.NewTool("kanban_heartbeat", "Show that you are still at work. Call it at least every half hour.", mcp.EffectAdd,
		func(ctx context.Context, in input) (taskStatus, error) {
			if err := w.checkOwnTask(in.ownTaskArgs); err != nil {
				return taskStatus{}, err
			}
			return newTaskStatus(w.board.Heartbeat(ctx, w.Task, w.Run, in.Note))
		})
}

func (w *workerContext) newCommentTool() mcp.Tool {
	type input struct {
		TaskID string `json:"task_id,omitempty" jsonschema:"Defaults to your task."`
		Body   string `json:"body"`
	}
	return mcp.NewTool("kanban_comment", "Leave a note on a task, for people and for its next worker.", mcp.EffectAdd,
		func(ctx context.Context, in input) (kanban.Comment, error) {
			id := cmp.Or(in.TaskID, w.Task)
			if err := w.checkScope(id); err != nil {
				return kanban.Comment{}, err
			}
			return w.board.Comment(ctx, id, w.config.Profile, in.Body)
		})
}
