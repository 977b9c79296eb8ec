// Package subprocess runs an engine's own command line, such as docker or ssh.
package subprocess

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/internal/wire"
)

// ErrUnavailable reports an engine that is missing, down or not answering.
var ErrUnavailable = errors.New("backend unavailable")

// orphanOutputTimeout is how long a process that an ended program has left behind, such as
// ssh's shared connection, may keep the program's output open.
const orphanOutputTimeout = 200 * time.Millisecond

// pipeExitTimeout is how long the program of a closed Pipe has to exit before it is killed.
const pipeExitTimeout = 2 * time.Second

// Command is a program with the arguments and variables that every call of it gets.
type Command struct {
	Path string
	// Args come before those of each call.
	Args []string
	// Env holds NAME=value pairs that are laid over this process's.
	Env []string
	// Dir is the working directory. Empty means this process's.
	Dir string
}

// ExitError is a program's own report of a failure.
type ExitError struct {
	Program  string
	ExitCode int
	// Message is the program's stderr, on one line.
	Message string
}

func (e *ExitError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("%s exited with code %d", e.Program, e.ExitCode)
	}
	return e.Program + ": " + strings.TrimPrefix(e.Message, e.Program+": ")
}

// Name is the program's name without its directory.
func (c Command) Name() string { return filepath.Base(c.Path) }

func (c Command) newCmd(ctx context.Context, args []string) (*exec.Cmd, *tailBuffer) {
	cmd := exec.CommandContext(ctx, c.Path, slices.Concat(c.Args, args)...)
	stderr := &tailBuffer{}
	cmd.Stderr = stderr
	cmd.WaitDelay = orphanOutputTimeout
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Environ(), c.Env...)
	// In a session of its own it gets no Ctrl-C meant for a command, and cannot prompt.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, stderr
}

func (c Command) wrapError(err error, stderr *tailBuffer) error {
	var exit *exec.ExitError
	switch {
	case errors.As(err, &exit):
		return &ExitError{c.Name(), exit.ExitCode(), stderr.formatLine()}
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	}
	return fmt.Errorf("%s: %w", c.Name(), err)
}

// Run runs the program to its end. A Stderr sees what an ExitError would sum up.
func (c Command) Run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error {
	cmd, last := c.newCmd(ctx, args)
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	if stderr != nil {
		cmd.Stderr = io.MultiWriter(last, stderr)
	}
	if err := runWithSlowReader(cmd); ctx.Err() == nil || err == nil {
		return c.wrapError(err, last)
	}
	return context.Cause(ctx)
}

// runWithSlowReader is cmd.Run for a Stdout that may be slow. Run itself drops what is
// still in the pipe when the WaitDelay is over.
func runWithSlowReader(cmd *exec.Cmd) error {
	stdout := cmd.Stdout
	if _, direct := stdout.(*os.File); direct || stdout == nil {
		return cmd.Run()
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(stdout, r)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_, err = stdout.Write(readBuffered(r))
		}
		_ = r.Close()
		copied <- err
	}()
	cmd.Stdout = w
	err = cmd.Run()
	_ = w.Close()
	_ = r.SetReadDeadline(time.Now().Add(orphanOutputTimeout))
	if lost := <-copied; lost != nil && (err == nil || errors.Is(err, exec.ErrWaitDelay)) {
		return lost
	}
	return err
}

// readBuffered takes what a pipe holds, without waiting for more.
func readBuffered(pipe *os.File) []byte {
	const maxPipe = 1 << 20
	held := make([]byte, maxPipe)
	n := 0
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), held) })
	}
	return held[:max(0, n)]
}

// Output runs the program and returns its stdout. If it takes longer than
// timeout, the error is ErrUnavailable.
func (c Command) Output(ctx context.Context, timeout time.Duration, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w: %s did not answer within %v", ErrUnavailable, c.Name(), timeout))
	defer cancel()
	var stdout bytes.Buffer
	err := c.Run(ctx, nil, &stdout, nil, args...)
	return stdout.Bytes(), err
}

// Pipe starts the program, and returns its stdin and stdout as one stream. If the
// program fails, reading gives an ExitError in place of io.EOF.
func (c Command) Pipe(args ...string) (io.ReadWriteCloser, error) {
	ctx, kill := context.WithCancel(context.Background())
	cmd, stderr := c.newCmd(ctx, args)
	stdin, writer, err1 := os.Pipe()
	reader, stdout, err2 := os.Pipe()
	defer func() {
		_ = stdin.Close()
		_ = stdout.Close()
	}()
	p := &pipe{Reader: reader, Writer: writer}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	err := errors.Join(err1, err2)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = reader.Close()
		_ = writer.Close()
		kill()
		return nil, c.wrapError(err, stderr)
	}
	p.wait = sync.OnceValue(func() error { return c.wrapError(cmd.Wait(), stderr) })
	closed := make(chan struct{})
	p.markClosed = sync.OnceFunc(func() { close(closed) })
	openPipes.Go(func() {
		<-closed
		timer := time.AfterFunc(pipeExitTimeout, kill)
		_ = p.wait()
		timer.Stop()
		kill()
		_ = reader.Close()
	})
	return p, nil
}

// openPipes counts the programs that Pipe has started, until each has been closed and has exited.
var openPipes sync.WaitGroup

// WaitForPipes returns when every stream from Pipe has been closed, and its program has exited or been killed.
func WaitForPipes() { openPipes.Wait() }

type pipe struct {
	wire.PipePair
	markClosed func()
	wait       func() error
}

func (p *pipe) Read(b []byte) (int, error) {
	n, err := p.PipePair.Read(b)
	if errors.Is(err, io.EOF) && p.wait() != nil {
		err = p.wait()
	}
	return n, err
}

func (p *pipe) Write(b []byte) (int, error) {
	n, err := p.PipePair.Write(b)
	if errors.Is(err, syscall.EPIPE) && p.wait() != nil {
		err = p.wait()
	}
	return n, err
}

// Close gives the program time to pass on the end of input, since some engines
// leave the far process running when their client is killed.
func (p *pipe) Close() error {
	p.markClosed()
	return p.Writer.Close()
}

// tailBuffer keeps the end of a program's stderr.
type tailBuffer struct{ text []byte }

func (t *tailBuffer) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-1024):]
	return len(p), nil
}

func (t *tailBuffer) formatLine() string {
	var words []string
	for line := range strings.Lines(string(t.text)) {
		if !strings.Contains(line, " --help'") { // advice about the program's own usage
			words = append(words, strings.Fields(line)...)
		}
	}
	return strings.Join(words, " ")
}
