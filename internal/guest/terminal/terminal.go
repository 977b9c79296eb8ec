// Package terminal runs interactive shells on pseudo-terminals.
package terminal

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	// hangupGracePeriod is how long a shell may outlive its terminal.
	hangupGracePeriod = 2 * time.Second
	commonTerm        = "xterm-256color"
)

// Register answers wire.Terminal.
func Register(h wire.Handlers, shells *shell.Manager) {
	wire.Terminal.Handle(h, func(ctx context.Context, req wire.TerminalRequest, stream *wire.Stream) (wire.TerminalResult, error) {
		code, err := runTerminal(ctx, shells, req, stream)
		return wire.TerminalResult{ExitCode: code}, err
	})
}

func runTerminal(ctx context.Context, shells *shell.Manager, req wire.TerminalRequest, stream *wire.Stream) (code int, err error) {
	stdio, err := proc.OpenTerminal(req.Size)
	if err != nil {
		return 0, err
	}
	defer stdio.Close()
	p, err := shells.Launch(ctx, shell.Launch{
		Shell: req.Shell, Workdir: req.Workdir, Text: req.Text, Interactive: true, Stdio: stdio,
		Env: append([]wire.Variable{{Name: "TERM", Value: []byte(ResolveTerm(req.Term))}}, req.Env...),
	})
	if err != nil {
		return 0, err
	}
	defer p.Close()
	defer context.AfterFunc(ctx, func() {
		// As with ssh, only what ignores the hangup lives on, and never the shell.
		stdio.Close()
		p.Signal(unix.SIGHUP)
		select {
		case <-p.Done():
		case <-time.After(hangupGracePeriod):
			p.Signal(unix.SIGKILL)
		}
	})()
	_ = stream.Send(wire.Control, []byte("{}")) // fails only if the caller has left, which ends ctx
	for _, notice := range p.Notices {
		_, _ = stream.Write([]byte("berth: " + notice + "\r\n"))
	}
	p.Resume()
	go func() {
		if ReceiveInput(stream, stdio.In, stdio.Resize) != nil {
			stdio.Close() // which hangs up, and so ends the call
		}
	}()
	stdio.CopyUntilExit(stream, p.Child)
	if p.WasStopped() {
		return 0, wire.Errorf(wire.Failed, "the sandbox was stopped, which ended the terminal")
	}
	return p.ExitCode(), nil
}

// ReceiveInput passes on a call's keys and sizes until the call is cancelled or ends. Its only error is a panic.
func ReceiveInput(stream *wire.Stream, input io.Writer, resize func(wire.TerminalSize)) (panicErr error) {
	defer wire.Recover(&panicErr)
	for stream.Context().Err() == nil {
		channel, p, err := stream.Recv()
		var size wire.TerminalSize
		switch {
		case err != nil:
			return nil //nolint:nilerr // the call has ended
		case channel == wire.Data:
			_, _ = input.Write(p) // fails only once the terminal has hung up
		case channel == wire.Control && json.Unmarshal(p, &size) == nil:
			resize(size)
		}
	}
	return nil
}

// ResolveTerm replaces a type of terminal that the sandbox has no description of,
// since programs would then treat it as a printer.
func ResolveTerm(name string) string {
	if name == "" || strings.ContainsAny(name, "/\x00") {
		return commonTerm
	}
	for _, dir := range []string{"/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo"} {
		if _, err := os.Stat(filepath.Join(dir, name[:1], name)); err == nil || name == "dumb" {
			return name
		}
	}
	return commonTerm
}
