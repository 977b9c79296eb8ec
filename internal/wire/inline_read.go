package wire

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// Waking the caller from readLoop starts a second thread, which takes a fifth of a small call. So when the last call
// on a socket ends, readLoop pauses, and the callers that follow read their own replies. Whenever readLoop resumes, it
// interrupts such a caller, which then waits as usual. That bounds how long one can block in a read and miss a cancellation.

// readPause is the longest pause of readLoop, and so the longest delay in noticing that an idle connection has ended.
const readPause = 4 * time.Millisecond

// inlineReader lets the callers on the host's end of a socket take turns with readLoop.
type inlineReader struct {
	socket *net.UnixConn
	// mu is held by the goroutine that may use Conn.reader, which is readLoop unless that is paused.
	mu sync.Mutex
	// resume ends a pause.
	resume chan struct{}
	// poller needs mu.
	poller busyPoller
}

// newInlineReader returns one whose lock is held for readLoop.
func newInlineReader(socket *net.UnixConn) *inlineReader {
	inline := &inlineReader{socket: socket, resume: make(chan struct{}, 1)}
	inline.mu.Lock()
	return inline
}

// resumeReadLoop makes readLoop read the frames of the calls that have been registered.
func (c *Conn) resumeReadLoop() {
	if c.inline == nil {
		return
	}
	select {
	case c.inline.resume <- struct{}{}:
	default:
	}
}

// pauseReadLoop is called by readLoop when its buffer is empty. It reports whether it paused, which needs no call to be open.
func (c *Conn) pauseReadLoop() bool {
	inline := c.inline
	if inline == nil {
		return false
	}
	select {
	case <-inline.resume: // the call that sent it is counted below, or has ended
	default:
	}
	if c.Calls() > 0 {
		return false
	}
	inline.mu.Unlock()
	select {
	case <-inline.resume:
	case <-time.After(readPause):
	}
	if !inline.mu.TryLock() {
		_ = inline.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed socket, whose reads fail too
		inline.mu.Lock()
		_ = inline.socket.SetReadDeadline(time.Time{})
	}
	return true
}

// readInline reads frames in place of a paused readLoop, until the call has data or has ended. It may return sooner.
// Either way, readLoop delivers the rest.
func (s *Stream) readInline() {
	c := s.conn
	if c.inline == nil || !c.inline.mu.TryLock() {
		c.resumeReadLoop()
		return
	}
	if !s.isReadable() {
		c.inline.poller.poll(c.inline.socket)
	}
	for (c.reader.Buffered() > 0 || !s.isReadable()) && c.bufferFrame() {
		if _, err := c.receiveFrame(); err != nil {
			break
		}
	}
	c.inline.mu.Unlock()
	if c.Calls() > 0 {
		c.resumeReadLoop()
	}
}

// isReadable reports whether Recv would not block.
func (s *Stream) isReadable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) > 0 || s.eof || s.err != nil
}

// bufferFrame waits until the next frame is whole in the buffer, so that an interruption loses no part of it.
// It reports false if the frame is too large for that, or if the read is interrupted or fails.
func (c *Conn) bufferFrame() bool {
	header, err := c.reader.Peek(headerSize)
	if err == nil {
		size := binary.BigEndian.Uint32(header[headerSize-4:])
		if size > readBufferSize-headerSize {
			return false
		}
		_, err = c.reader.Peek(headerSize + int(size))
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.fail(err)
	}
	return err == nil
}
