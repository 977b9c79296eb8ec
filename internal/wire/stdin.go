package wire

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// interruptTimeout bounds the wait for a Read whose reader accepts a deadline and then ignores it.
	interruptTimeout = time.Second
	// maxSelectDescriptor is FD_SETSIZE.
	maxSelectDescriptor = 1024
)

var errInputStopped = errors.New("the call has ended")

// stoppableReader reads a caller's input for the duration of one call.
type stoppableReader struct {
	source io.Reader

	mu      sync.Mutex
	stopped bool
	// readDone is closed when the Read in progress returns, and is nil if there is none.
	readDone chan struct{}
	// wakeReader and wakeWriter are a pipe that ends the wait for a file in blocking mode, such as os.Stdin.
	wakeReader, wakeWriter *os.File
}

func newStoppableReader(source io.Reader) *stoppableReader {
	r := &stoppableReader{source: source}
	if file, ok := source.(*os.File); ok && isBlocking(file) {
		r.wakeReader, r.wakeWriter, _ = os.Pipe() // without the pipe, a Read cannot be interrupted
	}
	return r
}

func isBlocking(file *os.File) (blocking bool) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
			blocking = err == nil && flags&unix.O_NONBLOCK == 0
		})
	}
	return blocking
}

func (r *stoppableReader) Read(p []byte) (int, error) {
	if r.wakeReader != nil {
		r.waitReadable()
	}
	r.mu.Lock()
	if r.stopped {
		r.mu.Unlock()
		return 0, errInputStopped
	}
	done := make(chan struct{})
	r.readDone = done
	r.mu.Unlock()

	n, err := r.source.Read(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readDone = nil
	close(done)
	return n, err
}

// waitReadable returns when the source file has input, or stop is called. It uses
// select, because poll on Darwin supports neither terminals nor the end of a FIFO.
func (r *stoppableReader) waitReadable() {
	source, sourceErr := r.source.(*os.File).SyscallConn()
	wake, wakeErr := r.wakeReader.SyscallConn()
	if sourceErr != nil || wakeErr != nil {
		return
	}
	// A closed file skips the wait, and Read then reports the error.
	_ = source.Control(func(sourceFD uintptr) {
		_ = wake.Control(func(wakeFD uintptr) {
			count := int(max(sourceFD, wakeFD)) + 1
			for count <= maxSelectDescriptor {
				var readable unix.FdSet
				readable.Set(int(sourceFD))
				readable.Set(int(wakeFD))
				if _, err := unix.Select(count, &readable, nil, nil, nil); !errors.Is(err, unix.EINTR) {
					return
				}
			}
		})
	})
}

// stop prevents further reads of the source, and interrupts one in progress if the source has a read deadline.
func (r *stoppableReader) stop() {
	r.mu.Lock()
	r.stopped = true
	done := r.readDone
	r.mu.Unlock()
	if r.wakeWriter != nil {
		_ = r.wakeWriter.Close()
		_ = r.wakeReader.Close()
	}
	source, ok := r.source.(interface{ SetReadDeadline(time.Time) error })
	if done == nil || !ok || source.SetReadDeadline(time.Now()) != nil {
		return
	}
	select {
	case <-done:
	case <-time.After(interruptTimeout):
	}
	_ = source.SetReadDeadline(time.Time{})
}
