// Package cli is the berth command: one file for each verb, each a thin caller
// of the library.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gctune"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/service/image"
)

// exitBerthFailed is the exit code when Berth, and not a command, has failed.
const exitBerthFailed = 125

// exitCode ends the program with a code, and no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// convertExitCode returns the error that ends the program with code, or nil for 0.
func convertExitCode(code int) error {
	if code == 0 {
		return nil
	}
	return exitCode(code)
}

// app is what every verb shares.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer
	// options hold the flags that choose a sandbox.
	options berth.Options
	json    bool
}

type verb struct {
	name     string
	describe func() *cobra.Command
}

// Main runs the command line, and returns its exit code.
func Main() int {
	if code, done := image.Enter(); done {
		return code
	}
	name := strings.Join(os.Args[1:min(2, len(os.Args))], "")
	switch name {
	case "apply", "build", "diff", "snapshot", "sync":
		gctune.DelayFirstCollection()
	case "exec":
		go sandbox.PreloadEncodings()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	a.options.Progress = a.stderr
	a.options.Warn = func(warning string) { a.printNotices("warning: " + warning) }
	a.options.ReapWith, _ = os.Executable()

	err := a.newRootCommand(name).ExecuteContext(ctx)
	var code exitCode
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case ctx.Err() != nil:
		return berth.ExitInterrupted
	}
	if errors.Is(err, syscall.ENOSPC) && strings.HasSuffix(err.Error(), syscall.ENOSPC.Error()) {
		err = fmt.Errorf("%w; `berth prune`, `berth rm --purge`, `berth snapshot rm` and `berth kanban gc` work on a full disk", err)
	}
	err = manager.ExplainMissingSandbox(a.options, err)
	err = explainDockerUsage(name, a.options.Profile, err)
	a.printNotices(err.Error())
	if a.json {
		_ = a.printJSON(map[string]string{"error": toSingleLine(err.Error())})
	}
	return exitBerthFailed
}

// Commands is the whole tree of verbs, for the manual.
func Commands() *cobra.Command { return new(app).newRootCommand("") }

// newRootCommand describes every verb, or only the named one if there is such a verb.
// Describing them all would be a tenth of a warm call.
func (a *app) newRootCommand(verbName string) *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Persistent sandboxes for AI agents",
		Long: `Berth runs agents and commands in persistent sandboxes. Any later process finds the
shell, files, packages and background processes as they were left.

Each command takes only the flags that its own --help lists.
Manual: https://github.com/berth/berth#docs`,
		Example: `  berth exec 'cd /tmp; export A=1; sleep 600 &'
  berth exec 'pwd; echo $A; jobs'
  berth run claude    # in a project; then "berth diff" and "berth apply"`,
		Version:           getVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.applyFlags,
	}
	hideBooleanValues(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return newUsageError(cmd, "%w", err) })

	for _, group := range []struct {
		id, title string
		verbs     []verb
	}{
		{"work", "Work in a sandbox:", []verb{
			{"run", a.newRunCommand},
			{"attach", a.newAttachCommand},
			{"exec", a.newExecCommand},
			{"shell", a.newShellCommand},
			{"jobs", a.newJobsCommand},
			{"code", a.newCodeCommand},
			{"mcp", a.newMCPCommand},
			{"audit", a.newAuditCommand},
			{"cp", a.newCpCommand},
			{"watch", a.newWatchCommand},
			{"ports", a.newPortsCommand},
			{"forward", a.newForwardCommand},
			{"preview", a.newPreviewCommand},
			{"network", a.newNetworkCommand},
		}},
		{"project", "Move changes between a project and its copy:", []verb{
			{"diff", a.newDiffCommand},
			{"apply", a.newApplyCommand},
			{"sync", a.newSyncCommand},
		}},
		{"lifecycle", "Manage sandboxes:", []verb{
			{"create", a.newCreateCommand},
			{"ls", a.newLsCommand},
			{"inspect", a.newInspectCommand},
			{"update", a.newUpdateCommand},
			{"pause", a.newPauseCommand},
			{"resume", a.newResumeCommand},
			{"stop", a.newStopCommand},
			{"recreate", a.newRecreateCommand},
			{"snapshot", a.newSnapshotCommand},
			{"fork", a.newForkCommand},
			{"reset", a.newResetCommand},
			{"rm", a.newRmCommand},
			{"reap", a.newReapCommand},
			{"prune", a.newPruneCommand},
			{"image", a.newImageCommand},
			{"build", a.newBuildCommand},
		}},
		{"operate", "Set up and operate:", []verb{
			{"config", a.newConfigCommand},
			{"kanban", a.newKanbanCommand},
			{"serve", a.newServeCommand},
			{"gateway", a.newGatewayCommand},
			{"dashboard", a.newDashboardCommand},
			{"logs", a.newLogsCommand},
			{"profile", a.newProfileCommand},
			{"hermes", a.newHermesCommand},
			{"import", a.newImportCommand},
			{"doctor", a.newDoctorCommand},
			{"version", a.newVersionCommand},
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.id, Title: group.title})
		for _, v := range group.verbs {
			if verbName == "" || verbName == v.name {
				cmd := v.describe()
				cmd.GroupID = group.id
				root.AddCommand(cmd)
			}
		}
	}
	if !root.HasSubCommands() {
		return a.newRootCommand("")
	}
	declareFlags(root, a.newSharedFlags(), "")
	if verbName == "" {
		a.addCompletionAndSuggestions(root)
	}
	return root
}

