package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/shellword"
)

const userFlagUsage = "run as this `user[:group]`, by name or id, who has shells of its own"

func (a *app) newExecCommand() *cobra.Command {
	var c berth.Command
	var interactive bool
	var env []string
	cmd := &cobra.Command{
		Use:   "exec [flags] 'SHELL TEXT' | -- PROGRAM ARG...",
		Short: "Run a command in the sandbox's shell",
		Long: `Run a command in the sandbox's shell, creating the sandbox if necessary.

The shell keeps its directory, variables, functions and aliases from one command
to the next. The exit code is the command's own, 124 after a timeout, 130 after
an interrupt, and 125 if Berth itself failed.

--json prints stdout, stderr, exit_code, cwd, duration_ms, timed_out, truncated,
notices, stdout_bytes and stderr_bytes, or error if Berth failed. Invalid UTF-8
becomes U+FFFD. For a truncated stream, stdout_path or stderr_path names a file in
the sandbox with the rest.

A value from --env is not written to disk, and is masked if its name looks secret.

Another --user has the home directory in /etc/passwd if that is its own, and otherwise one
in /var/lib/berth-users. Its shells omit BASH_ENV, shell_init_files, and the PATH entries
that an unprivileged sandbox user can write.`,
		Example: `  berth exec 'cd src && make test'
  berth exec --image python:3.13 -- python -c 'print("hello")'
  berth exec --user root 'apt-get update && apt-get install -y jq'
  berth exec -i 'wc -l' <notes.txt
  berth exec --json --timeout 10s 'ls /'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return newUsageError(cmd, "exec takes a command, and got no arguments")
			}
			if c.Env, err = resolveEnvFlags(cmd, env); err != nil {
				return err
			}
			c.Text = buildShellText(args)
			if interactive {
				c.Stdin = a.stdin
			}
			if cmd.Flags().Changed("timeout") && c.Timeout == 0 {
				c.Timeout = -1
			}
			ctx := sandbox.WithExpectedShell(cmd.Context(), c.Shell, c.User)
			return a.withSandbox(ctx, func(s *berth.Sandbox) error { return a.execInSandbox(ctx, s, c) })
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if flagErr, isUnknown := errors.AsType[*pflag.NotExistError](err); isUnknown && isTerminalFlag(flagErr) {
			return newUsageError(cmd, "%w (`berth shell` opens a terminal; put a command with flags of its own in quotes, or after --)", err)
		}
		return newUsageError(cmd, "%w (put a command with flags of its own in quotes, or after --)", err)
	})
	flags := cmd.Flags()
	flags.StringVar(&c.Shell, "shell", "", "use the shell of this name, which has a state of its own")
	flags.StringVarP(&c.Workdir, "workdir", "w", "", "run this one command in another directory")
	flags.StringVarP(&c.User, "user", "u", "", userFlagUsage)
	flags.StringArrayVarP(&env, "env", "e", nil, "set `NAME=value` for this command only, or forward NAME from the host")
	flags.Var((*duration)(&c.Timeout), "timeout", "terminate the command after this time; 0 disables it (default terminal.timeout)")
	flags.BoolVarP(&interactive, "interactive", "i", false, "pass stdin to the command")
	a.addJSONFlag(cmd)
	return cmd
}

// isTerminalFlag reports whether the unknown flag is the one with which `docker exec` allocates a terminal.
func isTerminalFlag(err *pflag.NotExistError) bool {
	return err.GetSpecifiedName() == "t" || err.GetSpecifiedName() == "tty"
}

// resolveEnvFlags returns the variables of one command. A name with no value gets this process's.
func resolveEnvFlags(cmd *cobra.Command, pairs []string) (map[string]string, error) {
	env, names, err := parseEnvFlags(cmd, pairs)
	for _, name := range names {
		value, isSet := os.LookupEnv(name)
		if !isSet {
			return nil, newUsageError(cmd, "--env %s has no value, and is not in the environment; export it, or pass %[1]s=VALUE", name)
		}
		env[name] = value
	}
	return env, err
}

// buildShellText takes one argument as shell text, and quotes several.
func buildShellText(args []string) string {
	if len(args) == 1 {
		return args[0]
	}
	return shellword.Join(args)
}

func (a *app) execInSandbox(ctx context.Context, s *berth.Sandbox, c berth.Command) error {
	if !a.json {
		a.printNotices(s.Notices()...)
		c.Stdout = a.stdout
		c.Stderr = a.stderr
	}
	res, err := s.Exec(ctx, c)
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if a.json {
		if err := a.printJSON(manager.NewExecResult(res)); err != nil {
			return err
		}
		return convertExitCode(res.ExitCode)
	}
	a.printNotices(res.Notices...)
	if res.TimedOut {
		a.printNotices(fmt.Sprintf("the command timed out, and was killed after %v; --timeout allows longer",
			res.Duration.Round(100*time.Millisecond)))
	}
	return convertExitCode(res.ExitCode)
}
