package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// Exit codes of commands that Berth killed.
const (
	ExitTimeout     = wire.ExitTimeout
	ExitInterrupted = wire.ExitInterrupted
)

// defaultMaxOutput is how much of each stream a Result holds by default.
const defaultMaxOutput = 1 << 20

// Command is shell text to run.
type Command struct {
	// Text is at most 8 MiB.
	Text string
	// Shell names the shell, which keeps its cwd, variables, functions, aliases
	// and umask from one command to the next. It defaults to "default".
	Shell string
	// Workdir is the working directory of this command alone.
	Workdir string
	// User runs the command as NAME or UID, with an optional :GROUP or :GID, and not as the sandbox's own user.
	// Each user has shells of its own. A sandbox that has no other users answers with ErrUnsupported.
	User string
	// Env holds variables for this command alone. Afterwards the shell has each as it was before, and none is written to disk.
	Env map[string]string
	// Timeout defaults to terminal.timeout. A negative one is no limit.
	Timeout time.Duration

	// Stdin is empty if nil. It is not read after Exec returns. A Read in progress is
	// interrupted if Stdin is an *os.File or has SetReadDeadline, which clears its
	// deadline; from any other reader, such as an io.Pipe, that Read's data is discarded.
	Stdin io.Reader
	// If either of these is set, output is streamed to them and not captured.
	// They are never written to at the same time.
	Stdout, Stderr io.Writer
	// MergeStderr sends stderr to stdout, in the order written.
	MergeStderr bool
	// MaxOutput is how many bytes of each stream are captured: 1 MiB by default,
	// and 4 MiB at most.
	MaxOutput int
	// Mask hides the values of forwarded variables in the output, and refuses
	// text that holds one of their masks.
	Mask bool
}

// Result is how a command ended.
type Result struct {
	// ExitCode is ExitTimeout or ExitInterrupted if Berth killed the command.
	ExitCode       int
	Stdout, Stderr Output
	// Cwd is the shell's working directory afterwards.
	Cwd      string
	Duration time.Duration
	TimedOut bool
	// Copy means that the shell was busy, so the command ran in a copy of it
	// whose changes of state were dropped.
	Copy bool
	// Notices report what Berth did or detected, such as a restart or a limit.
	Notices []string
}

// Output is one captured stream.
type Output struct {
	// Text holds the exact bytes. If Truncated, it holds the head and the tail
	// around a line that says what is left out.
	Text string
	// Size is the length of the whole stream.
	Size      int64
	Truncated bool
	// Path is a file in the sandbox with the first 256 MiB of a truncated stream.
	Path string
}

func (o Output) String() string { return o.Text }

// Run runs text in the default shell, and captures its output.
func (s *Sandbox) Run(ctx context.Context, text string) (Result, error) {
	return s.Exec(ctx, Command{Text: text})
}

// Exec runs a command. It returns when the command does, and leaves its
// background processes running. When ctx is done, Exec kills all that the
// command started, and returns the Result so far with the context's error.
func (s *Sandbox) Exec(ctx context.Context, c Command) (Result, error) {
	if len(c.Text) > wire.MaxCommand {
		return Result{}, wire.Errorf(wire.TooLarge, "the command is %d bytes, and the limit is %d; send the data on stdin", len(c.Text), wire.MaxCommand)
	}
	req := wire.ExecRequest{Text: []byte(c.Text), Shell: c.Shell, Workdir: c.Workdir, Stdin: c.Stdin != nil, Merge: c.MergeStderr, Mask: c.Mask}
	if c.Stdout == nil && c.Stderr == nil {
		req.Capture = cmp.Or(max(c.MaxOutput, 0), defaultMaxOutput)
	}
	env, err := convertVariables(c.Env)
	if err != nil {
		return Result{}, err
	}
	var res wire.ExecResult
	var elapsed time.Duration
	command := sandbox.Command{Action: "exec", Text: c.Text, Shell: c.Shell, Workdir: c.Workdir, User: c.User, RejectMasks: c.Mask}
	command.Secrets = secret.FromVariables(env)
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) (err error) {
		if len(env) > 0 {
			req.Env = session.OmitSecrets(env)
		}
		req.PassDescriptors = session.Conn.CanReceiveDescriptors()
		req.Timeout = cmp.Or(c.Timeout, session.CommandTimeout())
		defer session.WatchProxy(ctx)()
		startTime := time.Now()
		res, err = wire.Exec.WithUser(c.User).Stream(ctx, session.Conn, req, wire.IO{Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr})
		elapsed = time.Since(startTime)
		recordResult(audit.Event{ExitCode: &res.ExitCode}, err)
		if errors.Is(err, ErrConnectionLost) && !errors.Is(err, wire.ErrNotSent) {
			return fmt.Errorf("%w; the command may have run, and was not repeated", err)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return Result{ExitCode: ExitInterrupted}, ctx.Err()
	}
	if err != nil {
		return Result{}, err
	}
	if res.Cancelled {
		err = cmp.Or(ctx.Err(), context.Canceled)
	}
	return Result{
		ExitCode: res.ExitCode, Stdout: convertOutput(res.Stdout), Stderr: convertOutput(res.Stderr), Cwd: res.Cwd, Duration: elapsed,
		TimedOut: res.TimedOut, Copy: res.Copy, Notices: append(s.Notices(), res.Notices...),
	}, err
}

func convertOutput(c *wire.Captured) Output {
	if c == nil {
		return Output{}
	}
	if c.Size <= int64(len(c.Head)+len(c.Tail)) {
		return Output{Text: string(c.Head) + string(c.Tail), Size: c.Size}
	}
	return Output{Text: clip.JoinTruncated(c.Head, c.Tail, c.Size, c.Path), Size: c.Size, Truncated: true, Path: c.Path}
}
