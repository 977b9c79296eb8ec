package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/wire"
)

// maxSummaryRows bounds the changed files that are listed when a program ends.
const maxSummaryRows = 20

func (a *app) newRunCommand() *cobra.Command {
	names := agent.ListNames()
	cmd := &cobra.Command{
		Use:   "run [flags] " + strings.Join(names, "|") + " [-- ARG...] | -- PROGRAM [ARG...]",
		Short: "Run a coding agent, or any program, inside a sandbox",
		Long: `Run a coding agent inside a sandbox, on a copy of the project, with its permission
prompts off. It gets your settings, and its API key stays on this machine.

Each run first merges your newer changes into the copy, and ends with a list of what
"berth apply" would take. On a terminal, Ctrl-Z or a closed window leaves the program
running, and "berth attach" returns to it. The exit code is the program's own.

In a pipeline, as with claude -p, the program gets your stdin and has no timeout.
--json then prints the fields of "berth exec", and changes.

If the agent is still running on a detached terminal, a run without arguments, or with
only its --continue, attaches to it. Any other run shares its files, and skips the merge.
An agent's first run in an existing sandbox adds mounts, so that sandbox must be idle.`,
		Example: `  berth run claude
  berth run claude --secret GITHUB_TOKEN@api.github.com,github.com
  berth run codex --task tests -- exec 'Fix the failing test'
  berth run -- make test`,
		ValidArgs: names,
	}
	applySettings := a.addSettingFlags(cmd)
	metadata := addMetadataFlags(cmd)
	skipsSync := cmd.Flags().Bool("no-sync", false, "do not merge the project's newer changes into the copy")
	a.addJSONFlag(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return newUsageError(cmd, "%w (put the program's own flags after --)", err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := parseRunArgs(cmd, args)
		if err != nil {
			return err
		}
		if _, err := a.resolveHome(); err != nil && cmd.Flags().Changed("profile") {
			return fmt.Errorf("%w; the program's own -p goes after --", err)
		}
		if err := metadata.applyToOptions(&a.options); err != nil {
			return err
		}
		if err := applySettings(); err != nil {
			return err
		}
		if !cmd.Flags().Changed("mount-cwd") && !cmd.Flags().Changed("copy-cwd") && !a.options.MountDir {
			a.options.CopyDir = true
		}
		request.SkipsSync = *skipsSync
		request.HasTerminal = a.hasTerminal() && !a.json
		run, err := manager.PrepareRun(cmd.Context(), a.options, request)
		if err != nil {
			return err
		}
		return a.runAndClose(run.Sandbox, func(sandbox *berth.Sandbox) error {
			a.printNotices(slices.Concat(sandbox.Notices(), run.Notices)...)
			if request.HasTerminal {
				return a.runOnTerminal(cmd.Context(), run)
			}
			// An agent would wait for the end of a terminal's input, as if it were a pipe.
			if request.Agent == "" || !isTerminal(a.stdin) {
				run.Command.Stdin = a.stdin
			}
			return a.runWithPipes(cmd.Context(), run)
		})
	}
	return cmd
}

func parseRunArgs(cmd *cobra.Command, args []string) (request manager.RunRequest, err error) {
	ownCount := cmd.ArgsLenAtDash()
	if ownCount < 0 {
		ownCount = len(args)
	}
	request.Args = args[ownCount:]
	switch {
	case len(args) == 0:
		return request, newUsageError(cmd, "name an agent (%s), or a program after --", strings.Join(agent.ListNames(), ", "))
	case ownCount == 0:
		return request, nil
	}
	request.Agent = args[0]
	if _, err := agent.FindPreset(request.Agent); err != nil {
		return request, newUsageError(cmd, "%w, or put another program after --; `berth exec` runs shell text", err)
	}
	if ownCount > 1 {
		return request, newUsageError(cmd, "put the arguments of %s after --", request.Agent)
	}
	return request, nil
}

func (a *app) hasTerminal() bool { return isTerminal(a.stdin) && isTerminal(a.stdout) }

func (a *app) runOnTerminal(ctx context.Context, run manager.Run) error {
	if run.DetachedJobID != "" {
		return a.attachJob(ctx, run.Sandbox, run.DetachedJobID)
	}
	return a.interactWithJob(ctx, run.Sandbox, func(rows, cols int) (*berth.Terminal, error) {
		terminal, _, err := run.Sandbox.StartTerminalJob(ctx, berth.TerminalOptions{
			Text: run.Command.Text, Shell: run.Command.Shell, Workdir: run.Command.Workdir, Term: os.Getenv("TERM"), Rows: rows, Cols: cols,
		})
		return terminal, err
	})
}

func (a *app) runWithPipes(ctx context.Context, run manager.Run) error {
	if !a.json {
		run.Command.Stdout = a.stdout
		run.Command.Stderr = a.stderr
	}
	result, err := run.Sandbox.Exec(ctx, run.Command)
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	result.Notices = slices.DeleteFunc(result.Notices, func(notice string) bool { return notice == wire.NoticeShellCopy })
	if !a.json {
		a.printNotices(result.Notices...)
		return a.finishRun(ctx, run.Sandbox, result.ExitCode)
	}
	changes, _, err := manager.ListUnappliedChanges(context.WithoutCancel(ctx), run.Sandbox, a.options)
	if err != nil {
		return err
	}
	err = a.printJSON(struct {
		manager.ExecResult
		Changes []berth.ProjectChange `json:"changes"`
	}{manager.NewExecResult(result), append([]berth.ProjectChange{}, changes...)})
	if err != nil {
		return err
	}
	return convertExitCode(result.ExitCode)
}

// finishRun says on stderr what a program has changed, also after an interrupt, and returns its exit code as an error.
func (a *app) finishRun(ctx context.Context, sandbox *berth.Sandbox, code int) error {
	changes, hasCopy, err := manager.ListUnappliedChanges(context.WithoutCancel(ctx), sandbox, a.options)
	switch {
	case err != nil:
		a.printNotices("warning: cannot list the sandbox's changes: " + err.Error())
	case len(changes) > 0:
		a.printSummary(changes)
	case hasCopy:
		a.printNotices("the sandbox has no changes to apply")
		a.reportWorkOutsideHead(context.WithoutCancel(ctx))
	}
	return convertExitCode(code)
}

// reportWorkOutsideHead names the branches, stash and worktrees of a copy whose working tree has no changes, since they have its work.
func (a *app) reportWorkOutsideHead(ctx context.Context) {
	reasons := manager.FindUnappliedWork(ctx, a.options)
	for _, reason := range reasons {
		a.printNotices(unsavedLabel + reason)
	}
	if len(reasons) > 0 {
		a.printNotices("`berth apply` takes only what is checked out in the sandbox, so merge any other branch there first")
	}
}

func (a *app) printSummary(changes []berth.ProjectChange) {
	var table strings.Builder
	_ = (&app{stdout: &table}).printChanges(changes) // it writes to memory
	lines := slices.Collect(strings.Lines(table.String()))
	if len(changes) > maxSummaryRows {
		lines = slices.Replace(lines, maxSummaryRows, len(changes), fmt.Sprintf("and %d more\n", len(changes)-maxSummaryRows))
	}
	_, _ = io.WriteString(a.stderr, strings.Join(lines, ""))
	a.warnOfChanges(changes)
	a.printNotices(fmt.Sprintf("these changes are in the sandbox's copy; `berth diff%[1]s` shows them, and `berth apply%[1]s` takes them",
		manager.FormatSelectorFlags(a.options)))
}
