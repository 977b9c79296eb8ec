package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/kanban/tools"
	"github.com/berth/berth/internal/mcp"
	"github.com/berth/berth/internal/mcp/recipe"
	"github.com/berth/berth/internal/sandbox"
)

// passedVariables choose the sandbox. Some clients give a server only the variables that its settings name.
var passedVariables = []string{
	"BERTH_HOME", "BERTH_PROFILE", "BERTH_TASK",
	"BERTH_KANBAN_BOARD", "BERTH_KANBAN_TASK", "BERTH_KANBAN_RUN_ID", "BERTH_KANBAN_MOUNT", "BERTH_KANBAN_TERMS",
}

func (a *app) newMCPCommand() *cobra.Command {
	var allowsUser bool
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the sandbox to an agent, over MCP on stdio",
		Long: `Serve the sandbox to an agent, over the Model Context Protocol on stdio.

The tools are terminal, process, read_file, write_file, patch, search_files and
execute_code. The sandbox is opened or created when one is first used, and a copied
project then gets your newer changes, unless another client is using it.`,
		Example: "  berth mcp --copy-cwd\n  berth mcp install claude --apply",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			recipe.DropPlaceholders()
			// A client that has gone must not end the server before it closes the sandbox.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			o := mcp.Options{Sandbox: a.options, Version: getVersion(), AllowsUser: allowsUser, SyncsCopy: true}
			done, err := tools.AddTools(cmd.Context(), &o)
			if err != nil {
				return err
			}
			defer done()
			return serveMCP(cmd.Context(), a.stdin, a.stdout, o)
		},
	}
	cmd.Flags().BoolVar(&allowsUser, "allow-user", false, "let the model run commands as any user of the sandbox, root included")
	cmd.AddCommand(a.newMCPInstallCommand())
	return cmd
}

func (a *app) newMCPInstallCommand() *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use:   "install " + strings.Join(recipe.Clients, "|"),
		Short: "Print or apply the settings that give an agent the sandbox",
		Long: `Print the settings that give an agent the sandbox, and turn off its own shell
and file tools, which would bypass it. --apply merges them into the project's files,
and keeps the originals as NAME.bak.

The server is given the flags that choose a sandbox here. The agent works on a
copy of the project, which you review with "berth diff" and take with "berth apply".
With --mount-cwd it edits your files, and with --copy-cwd=false it has no project.
A project that is set up with a mount keeps it. To switch to a copy, run "berth rm"
there, and install again with --copy-cwd.`,
		Example:   "  berth mcp install claude --apply\n  berth mcp install codex --image python:3.13",
		ValidArgs: recipe.Clients,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return newUsageError(cmd, "name one client: %s", strings.Join(recipe.Clients, ", "))
			}
			server, err := a.buildMCPServer(cmd)
			if err != nil {
				return err
			}
			files, note, err := recipe.BuildRecipe(args[0], server)
			if err != nil {
				return err
			}
			if apply {
				var report []string
				report, err = recipe.Apply(".", files)
				a.printNotices(report...)
			} else {
				err = a.printRecipe(files)
			}
			if err == nil {
				a.printNotices(note)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "merge the settings into the project's files")
	return cmd
}

// buildMCPServer is the command that serves the sandbox which the flags choose.
func (a *app) buildMCPServer(cmd *cobra.Command) (recipe.Server, error) {
	c, err := a.loadConfig()
	if err != nil {
		return recipe.Server{}, err
	}
	s := recipe.Server{
		Command: "berth", Args: []string{"mcp"}, SettingVariables: hostenv.ListSettingVariables(c),
		Variables: slices.Concat(
			passedVariables, hostenv.ListServerVariables(), c.Terminal.ForwardEnv, slices.Sorted(maps.Keys(c.Terminal.Secrets))),
	}
	isDefaultMode := !cmd.Flags().Changed("mount-cwd") && !cmd.Flags().Changed("copy-cwd")
	copyOptions := sandbox.Options(a.options)
	copyOptions.CopyDir = true
	_, copyErr := sandbox.PredictLayout(copyOptions)
	hasMountedSandbox := errors.Is(copyErr, berth.ErrExists)
	switch {
	case a.options.MountDir && a.options.CopyDir:
		return s, newConflictError(cmd, "--copy-cwd", "--mount-cwd")
	case isDefaultMode && len(a.options.Include) == 0 && (hasMountedSandbox || recipe.HasServerArgument(".", "--mount-cwd")):
		s.Args = append(s.Args, "--mount-cwd")
		a.printNotices("this project keeps its mount, so the agent edits your files; for a copy, run `berth rm` here and pass --copy-cwd")
	case isDefaultMode || a.options.CopyDir:
		s.Args = append(s.Args, "--copy-cwd")
		if hasMountedSandbox {
			a.printNotices("warning: the agent's tools will fail, because " + copyErr.Error())
		}
	case len(a.options.Include) > 0:
		return s, newUsageError(cmd, "--include needs --copy-cwd")
	case a.options.MountDir:
		s.Args = append(s.Args, "--mount-cwd")
	default:
		s.Args = append(s.Args, "--mount-cwd=false")
	}
	for _, pattern := range a.options.Include {
		s.Args = append(s.Args, "--include="+pattern)
	}
	for _, name := range []string{"profile", "task", "backend", "image"} {
		if flag := cmd.Flag(name); flag.Changed {
			s.Args = append(s.Args, "--"+name+"="+flag.Value.String())
		}
	}
	// A settings file may be shared, so it has the bare name if that is on the PATH.
	if _, lookupErr := exec.LookPath(s.Command); lookupErr != nil {
		s.Command, err = os.Executable()
	}
	return s, err
}

func (a *app) printRecipe(files []recipe.File) error {
	for _, f := range files {
		text, err := f.Text()
		if err != nil {
			return err
		}
		a.printNotices("for " + f.Path + ":")
		if _, err := fmt.Fprintf(a.stdout, "%s", text); err != nil {
			return err
		}
	}
	return nil
}
