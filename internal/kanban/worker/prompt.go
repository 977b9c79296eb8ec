package worker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

const (
	commandPreamble = `You are a worker on a task board, and no one is there to answer questions. The tools of the
berth MCP server act in a sandbox made for this task; its shell starts in the task's workspace.
Only files in the workspace outlast the task.
`
	agentPreamble = `You are a worker on a task board, and no one is there to answer questions. You run in a sandbox
made for this task, and start in the task's workspace. Only files in the workspace outlast the task.
The kanban tools are those of the MCP server named host.
`
	workInstructions = `
Do the task below. Then report exactly once, and stop:
- kanban_complete, with a summary for the tasks that follow, when it is done;
- kanban_block, with the reason, if you cannot go on without a person;
- kanban_request_review if someone should check it first.
Ending without a report counts as a failure. In long work, call kanban_heartbeat now and then.
`
	reviewInstructions = `
Review the work done on the task below; the last attempt has its author's summary. Then report
exactly once, and stop:
- kanban_complete if the work is right;
- kanban_request_changes, saying what must change, if it is not;
- kanban_block if you cannot tell.
`
	triageInstructions = `
The task below is a rough idea. Do not carry it out. Call kanban_decompose exactly once, and stop.
Give it a clear title and body, and subtasks if it is more than one worker's job. Each subtask's
body must stand by itself. The task comes back to a worker when its subtasks are done.
Call kanban_block instead if it cannot be made clear. These profiles can take subtasks:
`
	worktreeInstructions = `
The workspace is your own copy of a git repository. Commit your work on the branch %s: only
its commits are fetched back. It has the commits of the tasks before it. The user's branches
are origin/NAME, as they were when this run started. Do not push: origin is read-only.
`
)

// buildPrompt is the worker's input.
func (w *Worker) buildPrompt(taskContext string) (string, error) {
	var b strings.Builder
	if w.hasAgent() {
		b.WriteString(agentPreamble)
	} else {
		b.WriteString(commandPreamble)
	}
	switch w.Run.ClaimedFrom {
	case kanban.Review:
		b.WriteString(reviewInstructions)
	case kanban.Triage:
		b.WriteString(triageInstructions)
		homes, err := w.getHome().ListProfiles()
		if err != nil {
			return "", err
		}
		for _, home := range homes {
			if c, err := config.Load(home); err == nil && c.Worker.IsConfigured() {
				_, _ = fmt.Fprintf(&b, "- %s: %s\n", home.Profile, cmp.Or(c.Worker.Description, "no description"))
			}
		}
	default:
		b.WriteString(workInstructions)
	}
	if w.Task.WorkspaceKind == kanban.Worktree {
		_, _ = fmt.Fprintf(&b, worktreeInstructions, w.Task.BranchName)
	}
	for _, notice := range w.Notices {
		b.WriteString("Note: " + notice + "\n")
	}
	return b.String() + "\n" + taskContext, nil
}
