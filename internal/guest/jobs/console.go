package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/terminal"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/screen"
)

// redrawDelay is how long a terminal has a different size. A program that is slower to read it would see no change, and not redraw.
const redrawDelay = 150 * time.Millisecond

// console is the terminal of an attachable job. It has at most one client, which gets the output unmasked.
type console struct {
	term        string
	initialSize wire.TerminalSize
	// stdio and pid are set by launch.
	stdio *proc.Stdio
	pid   int

	mu       sync.Mutex
	recorder screen.Recorder
	client   *consoleClient
}

// consoleClient is one call of wire.JobAttach.
type consoleClient struct {
	output chan []byte
	// detached is closed when the call has ended, or another has attached.
	detached chan struct{}
	// size is guarded by the console.
	size wire.TerminalSize
}

// Write passes output to the client. As on any terminal, a client that does not read blocks the program.
func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	_, _ = c.recorder.Write(data)
	client := c.client
	c.mu.Unlock()
	if client != nil {
		select {
		case client.output <- bytes.Clone(data):
		case <-client.detached:
		}
	}
	return len(data), nil
}

// isAttached reports whether the console, which may be nil, has a client.
func (c *console) isAttached() bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client != nil
}

// attach replaces the client, and returns the output that the new one has missed.
func (c *console) attach(size wire.TerminalSize) (client *consoleClient, replay []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		close(c.client.detached)
	}
	c.client = &consoleClient{output: make(chan []byte), detached: make(chan struct{}), size: size}
	return c.client, c.recorder.FormatReplay()
}

func (c *console) detach(client *consoleClient) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == client {
		close(client.detached)
		c.client = nil
	}
}

// resize sets the size of the terminal, if client is still attached.
func (c *console) resize(client *consoleClient, size wire.TerminalSize) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == client {
		client.size = size
		c.stdio.Resize(size)
	}
}

// requestRedraw changes the terminal's size and restores it. It also continues a program that has suspended itself.
func (c *console) requestRedraw(client *consoleClient) {
	_ = unix.Kill(-c.pid, unix.SIGCONT)
	c.stdio.Resize(wire.TerminalSize{Rows: client.size.Rows, Cols: max(client.size.Cols, 2) - 1})
	time.AfterFunc(redrawDelay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.client != nil {
			c.stdio.Resize(c.client.size)
		}
	})
}

// fallbackInput writes replies to a program's queries only while no client's terminal does.
type fallbackInput struct {
	input   io.Writer
	console *console
	readers *readerSet
}

func (f fallbackInput) Write(reply []byte) (int, error) {
	if f.console.isAttached() || len(f.readers.listReaders()) > 0 {
		return len(reply), nil
	}
	return f.input.Write(reply)
}

// attachTerminal answers wire.JobAttach.
func (m *Manager) attachTerminal(
	ctx context.Context, request wire.JobAttachRequest, stream *wire.Stream,
) (result wire.JobAttachResult, err error) {
	var attached *console
	var client *consoleClient
	var backlog []byte
	if request.Start != nil {
		attached = &console{term: terminal.ResolveTerm(request.Term), initialSize: request.Size}
		client, _ = attached.attach(request.Size)
		defer attached.detach(client)
		started, err := m.startJob(ctx, wire.JobStartRequest{
			Text: request.Start.Text, Shell: request.Start.Shell, Workdir: request.Start.Workdir, Env: request.Start.Env, PTY: true,
		}, attached, nil)
		if err != nil {
			return result, err
		}
		request.JobRef = wire.JobRef{ID: started.Job.ID}
		for _, notice := range started.Notices {
			backlog = append(backlog, "berth: "+notice+"\r\n"...)
		}
	}
	j, err := m.findJob(request.JobRef)
	if err != nil {
		return result, err
	}
	info := j.snapshot()
	if attached == nil {
		switch {
		case !info.Attachable:
			return result, wire.Errorf(wire.Invalid, "job %s has no terminal to attach to; `berth jobs log` shows its output", info.ID)
		case info.State != wire.JobRunning:
			return result, wire.Errorf(wire.Conflict, "job %s has ended; `berth jobs log` shows its output", info.ID)
		}
		attached = j.console
		client, backlog = attached.attach(request.Size)
		defer attached.detach(client)
		attached.requestRedraw(client)
	}
	message, _ := json.Marshal(info) // it has only strings, numbers and times
	if err := stream.Send(wire.Control, message); err != nil {
		return result, err
	}
	resize := func(size wire.TerminalSize) { attached.resize(client, size) }
	go func() { _ = terminal.ReceiveInput(stream, attached.stdio.In, resize) }()
	listRefusals := m.WatchRefusals()
	for {
		if err := stream.Send(wire.Data, backlog); err != nil {
			return result, err
		}
		select {
		case backlog = <-client.output:
		case <-client.detached:
			return result, wire.Errorf(wire.Conflict, "another terminal has attached to job %s", info.ID)
		case <-ctx.Done():
			return result, ctx.Err()
		case <-j.done:
			if info = j.snapshot(); info.State == wire.JobLost {
				return result, wire.Errorf(wire.Failed, "the sandbox was stopped, which ended job %s", info.ID)
			}
			result.ExitCode = info.ExitCode
			result.Notices = listRefusals()
			return result, nil
		}
	}
}
