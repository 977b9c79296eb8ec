package shell

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// largeReadSize is the size of a read which shows that a command writes a lot.
const largeReadSize = 32 << 10

// closePollInterval is how often a closing outputPipe checks for the exit of its last writer.
// Darwin's kqueue reports no event for that on a FIFO.
const closePollInterval = time.Second

// outputPipe carries one output stream of a command. It serves the next command too
// if this one left no process that could still write to it.
type outputPipe struct {
	path string
	// word is path as a shell's word.
	word string
	// revoke takes the pipe back from the host. mu is held while the host has it.
	revoke context.CancelFunc

	mu   sync.Mutex
	file *os.File
	fd   int
	sink io.Writer // nil discards
	// passCtx lasts until the command ends, and is nil once the pipe has been passed to the host.
	passCtx    context.Context
	isEnlarged bool
	isClosing  bool
}

// pathSeparators replaces the characters that need no quotes in a path, and cannot be in a name.
var pathSeparators = strings.NewReplacer("/", "_", ".", "_", "-", "_")

func (f *fifos) newOutputPipe() (*outputPipe, error) {
	path, err := f.createFIFO()
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	p := &outputPipe{path: path, word: path, fd: fd, file: os.NewFile(uintptr(fd), path)}
	if !shellword.IsName(pathSeparators.Replace(path)) {
		p.word = shellword.Quote(path)
	}
	go p.readLoop(p.file)
	return p, nil
}

// readLoop runs until the pipe is closing and its last writer has gone, so a
// background child never blocks on its output or dies of SIGPIPE.
func (p *outputPipe) readLoop(file *os.File) {
	shouldPass := false
	drain := func(uintptr) bool {
		for {
			p.mu.Lock()
			n, writers := p.copyOnce()
			done := !writers && p.isClosing
			shouldPass = p.isEnlarged && p.passCtx != nil
			p.mu.Unlock()
			if n == 0 || shouldPass {
				return done || shouldPass
			}
		}
	}
	if raw, err := file.SyscallConn(); err == nil {
		for errors.Is(raw.Read(drain), os.ErrDeadlineExceeded) { // closeWhenDrained sets the first deadline
			_ = file.SetReadDeadline(time.Now().Add(closePollInterval))
		}
	}
	if shouldPass {
		go p.readLoop(p.passToHost())
	} else {
		_ = file.Close()
	}
}

// passToHost lets the host read the pipe itself, and returns the file to go on with.
func (p *outputPipe) passToHost() *os.File {
	p.mu.Lock()
	defer p.mu.Unlock()
	passer, ok := p.sink.(wire.PipePasser)
	ctx := p.passCtx
	p.passCtx = nil
	if !ok {
		return p.file
	}
	// Out of the poller, the pipe does not wake the guest at each write.
	if fd, err := unix.FcntlInt(uintptr(p.fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		_ = p.file.Close()
		passer.PassPipe(ctx, fd)
		p.fd = fd
		p.file = os.NewFile(uintptr(fd), p.path)
	}
	return p.file
}

// copyOnce passes one read to the sink, and reports whether a writer may remain.
func (p *outputPipe) copyOnce() (n int, writers bool) {
	buf := wire.GetBuffer()
	defer wire.PutBuffer(buf)
	n, err := unix.Read(p.fd, buf)
	if n <= 0 {
		return 0, err != nil
	}
	// Large pipes count against a per-user limit, so only a busy one is enlarged.
	if n >= largeReadSize && !p.isEnlarged && p.sink != nil {
		p.isEnlarged = true
		_ = wire.ResizePipe(p.fd, wire.MaxPipe) // a small one is only slower
	}
	if p.sink != nil {
		if _, err := p.sink.Write(buf[:n]); err != nil {
			p.sink = nil // the caller has left, which cancels the command
		}
	}
	return n, true
}

func (p *outputPipe) attach(sink io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sink = sink
	p.passCtx, p.revoke = context.WithCancel(context.Background())
}

// detach passes on what the command wrote, and closes the pipe unless it is
// clean. A pipe holds at most wire.MaxPipe, so anything more is from a child
// that outlives the command.
func (p *outputPipe) detach() {
	p.revoke()
	p.mu.Lock()
	n, writers := p.copyOnce()
	for moved := n; n > 0 && moved <= wire.MaxPipe; moved += n {
		n, writers = p.copyOnce()
	}
	p.sink = nil
	unusable := writers || p.isEnlarged
	p.mu.Unlock()
	if unusable {
		p.closeWhenDrained()
	}
}

// isUsable is false after closeWhenDrained, and if a command deleted the pipe or locked it. A shell
// that finds it deleted creates a regular file at its path, which would take all later output.
func (p *outputPipe) isUsable() bool {
	var info unix.Stat_t
	return p != nil && unix.Lstat(p.path, &info) == nil && info.Mode == unix.S_IFIFO|pipeMode
}

func (p *outputPipe) closeWhenDrained() {
	if p == nil {
		return
	}
	p.mu.Lock()
	if p.isClosing {
		p.mu.Unlock()
		return
	}
	p.isClosing = true
	_, writers := p.copyOnce()
	file := p.file
	p.mu.Unlock()
	_ = os.Remove(p.path)
	if writers {
		_ = file.SetReadDeadline(time.Now().Add(closePollInterval))
	} else {
		_ = file.Close()
	}
}
