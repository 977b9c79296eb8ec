package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/wire"
)

const contextUserFlagUsage = "use the contexts of this `user[:group]`, by name or id"

func (a *app) newCodeCommand() *cobra.Command {
	restart := func(ctx context.Context, s *berth.Sandbox, ref berth.CodeContextRef) (any, error) {
		return s.RestartContext(ctx, ref)
	}
	interrupt := func(ctx context.Context, s *berth.Sandbox, ref berth.CodeContextRef) (any, error) {
		return map[string]string{"name": ref.Name}, s.InterruptContext(ctx, ref)
	}
	remove := func(ctx context.Context, s *berth.Sandbox, ref berth.CodeContextRef) (any, error) {
		return map[string]string{"name": ref.Name}, s.DeleteContext(ctx, ref)
	}
	return newParentCommand("code", "Run Python or Node code in a persistent interpreter",
		a.newCodeRunCommand(), a.newCodeCreateCommand(), a.newCodeListCommand(),
		a.newContextCommand("interrupt", "Interrupt the code that a context is running, and keep its variables", true, interrupt),
		a.newContextCommand("restart", "Discard a context's variables", false, restart),
		a.newContextCommand("rm", "Delete a context, and end its interpreter", true, remove))
}

func (a *app) newCodeRunCommand() *cobra.Command {
	var code berth.Code
	var envPairs []string
	var outputDirectory string
	cmd := &cobra.Command{
		Use:   "run [flags] ['CODE']",
		Short: "Run code, and print the value of its last expression",
		Long: `Run code in a context: an interpreter whose variables persist from one call to the next.
Without an argument the code is read from stdin.

The exit code is 0, 1 after an exception, 124 after a timeout, 130 after an
interrupt, and 125 if Berth itself failed. A timeout or an interrupt keeps the variables.

--json has stdout and stderr; results, with the last expression (is_main_result), each plot
and each displayed value; error, with an exception's name, value and traceback; and timed_out,
interrupted and state_lost. A result has text, and any of html, markdown, latex, svg, png,
jpeg, json, table and extra.

In Python, a final ; hides the last expression. Figures are returned as PNG and closed at
plt.show() and at the end of a call, and also as SVG if savefig.format is svg. A dict or list
has json. In a table, NaN and infinity are null. The event loop runs only during calls with
a top-level await, and on Linux multiprocessing forks by default.

In Node, top-level declarations become globals, and modules resolve from the directory in
which the call began. A promise as the last expression is awaited.`,
		Example: `  berth code run 'x = 41'
  berth code run 'x + 1'
  berth code run --language node 'await Promise.resolve(1)'
  berth code run --output-dir plots <analysis.py`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if code.Env, err = resolveEnvFlags(cmd, envPairs); err != nil {
				return err
			}
			if code.Text, err = a.readCode(cmd, args); err != nil {
				return err
			}
			if cmd.Flags().Changed("timeout") && code.Timeout == 0 {
				code.Timeout = -1
			}
			return a.withSandbox(cmd.Context(), func(s *berth.Sandbox) error { return a.runCode(cmd.Context(), s, code, outputDirectory) })
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&code.Language, "language", "l", "", "python, node or typescript (default the context's, else python)")
	flags.StringVarP(&code.Context, "context", "c", "", "use the context of this name; with --language it is created if necessary")
	flags.StringVarP(&code.User, "user", "u", "", contextUserFlagUsage)
	flags.StringArrayVarP(&envPairs, "env", "e", nil, "set `NAME=value` for this call, or forward NAME from the host")
	flags.Var((*duration)(&code.Timeout), "timeout", "interrupt the code after this long; 0 is never (default terminal.timeout)")
	flags.StringVarP(&outputDirectory, "output-dir", "o", "", "save plots and other images in this `directory` of the host")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) readCode(cmd *cobra.Command, args []string) (string, error) {
	if len(args) == 1 {
		return args[0], nil
	}
	if isTerminal(a.stdin) {
		return "", newUsageError(cmd, "give the code as an argument, or on stdin")
	}
	source, err := io.ReadAll(io.LimitReader(a.stdin, wire.MaxCommand+1))
	if err != nil {
		return "", fmt.Errorf("read stdin: %w", err)
	}
	return string(source), nil
}

func (a *app) runCode(ctx context.Context, s *berth.Sandbox, code berth.Code, outputDirectory string) error {
	if !a.json {
		a.printNotices(s.Notices()...)
		code.Stdout = a.stdout
		code.Stderr = a.stderr
		code.OnResult = func(display berth.CodeDisplay) error { return a.printDisplay(display, outputDirectory) }
	}
	result, err := s.RunCode(ctx, code)
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if a.json {
		for _, display := range result.Results {
			if _, err := saveImages(display, outputDirectory); err != nil {
				return err
			}
		}
		if err := a.printJSON(manager.NewCodeResult(result)); err != nil {
			return err
		}
	} else {
		a.printCodeFailure(result)
	}
	return convertExitCode(result.ExitCode())
}