// newParentCommand makes a command that only holds verbs, and refuses an unknown one.
func newParentCommand(use, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return newUnknownCommandError(cmd, args[0])
		}
		return cmd.Help()
	}}
	cmd.AddCommand(verbs...)
	return cmd
}

func newUnknownCommandError(parent *cobra.Command, name string) error {
	parent.SuggestionsMinimumDistance = 2 // cobra sets this default only on the root
	if suggestions := parent.SuggestionsFor(name); len(suggestions) > 0 {
		return newUsageError(parent, "unknown command %q (did you mean %s?)", name, strings.Join(suggestions, " or "))
	}
	return newUsageError(parent, "unknown command %q", name)
}

func newUsageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%w; see `%s --help`", fmt.Errorf(format, args...), cmd.CommandPath())
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

// resolveHome returns the profile that the flags choose.
func (a *app) resolveHome() (config.Home, error) { return config.FindHome("", a.options.Profile) }

// loadConfig reads the profile's settings, and prints their warnings.
func (a *app) loadConfig() (*config.Config, error) {
	home, err := a.resolveHome()
	if err != nil {
		return nil, err
	}
	c, err := config.Load(home)
	if err != nil {
		return nil, err
	}
	for _, warning := range c.Warnings {
		a.options.Warn(warning)
	}
	return c, nil
}

// withSandbox runs fn on the sandbox, which it makes if need be.
func (a *app) withSandbox(ctx context.Context, fn func(*berth.Sandbox) error) error {
	s, err := berth.Open(ctx, a.getSharingOptions())
	if err != nil {
		return err
	}
	return a.runAndClose(s, fn)
}

// withExisting runs fn on the sandbox, and fails if there is none.
func (a *app) withExisting(fn func(*berth.Sandbox) error) error {
	s, err := berth.Find(a.getSharingOptions())
	if err != nil {
		return err
	}
	return a.runAndClose(s, fn)
}

// getSharingOptions returns the options of a verb that uses one sandbox and exits. A server keeps connections of its own.
func (a *app) getSharingOptions() berth.Options {
	options := a.options
	options.ShareConnection = true
	return options
}

func (a *app) runAndClose(s *berth.Sandbox, fn func(*berth.Sandbox) error) error {
	err := fn(s)
	a.printNotices(s.Notices()...)
	if err := s.Close(); err != nil {
		a.printNotices("warning: " + err.Error())
	}
	return err
}

func (a *app) printNotices(lines ...string) {
	for _, line := range lines {
		_, _ = fmt.Fprintln(a.stderr, "berth:", toSingleLine(line))
	}
}

func toSingleLine(text string) string {
	return escapeControls(strings.NewReplacer("\n\n", "; ", "\n\t", " ", "\n", "; ").Replace(strings.TrimSpace(text)))
}
