package tools

import (
	"cmp"
	"context"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/mcp"
)

func (w *workerContext) newShowTool() mcp.Tool {
	type input struct {
		TaskID string `json:"task_id,omitempty" jsonschema:"Defaults to your task."`
		Offset int    `json:"offset,omitempty" min:"0" jsonschema:"The next_offset of a long task, for the rest of result and worker_context."`
	}
	type output struct {
		taskStatus
		Title      string   `json:"title"`
		Parents    []string `json:"parents"`
		Children   []string `json:"children"`
		Result     string   `json:"result,omitempty"`
		Context    string   `json:"worker_context"`
		NextOffset int      `json:"next_offset,omitempty"`
	}
	return mcp.NewTool("kanban_show", "Read a task: its text, its parents' results, its earlier attempts and its comments.", mcp.EffectRead,
		func(ctx context.Context, in input) (out output, err error) {
			dispatch.ReconcileBoard(ctx, w.board, nil)
			id := cmp.Or(in.TaskID, w.Task)
			if err := w.checkScope(id); err != nil {
				return out, err
			}
			if out.Context, err = w.board.BuildWorkerContext(ctx, id); err != nil {
				return out, err
			}
			err = w.board.View(ctx, func(tx *kanban.Tx) error {
				t, err := tx.Task(id)
				out.taskStatus = taskStatus{id, t.Status}
				out.Title = t.Title
				out.Result = t.Result
				out.Parents = tx.ListParents(id)
				out.Children = tx.ListChildren(id)
				return err
			})
			whole := out
			remainingSize := max(0, max(len(whole.Context), len(whole.Result))-in.Offset)
			mcp.FitResult(remainingSize, func(size int) any {
				size = max(size, min(remainingSize, minPageSize))
				out.Context = sliceText(whole.Context, in.Offset, size)
				out.Result = sliceText(whole.Result, in.Offset, size)
				out.NextOffset = 0
				if size < remainingSize {
					out.NextOffset = in.Offset + size
				}
				return out
			})
			return out, err
		})
}

// minPageSize, in bytes, keeps pages advancing for a task whose other fields fill a result.
const minPageSize = 1000

// sliceText returns about size bytes from offset on. Consecutive slices join to text, and split no character.
func sliceText(text string, offset, size int) string {
	return clip.Head(text, offset+size)[len(clip.Head(text, offset)):]
}

// maxListedReason is how many bytes of a block reason a list shows, so that any row fits in a result.
const maxListedReason = 2000

func (w *workerContext) newListTool() mcp.Tool {
	const defaultLimit, maxLimit = 50, 200
	type input struct {
		Status   string `json:"status,omitempty" enum:"triage,todo,scheduled,ready,running,blocked,review,done,archived"`
		Assignee string `json:"assignee,omitempty"`
		Tenant   string `json:"tenant,omitempty"`
		Limit    int    `json:"limit,omitempty" min:"1" jsonschema:"50 by default, and 200 at most."`
		Offset   int    `json:"offset,omitempty" min:"0"`
	}
	type row struct {
		taskStatus
		Title    string `json:"title"`
		Assignee string `json:"assignee,omitempty"`
		Blocked  string `json:"block_reason,omitempty"`
	}
	type output struct {
		Tasks      []row `json:"tasks"`
		Truncated  bool  `json:"truncated"`
		NextOffset int   `json:"next_offset,omitempty"`
	}
	return mcp.NewTool("kanban_list", "List the board's tasks, the most urgent first.", mcp.EffectRead,
		func(ctx context.Context, in input) (output, error) {
			dispatch.ReconcileBoard(ctx, w.board, nil)
			limit := min(cmp.Or(in.Limit, defaultLimit), maxLimit)
			tasks, err := w.board.List(ctx, kanban.Filter{
				Status: kanban.Status(in.Status), Assignee: in.Assignee, Tenant: in.Tenant, Limit: limit + 1, Offset: in.Offset,
			})
			rows := []row{}
			for _, t := range tasks[:min(len(tasks), limit)] {
				reason := t.BlockReason
				if len(reason) > maxListedReason {
					reason = clip.Head(reason, maxListedReason) + "…"
				}
				rows = append(rows, row{taskStatus{t.ID, t.Status}, t.Title, t.Assignee, reason})
			}
			var out output
			mcp.FitResult(len(rows), func(rowCount int) any {
				out = output{Tasks: rows[:rowCount], Truncated: rowCount < len(tasks)}
				if out.Truncated {
					out.NextOffset = in.Offset + rowCount
				}
				return out
			})
			return out, err
		})
}
