package berth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// TerminalOptions describe a terminal. The zero value is an interactive shell of 24 rows and 80 columns.
type TerminalOptions struct {
	// Text, if set, is run instead of an interactive shell.
	Text string
	// Shell names the shell whose state the terminal starts from, and does not change.
	Shell string
	// Workdir defaults to that shell's working directory.
	Workdir string
	// User is as in Command.
	User string
	// Env holds variables for this terminal alone.
	Env map[string]string
	// Term is TERM. One that the sandbox does not know becomes xterm-256color.
	Term       string
	Rows, Cols int
}

// Terminal is an interactive shell on a pseudo-terminal. Reading returns its
// output, unmasked, and io.EOF once the shell exits. Writes are input. One
// goroutine may read while others write, resize and close.
type Terminal struct {
	call terminalCall
	// result waits for the call to end, and records that once.
	result func() (int, error)
}

// terminalCall is a call of wire.Terminal or wire.JobAttach.
type terminalCall interface {
	io.ReadWriteCloser
	Send(wire.Channel, []byte) error
}

// OpenTerminal starts a terminal, which lasts until its shell exits, it is
// closed, or ctx ends. It must be closed.
func (s *Sandbox) OpenTerminal(ctx context.Context, o TerminalOptions) (*Terminal, error) {
	req := wire.TerminalRequest{Text: []byte(o.Text), Shell: o.Shell, Workdir: o.Workdir, Term: o.Term, Size: newTerminalSize(o.Rows, o.Cols)}
	env, err := convertVariables(o.Env)
	if err != nil {
		return nil, err
	}
	t := &Terminal{}
	command := sandbox.Command{Action: "terminal", Text: o.Text, Shell: o.Shell, Workdir: o.Workdir, User: o.User}
	command.Secrets = secret.FromVariables(env)
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) error {
		req.Env = session.OmitSecrets(env)
		call, err := wire.Terminal.WithUser(o.User).Start(session.Conn, req)
		if err != nil {
			recordResult(audit.Event{}, err)
			return err
		}
		t.call = call
		stop := context.AfterFunc(ctx, func() { _ = call.Close() })
		stopWatching := session.WatchProxy(ctx)
		t.result = sync.OnceValues(func() (int, error) {
			defer stop()
			defer stopWatching()
			res, err := call.Result()
			if errors.Is(err, context.Canceled) {
				recordResult(audit.Event{Detail: "hung up"}, nil)
			} else {
				recordResult(audit.Event{ExitCode: &res.ExitCode}, err)
			}
			return res.ExitCode, preferContextError(ctx, err)
		})
		if _, _, err = call.Recv(); err != nil { // the guest says that the shell has started
			_ = call.Close()
			_, err = t.result()
			return cmp.Or(err, wire.ErrProtocol)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func newTerminalSize(rows, cols int) wire.TerminalSize {
	clamp := func(size, defaultSize int) uint16 {
		return uint16(min(cmp.Or(max(size, 0), defaultSize), math.MaxUint16)) //nolint:gosec // it is within the range
	}
	return wire.TerminalSize{Rows: clamp(rows, 24), Cols: clamp(cols, 80)}
}

func (t *Terminal) Read(p []byte) (int, error) {
	n, err := t.call.Read(p)
	if errors.Is(err, io.EOF) {
		_, failure := t.result()
		return n, cmp.Or(failure, err)
	}
	return n, err
}

func (t *Terminal) Write(p []byte) (int, error) { return t.call.Write(p) }

// Resize notifies the terminal's programs of its new size.
func (t *Terminal) Resize(rows, cols int) error {
	message, _ := json.Marshal(newTerminalSize(rows, cols)) // numbers always encode
	return t.call.Send(wire.Control, message)
}

// Wait returns the shell's exit code. The caller must keep reading until then.
func (t *Terminal) Wait() (int, error) { return t.result() }

// Close hangs up. The shell and its jobs end, except those that ignore SIGHUP. The terminal of a job is only detached.
func (t *Terminal) Close() error {
	err := t.call.Close()
	_, _ = t.result()
	return err
}
