// Command scripted-worker is a board worker with a script in place of a model.
// It does what any agent must: it reads its task from stdin, works through
// `berth mcp`, and reports with one of the kanban tools.
//
//	go build -o ~/bin/scripted-worker ./examples/scripted-worker
//	berth config set worker.command ~/bin/scripted-worker
//	berth config set kanban.orchestrator_profile default
//	berth kanban create Survey --triage --body $'$ uname -s\n$ pwd'
//	berth kanban wait --dispatch
//
// It runs each line of the task that starts with "$ " in the task's sandbox.
// Given a triage task, it makes a subtask of each such line instead.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type args = map[string]any

func main() {
	if err := runTask(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func runTask(ctx context.Context) error {
	task, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var commands []string
	for line := range strings.Lines(string(task)) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			commands = append(commands, strings.TrimSpace(command))
		}
	}

	// The environment, which the server inherits, binds it to this task and its sandbox.
	server := exec.Command("berth", "mcp")
	server.Stderr = os.Stderr
	session, err := mcp.NewClient(&mcp.Implementation{Name: "scripted-worker"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	offered, err := session.ListTools(ctx, nil)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(offered.Tools, func(t *mcp.Tool) bool { return t.Name == "kanban_decompose" }) {
		return splitTask(ctx, session, commands)
	}
	return runCommands(ctx, session, commands)
}

func splitTask(ctx context.Context, session *mcp.ClientSession, commands []string) error {
	subtasks := []args{}
	for _, command := range commands {
		subtasks = append(subtasks, args{"title": "Run " + command, "body": "$ " + command})
	}
	return callTool(ctx, session, "kanban_decompose", args{"body": "The subtasks do the work.", "subtasks": subtasks}, nil)
}

func runCommands(ctx context.Context, session *mcp.ClientSession, commands []string) error {
	var output strings.Builder
	for _, command := range commands {
		var result struct {
			Output   string `json:"output"`
			ExitCode int    `json:"exit_code"`
		}
		if err := callTool(ctx, session, "terminal", args{"command": command}, &result); err != nil {
			return err
		}
		fmt.Printf("$ %s\n%s\n", command, strings.TrimSpace(result.Output))
		if result.ExitCode != 0 {
			return callTool(ctx, session, "kanban_block", args{"reason": fmt.Sprintf("%s exited with %d", command, result.ExitCode)}, nil)
		}
		output.WriteString(result.Output)
	}
	return callTool(ctx, session, "kanban_complete",
		args{"summary": fmt.Sprintf("Ran %d commands.", len(commands)), "result": strings.TrimSpace(output.String())}, nil)
}

func callTool(ctx context.Context, session *mcp.ClientSession, tool string, arguments args, result any) error {
	answer, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err
	}
	text := answer.Content[0].(*mcp.TextContent).Text
	if answer.IsError {
		return fmt.Errorf("%s: %s", tool, text)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal([]byte(text), result)
}
