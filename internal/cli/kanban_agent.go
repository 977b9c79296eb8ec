package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/kanban/tools"
	"github.com/berth/berth/internal/mcp"
)

// newRunAgentVerb returns the host's side of a worker.agent, which the dispatcher runs in place of a worker.command.
func (k *boardApp) newRunAgentVerb() *cobra.Command {
	return &cobra.Command{
		Use: "run-agent AGENT", Short: "Run an agent as the worker of a task", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options := mcp.Options{Sandbox: k.options, Version: getVersion()}
			code, err := tools.RunAgent(cmd.Context(), options, args[0], tools.AgentIO{Prompt: k.stdin, Output: k.stdout, Notify: k.printNotices})
			for _, permanent := range []error{berth.ErrConfig, berth.ErrInvalid, berth.ErrNotFound, berth.ErrUnsupported} {
				if errors.Is(err, permanent) { // so the task is blocked at once
					k.printNotices(err.Error())
					return exitCode(gateway.ExitConfig)
				}
			}
			if err != nil {
				return err
			}
			return convertExitCode(code)
		},
	}
}