func (a *app) printCodeFailure(result berth.CodeResult) {
	if result.Error != nil {
		_, _ = io.WriteString(a.stderr, result.Error.Traceback) // there is nowhere else to report a failure
	}
	a.printNotices(result.Notices...)
	if result.TimedOut {
		a.printNotices("the code timed out, and was interrupted; --timeout allows longer")
	}
}

// printDisplay prints a result's text, or else the files in which it has saved the result's images.
func (a *app) printDisplay(display berth.CodeDisplay, outputDirectory string) error {
	lines, err := saveImages(display, outputDirectory)
	if err != nil {
		return err
	}
	if len(lines) == 0 {
		lines = []string{display.Text}
	}
	_, err = fmt.Fprintln(a.stdout, strings.Join(lines, "\n"))
	if outputDirectory == "" && len(display.PNG)+len(display.JPEG)+len(display.SVG) > 0 {
		a.printNotices("that result is an image; --output-dir saves it")
	}
	return err
}

// saveImages writes each image of display to a new file in directory, and returns the paths. It does nothing without a directory.
func saveImages(display berth.CodeDisplay, directory string) (paths []string, err error) {
	for _, image := range []struct {
		extension string
		data      []byte
	}{{".png", display.PNG}, {".jpg", display.JPEG}, {".svg", []byte(display.SVG)}} {
		if directory == "" || len(image.data) == 0 {
			continue
		}
		file, err := createNumberedFile(directory, image.extension)
		if err != nil {
			return nil, fmt.Errorf("save an image: %w", err)
		}
		_, err = file.Write(image.data)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("save an image: %w", err)
		}
		paths = append(paths, file.Name())
	}
	return paths, nil
}

// createNumberedFile creates result-N with the lowest N that directory does not have.
func createNumberedFile(directory, extension string) (*os.File, error) {
	if err := os.MkdirAll(directory, 0o777); err != nil { //nolint:gosec // the user's umask applies
		return nil, err
	}
	for number := 1; ; number++ {
		path := filepath.Join(directory, "result-"+strconv.Itoa(number)+extension)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // as above
		if !errors.Is(err, os.ErrExist) {
			return file, err
		}
	}
}

func (a *app) newCodeCreateCommand() *cobra.Command {
	var spec berth.CodeContextSpec
	cmd := &cobra.Command{
		Use:     "create [flags] [NAME]",
		Short:   "Create a context, and print its name",
		Example: `  berth code create --language node --cwd /workspace/web web`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			spec.Name = strings.Join(args, "")
			return a.withSandbox(cmd.Context(), func(s *berth.Sandbox) error {
				created, err := s.CreateContext(cmd.Context(), spec)
				if err != nil {
					return err
				}
				return a.printResult(created, "%s", created.Name)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&spec.Language, "language", "l", "", "python, node or typescript (default python)")
	flags.StringVar(&spec.Cwd, "cwd", "", "start the interpreter in this directory, and not in the shell's")
	flags.StringVar(&spec.Shell, "shell", "", "start with the exported variables of the shell of this name")
	flags.StringVarP(&spec.User, "user", "u", "", contextUserFlagUsage)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newCodeListCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the sandbox's contexts",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.options.AsIs = true
			return a.withExisting(func(s *berth.Sandbox) error {
				contexts, err := s.ListContexts(cmd.Context(), user)
				if err != nil {
					return err
				}
				if a.json {
					return a.printJSON(contexts)
				}
				rows := [][]string{{"NAME", "LANGUAGE", "STATE", "CALLS", "CWD"}}
				for _, listed := range contexts {
					rows = append(rows, []string{listed.Name, listed.Language, listed.State, strconv.Itoa(listed.ExecutionCount), listed.Cwd})
				}
				return a.printTable(rows)
			})
		},
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", contextUserFlagUsage)
	a.addJSONFlag(cmd)
	return cmd
}

// contextAction is a call on one context. It returns the JSON of its result.
type contextAction func(context.Context, *berth.Sandbox, berth.CodeContextRef) (any, error)

// newContextCommand returns a verb that takes the name of a context. ignoresDrift is berth.Options.AsIs.
func (a *app) newContextCommand(verb, summary string, ignoresDrift bool, action contextAction) *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:   verb + " [flags] NAME",
		Short: summary,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.options.AsIs = ignoresDrift
			return a.withExisting(func(s *berth.Sandbox) error {
				return a.printIfJSON(action(cmd.Context(), s, berth.CodeContextRef{Name: args[0], User: user}))
			})
		},
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", contextUserFlagUsage)
	a.addJSONFlag(cmd)
	return cmd
}
