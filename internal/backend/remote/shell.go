// Package remote is what backends share when the guest runs on another machine.
// Given a way to run sh there, it uploads, starts and dials the guest, and keeps
// copies of the files that cannot be mounted.
package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/subprocess"
)

// Shell runs sh scripts on the remote host. Their input and output are raw
// bytes, passed on as they come. A script that fails is a *subprocess.ExitError.
type Shell interface {
	// Run runs a script to its end. stdin and stdout may be nil.
	Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error
	// Pipe starts a script, and returns its stdin and stdout as one stream.
	Pipe(script string) (io.ReadWriteCloser, error)
}

// CommandShell is a Shell for a tool whose last argument is the script, such as
// `kubectl exec -i POD -- sh -c`.
type CommandShell struct {
	Command subprocess.Command
	// Login is for a tool, such as ssh, that gives that argument to the remote
	// user's login shell, which may be csh or fish.
	Login bool
}

func (t CommandShell) quoteScript(script string) string {
	if t.Login {
		return "exec sh -c " + shellword.Quote(script)
	}
	return script
}

// Run implements Shell.
func (t CommandShell) Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	return t.Command.Run(ctx, stdin, stdout, nil, t.quoteScript(script))
}

// Pipe implements Shell.
func (t CommandShell) Pipe(script string) (io.ReadWriteCloser, error) {
	return t.Command.Pipe(t.quoteScript(script))
}

// A login script may print things. So each script first prints startMarker, and
// whatever comes before that is dropped.
const (
	startMarker      = "berth-script-begins"
	printStartMarker = "echo " + startMarker + "; "
	// maxLoginOutput bounds what is read of any script's output, except the guest's stream.
	maxLoginOutput = 1 << 20
)

func skipLoginOutput(r *bufio.Reader) error {
	for read := 0; read < maxLoginOutput; {
		line, err := r.ReadSlice('\n')
		if strings.HasSuffix(string(line), startMarker+"\n") {
			return nil
		}
		if errors.Is(err, io.EOF) {
			break
		}
		read += len(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return errors.New("the remote host did not run Berth's script; its account must allow commands, and have sh")
}

// runScript runs a script while talk reads its output and writes its input. The
// script's own failure is the better reason for one of talk's.
func runScript(ctx context.Context, sh Shell, script string, exchange func(out *bufio.Reader, in io.WriteCloser) error) error {
	// A tool is given a real pipe as it is. It would wait for any other reader, even after it had failed.
	stdin, in, err := os.Pipe()
	if err != nil {
		return err
	}
	out, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- sh.Run(ctx, printStartMarker+script, stdin, stdout)
		_ = stdin.Close()
		_ = stdout.Close()
	}()
	r := bufio.NewReader(io.LimitReader(out, 2*maxLoginOutput))
	if err = skipLoginOutput(r); err == nil {
		err = exchange(r, in)
	}
	_ = in.Close()
	_, _ = io.Copy(io.Discard, r)
	_ = out.Close()
	if failure := <-ended; failure != nil && !errors.As(err, new(localError)) {
		return failure
	}
	return err
}

// localError is a failure on this machine that causes the remote script's failure.
type localError struct{ error }

func (e localError) Unwrap() error { return e.error }

// RunForOutput runs a script, and returns what it printed without the last newline.
func RunForOutput(ctx context.Context, sh Shell, script string) (string, error) {
	var text []byte
	err := runScript(ctx, sh, script, func(out *bufio.Reader, in io.WriteCloser) (err error) {
		_ = in.Close()
		text, err = io.ReadAll(out)
		return err
	})
	return strings.TrimSuffix(string(text), "\n"), err
}

// Dial returns a stream to the guest that listens on a socket, by way of its
// binary's `relay`. Both paths are sh words. The context covers only dialling.
func Dial(ctx context.Context, sh Shell, guest, socket string) (io.ReadWriteCloser, error) {
	return dialScript(ctx, sh, fmt.Sprintf("exec %s relay %s", guest, socket))
}

func dialScript(ctx context.Context, sh Shell, script string) (io.ReadWriteCloser, error) {
	pipe, err := sh.Pipe(printStartMarker + script)
	if err != nil {
		return nil, err
	}
	r := bufio.NewReader(pipe)
	skipped := make(chan error, 1)
	go func() { skipped <- skipLoginOutput(r) }()
	select {
	case err = <-skipped:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = pipe.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{r, pipe}, nil
}
