package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newForkCommand() *cobra.Command {
	var options berth.ForkOptions
	var env []string
	var count int
	var metadata *metadataFlags
	cmd := &cobra.Command{
		Use:   "fork NEW_TASK",
		Short: "Copy a sandbox to a new task",
		Long: `Create a new task's sandbox as a copy of this one, with its files, packages, shell
state, services and stored settings, and without its processes. Neither then sees the
other's changes. Mounts are not copied: those of this sandbox alone are read-only in the fork.
Only docker and native copy packages; see "berth snapshot --help".
A fork has only the labels that it is given. Without --ttl it expires when this sandbox does.

With --count N, create NEW_TASK-1 to NEW_TASK-N, all of them or none, and print their task ids.
SIGKILL may leave some, each complete. The first starts at once and the others at their first
use, unless they have a service or docker_keep_entrypoint.`,
		Example: `  berth fork try-b
  berth fork --task base --snapshot clean run-17
  berth fork --snapshot ready --count 100 --network none try`,
		Args: requireOneArgument("the new task's id"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if options.Env, options.ForwardEnv, err = parseEnvFlags(cmd, env); err != nil {
				return err
			}
			if err := metadata.applyToFork(&options); err != nil {
				return err
			}
			return a.withExisting(func(s *berth.Sandbox) error {
				if cmd.Flags().Changed("count") {
					return a.forkMany(cmd.Context(), s, args[0], count, options)
				}
				fork, err := s.Fork(cmd.Context(), args[0], options)
				if err != nil {
					return err
				}
				return a.runAndClose(fork, func(fork *berth.Sandbox) error { return a.printCreatedSandbox(cmd.Context(), fork) })
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Snapshot, "snapshot", "", "copy the snapshot of this `name`, and not the sandbox as it is")
	flags.IntVar(&count, "count", 0, fmt.Sprintf("make `N` forks, at most %d", berth.MaxForkCount))
	flags.StringVar(&options.Network, "network", "", "allowlist or none, to restrict the fork more than this sandbox")
	flags.StringArrayVarP(&env, "env", "e", nil, envFlagUsage)
	metadata = addMetadataFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) forkMany(ctx context.Context, source *berth.Sandbox, prefix string, count int, options berth.ForkOptions) error {
	forks, err := source.ForkMany(ctx, prefix, count, options)
	if err != nil && ctx.Err() != nil { // for which no error is printed
		a.printNotices(strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1))
	}
	if err != nil {
		return err
	}
	a.printNotices(forks[0].Notices()...) // those of the others are the same
	var tasks strings.Builder
	for _, fork := range forks {
		tasks.WriteString(escapeControls(fork.Task()) + "\n")
		defer func() { _ = fork.Close() }() //nolint:gocritic // the clients have no connection, and are described first
	}
	if !a.json {
		_, err = fmt.Fprint(a.stdout, tasks.String())
		return err
	}
	return a.printIfJSON(manager.DescribeSandboxes(ctx, forks))
}
