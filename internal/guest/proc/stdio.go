package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// Stdio is the guest's side of a child's input and output. On a terminal, In
// and Out are the same file.
type Stdio struct {
	In, Out  *os.File
	Terminal bool
	// Stderr, if set, has the child's stderr as its Out.
	Stderr *Stdio
	// input and output are the child's side.
	input, output *os.File
}

// OpenPipes joins stderr to stdout.
func OpenPipes() (*Stdio, error) {
	s := &Stdio{}
	var err error
	if s.input, s.In, err = os.Pipe(); err == nil {
		s.Out, s.output, err = os.Pipe()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// OpenSeparatePipes gives stderr a pipe of its own. Without hasInput, stdin is /dev/null, and In is nil.
func OpenSeparatePipes(hasInput bool) (s *Stdio, err error) {
	s = &Stdio{Stderr: &Stdio{}}
	if hasInput {
		s.input, s.In, err = os.Pipe()
	} else {
		s.input, err = os.Open(os.DevNull)
	}
	if err == nil {
		s.Out, s.output, err = os.Pipe()
	}
	if err == nil {
		s.Stderr.Out, s.Stderr.output, err = os.Pipe()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// OpenTerminal creates a pseudo-terminal.
func OpenTerminal(size wire.TerminalSize) (*Stdio, error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("the sandbox cannot create a terminal: %w", err)
	}
	defer func() { _ = blocking.Close() }()
	// A file that blocks would hold a thread, so the poller is given a copy.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, tty.Close())
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on an open descriptor
	master := os.NewFile(uintptr(fd), "terminal")
	s := &Stdio{In: master, Out: master, Terminal: true, input: tty, output: tty}
	s.Resize(size)
	return s, nil
}

// Resize notifies a terminal's programs of its new size.
func (s *Stdio) Resize(size wire.TerminalSize) {
	if raw, err := s.Out.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
		})
	}
}

// GetSize returns a terminal's size, which its programs can change too. It is zero once the terminal is closed.
func (s *Stdio) GetSize() (size wire.TerminalSize) {
	if raw, err := s.Out.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if winsize, err := unix.IoctlGetWinsize(int(fd), unix.TIOCGWINSZ); err == nil {
				size = wire.TerminalSize{Rows: winsize.Row, Cols: winsize.Col}
			}
		})
	}
	return size
}

// StartOn starts a process on stdio, and closes the guest's copy of its side. spec.Files become descriptors 3 and up.
func (t *Table) StartOn(s *Stdio, spec Spec) (*Child, error) {
	defer func() {
		_ = s.input.Close()
		_ = s.output.Close()
	}()
	spec.Files = append([]*os.File{s.input, s.output, s.output}, spec.Files...)
	spec.Terminal = s.Terminal
	if s.Stderr != nil {
		defer func() { _ = s.Stderr.output.Close() }()
		spec.Files[2] = s.Stderr.output
	}
	return t.Start(spec)
}

// Close hangs up a terminal.
func (s *Stdio) Close() {
	for _, f := range []*os.File{s.In, s.Out, s.input, s.output} {
		_ = f.Close()
	}
	if s.Stderr != nil {
		s.Stderr.Close()
	}
}

// WriteInput writes to the child's input, and gives up when ctx ends.
func (s *Stdio) WriteInput(ctx context.Context, p []byte) error {
	stop := interruptWhenDone(ctx, s.In.SetWriteDeadline)
	_, err := s.In.Write(p)
	if wasInterrupted := stop(); wasInterrupted {
		return ctx.Err()
	}
	return err
}

// CopyUntilExit copies output to w until the child has exited, and all that it
// wrote has been passed on. It does not wait for the child's own children.
func (s *Stdio) CopyUntilExit(w io.Writer, c *Child) {
	expired := make(chan struct{})
	go func() {
		<-c.Done()
		_ = s.Out.SetReadDeadline(time.Now())
		close(expired)
	}()
	s.Copy(w)
	<-expired
	_ = s.Out.SetReadDeadline(time.Time{})
	if raw, err := s.Out.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// More than one pipeful is from a process that outlives the child.
			for copiedBytes := 0; copiedBytes <= wire.MaxPipe; {
				n, _ := copyOnce(w, fd)
				if n <= 0 {
					return
				}
				copiedBytes += n
			}
		})
	}
}

// CopyUntilEOF is Copy that also returns when ctx ends.
func (s *Stdio) CopyUntilEOF(ctx context.Context, w io.Writer) {
	defer interruptWhenDone(ctx, s.Out.SetReadDeadline)()
	s.Copy(w)
}

// interruptWhenDone makes a file's deadline expire when ctx ends. stop clears the deadline again.
func interruptWhenDone(ctx context.Context, setDeadline func(time.Time) error) (stop func() (wasInterrupted bool)) {
	expired := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Now())
		close(expired)
	})
	return func() bool {
		if cancel() {
			return false
		}
		<-expired
		_ = setDeadline(time.Time{})
		return true
	}
}

// Copy copies output to w until every writer has closed. It holds no buffer while
// it waits, and discards what w refuses, so that no writer blocks.
func (s *Stdio) Copy(w io.Writer) {
	raw, err := s.Out.SyscallConn()
	for n := 1; n > 0 && err == nil; {
		err = raw.Read(func(fd uintptr) (done bool) {
			var failure error
			n, failure = copyOnce(w, fd)
			return !errors.Is(failure, unix.EAGAIN)
		})
	}
}

func copyOnce(w io.Writer, fd uintptr) (int, error) {
	buf := wire.GetBuffer()
	defer wire.PutBuffer(buf)
	n, err := unix.Read(int(fd), buf)
	if n > 0 {
		_, _ = w.Write(buf[:n])
	}
	return n, err
}
