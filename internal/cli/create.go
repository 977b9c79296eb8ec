package cli

import (
	"context"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
)

func (a *app) newCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a sandbox, or change its settings",
		Long: `Create a sandbox, start it and print its task id. The flags are stored with it, so
later commands need only --task. If the sandbox exists, the flags change its settings.`,
		Example: `  berth create --task api --image node:22 --memory 2g --env NODE_ENV=test
  berth create --task review --volume ./repo:/repo:ro --network none
  berth create --task agent --allow set:npm --secret GITHUB_TOKEN@github.com,api.github.com
  berth create --task scratch --label run=17 --ttl 1h`,
		Args: rejectTaskArgument,
	}
	apply := a.addSettingFlags(cmd)
	metadata := addMetadataFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := metadata.applyToOptions(&a.options); err != nil {
			return err
		}
		if err := apply(); err != nil {
			return err
		}
		return a.withSandbox(cmd.Context(), func(s *berth.Sandbox) error { return a.printCreatedSandbox(cmd.Context(), s) })
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printCreatedSandbox(ctx context.Context, s *berth.Sandbox) error {
	if a.json {
		return a.printIfJSON(s.Inspect(ctx))
	}
	return a.printResult(nil, "%s", s.Task())
}

// addSettingFlags adds the flags that are stored with a sandbox, and returns the
// function that puts them in the options.
func (a *app) addSettingFlags(cmd *cobra.Command) func() error {
	var env []string
	var cpu, memory string
	flags := cmd.Flags()
	flags.StringVar(&a.options.Cwd, "cwd", "", "the directory in which shells start")
	flags.StringArrayVarP(&env, "env", "e", nil, envFlagUsage)
	flags.StringArrayVarP(&a.options.Volumes, "volume", "v", nil, "mount `host:container[:ro]`")
	flags.StringVar(&a.options.Network, "network", "", "open, allowlist or none")
	flags.StringVar(&cpu, "cpu", "", "limit CPU to this many `cores`; 0 is no limit")
	flags.StringVar(&memory, "memory", "", "limit memory to this `size`, in MB or as 2g; 0 is no limit")
	applyNetworkFlags := a.addNetworkFlags(cmd)
	return func() error {
		if err := applyNetworkFlags(); err != nil {
			return err
		}
		settings := map[string]string{config.KeyCPU: cpu, config.KeyMemory: memory}
		maps.Copy(settings, a.options.Settings)
		a.options.Settings = settings
		literal, forwarded, err := parseEnvFlags(cmd, env)
		a.options.Env = literal
		if len(forwarded) > 0 {
			a.options.Settings["terminal.docker_forward_env"] = `["` + strings.Join(forwarded, `","`) + `"]`
		}
		return err
	}
}

const envFlagUsage = "set `NAME=value`, or forward NAME from each caller without storing it"

// parseEnvFlags splits the values of --env into those with a value, and the names to forward.
func parseEnvFlags(cmd *cobra.Command, pairs []string) (literal map[string]string, forwarded []string, err error) {
	literal = map[string]string{}
	for _, pair := range pairs {
		name, value, hasValue := strings.Cut(pair, "=")
		if err := config.CheckVariableName(name); err != nil {
			return nil, nil, newUsageError(cmd, "--env: %w", err)
		}
		if hasValue {
			literal[name] = value
		} else {
			forwarded = append(forwarded, name)
		}
	}
	return literal, forwarded, nil
}
