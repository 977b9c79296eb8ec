package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/wire/screen"
)

// eraseBelow clears the screen from the cursor on, where a program may have drawn its status lines.
const eraseBelow = "\x1b[J"

// detachKeys are Ctrl-\ and Ctrl-Z as a terminal sends them: plainly, under the kitty keyboard protocol (also with Num Lock),
// and under modifyOtherKeys. An agent that got Ctrl-Z would suspend itself, with no shell to resume it.
var detachKeys = []string{
	"\x1c", "\x1b[92;5u", "\x1b[92;133u", "\x1b[27;5;92~",
	"\x1a", "\x1b[122;5u", "\x1b[122;133u", "\x1b[27;5;122~",
}

func (a *app) newAttachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [JOB]",
		Short: "Attach to the terminal of a program that berth run started",
		Long: `Return to the terminal of a program that "berth run" started: the latest, or the
given job. Another window that shows it is detached. Ctrl-Z detaches again, and
"berth jobs kill" ends the program. The exit code is the program's own.`,
		Example: "  berth attach\n  berth attach --task tests",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !a.hasTerminal() {
				return errors.New("stdin and stdout must be a terminal; `berth jobs log` prints a job's output")
			}
			if a.options, err = manager.SelectAttachTarget(a.options); err != nil {
				return newUsageError(cmd, "%w", err)
			}
			return a.withExisting(func(sandbox *berth.Sandbox) error { return a.attachSandbox(cmd.Context(), sandbox, args) })
		},
	}
}

func (a *app) attachSandbox(ctx context.Context, sandbox *berth.Sandbox, args []string) (err error) {
	var job berth.Job
	if len(args) > 0 {
		job, err = sandbox.Job(ctx, args[0])
	} else {
		job, err = manager.FindAttachableJob(ctx, sandbox)
	}
	switch {
	case err != nil:
		return err
	case job.Running():
		return a.attachJob(ctx, sandbox, job.ID)
	}
	outcome := fmt.Sprint("has ended with exit code ", job.ExitCode)
	if job.State == berth.JobLost {
		outcome = "ended when the sandbox stopped"
		job.ExitCode = exitBerthFailed
	}
	a.printNotices(fmt.Sprintf("the program %s; `berth jobs log%s %s` shows its output", outcome, manager.FormatSelectorFlags(a.options),
		job.ID))
	return a.finishRun(ctx, sandbox, job.ExitCode)
}

func (a *app) attachJob(ctx context.Context, sandbox *berth.Sandbox, id string) error {
	return a.interactWithJob(ctx, sandbox, func(rows, cols int) (*berth.Terminal, error) { return sandbox.AttachJob(ctx, id, rows, cols) })
}

// interactWithJob joins the user's terminal to a job's, until the job ends or is detached.
func (a *app) interactWithJob(ctx context.Context, sandbox *berth.Sandbox, open terminalOpener) error {
	var recorder screen.Recorder
	code, err := a.runTerminal(open, detachingReader{a.stdin}, io.MultiWriter(a.stdout, &recorder))
	_, _ = io.WriteString(a.stdout, recorder.FormatReset())
	if err != nil {
		_, _ = io.WriteString(a.stdout, eraseBelow)
	}
	if errors.Is(err, context.Canceled) {
		a.printNotices("detached; the program runs on, and `berth attach" + manager.FormatSelectorFlags(a.options) + "` returns to it")
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	a.printNotices(sandbox.Notices()...)
	return a.finishRun(ctx, sandbox, code)
}

// detachingReader ends at the first of detachKeys.
type detachingReader struct{ input io.Reader }

func (r detachingReader) Read(buffer []byte) (int, error) {
	size, err := r.input.Read(buffer)
	for _, key := range detachKeys {
		if index := bytes.Index(buffer[:size], []byte(key)); index >= 0 {
			size = index
			err = io.EOF
		}
	}
	return size, err
}
