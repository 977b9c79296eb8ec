package code

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// maxBacklogBytes is how much of each stream is kept between calls, for the next one.
const maxBacklogBytes = 64 << 10

// outputSink receives the output of one call.
type outputSink struct {
	// streams are stdout and stderr, which mask secrets.
	streams [2]io.Writer
	secrets secret.Set
	// displays is nil if they are discarded.
	displays *displayWriter
}

// outputRouter passes an interpreter's output to the call in progress. It reads at all times, so that no background thread blocks.
type outputRouter struct {
	pipes [2]syscall.RawConn

	// mu is held from each read until its data has been written, which keeps the order of a stream.
	mu       sync.Mutex
	sink     *outputSink
	backlogs [2]backlog
}

// backlog is the start of what a stream has had since the last call.
type backlog struct {
	data         []byte
	droppedBytes int64
}

// newOutputRouter closes each pipe once it has no writer.
func newOutputRouter(stdout, stderr *os.File) *outputRouter {
	router := &outputRouter{}
	for index, pipe := range []*os.File{stdout, stderr} {
		router.pipes[index], _ = pipe.SyscallConn() // fails only for a nil file
		go func() {
			router.copyStream(index)
			closeFiles(pipe)
		}()
	}
	return router
}

// copyStream holds no buffer while it waits.
func (r *outputRouter) copyStream(index int) {
	for isOpen := true; isOpen; {
		err := r.pipes[index].Read(func(fd uintptr) (isDone bool) {
			r.mu.Lock()
			defer r.mu.Unlock()
			length, err := r.copyOnce(index, fd)
			isOpen = length > 0 || errors.Is(err, unix.EINTR)
			return !errors.Is(err, unix.EAGAIN)
		})
		isOpen = isOpen && err == nil
	}
}

// copyOnce needs r.mu to be held. It does not block on the pipe.
func (r *outputRouter) copyOnce(index int, fd uintptr) (int, error) {
	buffer := wire.GetBuffer()
	defer wire.PutBuffer(buffer)
	length, err := unix.Read(int(fd), buffer)
	switch {
	case length <= 0:
	case r.sink != nil:
		_, _ = r.sink.streams[index].Write(buffer[:length]) // fails only if the caller has left
	default:
		pending := &r.backlogs[index]
		keptLength := min(length, maxBacklogBytes-len(pending.data))
		pending.data = append(pending.data, buffer[:keptLength]...)
		pending.droppedBytes += int64(length - keptLength)
	}
	return length, err
}

// drain passes on all that has been written. It needs r.mu to be held.
func (r *outputRouter) drain() {
	for index, pipe := range r.pipes {
		_ = pipe.Control(func(fd uintptr) { // fails only for a pipe that has been read to its end
			for copiedBytes := 0; copiedBytes <= wire.MaxPipe; { // any more was written after the drain began
				length, _ := r.copyOnce(index, fd)
				if length <= 0 {
					return
				}
				copiedBytes += length
			}
		})
	}
}

// attach sends the backlogs and all further output to sink. It returns how many bytes the backlogs had no space for.
func (r *outputRouter) attach(sink *outputSink) (droppedBytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sink = sink
	for index, pending := range r.backlogs {
		if pending.droppedBytes > 0 {
			// A masking writer that is not flushed withholds the start of a secret that the limit has split.
			var masked bytes.Buffer
			_, _ = sink.secrets.NewWriter(&masked).Write(pending.data)
			pending.data = masked.Bytes()
		}
		if len(pending.data) > 0 {
			_, _ = sink.streams[index].Write(pending.data) // fails only if the caller has left
		}
		droppedBytes += pending.droppedBytes
	}
	r.backlogs = [2]backlog{}
	return droppedBytes
}

// detach ends the sink's output, with all that has been written so far.
func (r *outputRouter) detach() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drain()
	r.sink = nil
}

// sendDisplay passes on display, after the output that the kernel wrote before it. Between calls it is discarded.
func (r *outputRouter) sendDisplay(display wire.CodeDisplay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sink != nil && r.sink.displays != nil {
		r.drain()
		r.sink.displays.write(display)
	}
}

// dropDisplay counts a display that could not be read.
func (r *outputRouter) dropDisplay() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sink != nil && r.sink.displays != nil {
		r.sink.displays.droppedCount++
	}
}
