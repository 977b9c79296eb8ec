package cli

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth/berth"
)

func (a *app) newShellCommand() *cobra.Command {
	var o berth.TerminalOptions
	var env []string
	cmd := &cobra.Command{
		Use:   "shell [flags] ['SHELL TEXT' | -- PROGRAM ARG...]",
		Short: "Open an interactive terminal in the sandbox",
		Long: `Open an interactive terminal in the sandbox, creating the sandbox if necessary.

It starts with a copy of the directory, variables, functions and aliases that commands
have, and changes to that copy end with the terminal. It also sources any login file, such
as ~/.bashrc, that has changed since the commands' shell read it.
The exit code is the shell's own.`,
		Example: "  berth shell\n  berth shell --task api -- top",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Env, err = resolveEnvFlags(cmd, env); err != nil {
				return err
			}
			if !isTerminal(a.stdin) {
				return errors.New("stdin is not a terminal; `berth exec -i` runs a command with piped input")
			}
			o.Text = buildShellText(args)
			o.Term = os.Getenv("TERM")
			return a.withSandbox(cmd.Context(), func(s *berth.Sandbox) error {
				a.printNotices(s.Notices()...)
				code, err := a.runTerminal(func(rows, cols int) (*berth.Terminal, error) {
					o.Rows = rows
					o.Cols = cols
					return s.OpenTerminal(cmd.Context(), o)
				}, a.stdin, a.stdout)
				if err != nil {
					return err
				}
				return convertExitCode(code)
			})
		},
	}
	cmd.Flags().StringVar(&o.Shell, "shell", "", "start from the state of the shell of this name")
	cmd.Flags().StringVarP(&o.Workdir, "workdir", "w", "", "start in another directory")
	cmd.Flags().StringVarP(&o.User, "user", "u", "", userFlagUsage)
	cmd.Flags().StringArrayVarP(&env, "env", "e", nil, "set `NAME=value` in this terminal, or forward NAME from the host")
	return cmd
}

// terminalOpener opens a terminal of the given size in a sandbox.
type terminalOpener func(rows, cols int) (*berth.Terminal, error)

// runTerminal joins the user's terminal, through input and output, to one in the sandbox, and returns the exit code.
// The end of input closes that terminal.
func (a *app) runTerminal(open terminalOpener, input io.Reader, output io.Writer) (code int, err error) {
	fd := int(a.stdin.Fd())
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer close(resized)
	defer signal.Stop(resized)
	cols, rows, _ := term.GetSize(fd)
	t, err := open(rows, cols)
	if err != nil {
		return 0, err
	}
	defer func() { _ = t.Close() }()
	savedState, err := term.MakeRaw(fd)
	if err != nil {
		return 0, err
	}
	defer func() { _ = term.Restore(fd, savedState) }()

	go func() {
		for range resized {
			if cols, rows, err := term.GetSize(fd); err == nil {
				_ = t.Resize(rows, cols) // a failure also ends the reading below
			}
		}
	}()
	go func() {
		// A raw terminal has no end of input, unless it has gone.
		if _, err := io.Copy(t, input); err == nil {
			_ = t.Close()
		}
	}()
	if _, err := io.Copy(output, t); err != nil {
		_, _ = io.WriteString(a.stdout, "\r\n") // the error would otherwise follow a prompt
		return 0, err
	}
	return t.Wait()
}
