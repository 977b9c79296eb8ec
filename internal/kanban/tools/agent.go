package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/mcp"
)

// AgentIO is the prompt and the output of a worker's agent.
type AgentIO struct {
	Prompt io.Reader
	Output io.Writer
	// Notify is told what Berth has done or refused.
	Notify func(...string)
}

// RunAgent runs the named preset in the sandbox of this worker's task, serves it the tools of that task, and returns its exit code.
// The process must have a worker's variables. The agent ends when ctx does.
func RunAgent(ctx context.Context, options mcp.Options, name string, stdio AgentIO) (exitCode int, err error) {
	options.OmitsSandboxTools = true
	done, err := addTools(ctx, &options, &taskScope{})
	if err != nil {
		return 0, err
	}
	defer done()
	if len(options.Tools) == 0 {
		return 0, fmt.Errorf("%w: BERTH_KANBAN_TASK is not set; the dispatcher runs this command for worker.agent", berth.ErrInvalid)
	}
	agent, err := berth.OpenAgent(ctx, options.Sandbox, name)
	if err != nil {
		return 0, err
	}
	defer func() { _ = agent.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	command, err := agent.PrepareCommand(ctx, berth.AgentRequest{
		Unattended: true, Workdir: os.Getenv("BERTH_KANBAN_WORKSPACE"), Model: os.Getenv("BERTH_KANBAN_MODEL"),
		ServeMCP: func(ctx context.Context, connection io.ReadWriter) {
			_ = mcp.Serve(ctx, connection, connection, options) // the agent reports a connection that has failed
		},
	})
	stdio.Notify(agent.Notices()...)
	if err != nil {
		return 0, err
	}
	command.Stdin = stdio.Prompt
	command.Stdout = stdio.Output
	command.MergeStderr = true
	result, err := agent.Exec(ctx, command)
	stdio.Notify(result.Notices...)
	return result.ExitCode, err
}

// taskScope holds the tasks, other than its own, that a worker inside a sandbox may name: those that it has created.
type taskScope struct {
	mu         sync.Mutex
	createdIDs []string
}

// add does nothing to a nil scope.
func (s *taskScope) add(ids ...string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.createdIDs = append(s.createdIDs, ids...)
}

// checkScope rejects ids that the worker may not name, whether or not they exist.
func (w *workerContext) checkScope(ids ...string) error {
	if w.scope == nil {
		return nil
	}
	w.scope.mu.Lock()
	defer w.scope.mu.Unlock()
	for _, id := range ids {
		if id != w.Task && !slices.Contains(w.scope.createdIDs, id) {
			return fmt.Errorf("you can name only your own task, %s, and those that you have created, and not %.80q", w.Task, id)
		}
	}
	return nil
}

// qualifyIdempotencyKey keeps a worker with a scope from finding a task of others by its key.
func (w *workerContext) qualifyIdempotencyKey(key string) string {
	if w.scope == nil || key == "" {
		return key
	}
	return w.Task + "/" + key
}
