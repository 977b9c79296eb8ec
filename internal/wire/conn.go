package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
)

// maxCalls bounds the calls that one connection has open at once.
const maxCalls = 4096

// readBufferSize holds the frames of a small call.
const readBufferSize = 8 << 10

var (
	// ErrClosed reports a connection that has ended.
	ErrClosed = errors.New("connection to the sandbox ended")
	// ErrNotSent reports a call whose request never left this process, so it
	// is safe to make again.
	ErrNotSent = errors.New("request not sent")
)

// Conn is one end of a connection. It is safe for concurrent use.
type Conn struct {
	transport io.ReadWriteCloser
	handlers  func() Handlers // nil on the host, which accepts no calls
	// isLocal means that transport is a socket to the peer itself, with no engine or network in between.
	isLocal bool

	reader   *bufio.Reader
	receiver *descriptorReceiver // nil unless this is the host's end of a socket
	inline   *inlineReader       // likewise

	ctx    context.Context
	cancel context.CancelCauseFunc

	writeMu sync.Mutex
	scratch []byte

	mu      sync.Mutex
	streams map[uint32]*Stream
	lastID  uint32

	calls         chan *incomingCall
	hasIdleWorker atomic.Bool
	received      atomic.Uint64
	isSendingPong atomic.Bool
	// guestFeatures is nil until Handshake has succeeded.
	guestFeatures atomic.Pointer[[]Feature]
}

// NewClient starts the calling end of a connection.
func NewClient(transport io.ReadWriteCloser) *Conn { return NewServer(transport, nil) }

// NewServer starts the server side of a connection. It asks for the handlers at each call.
func NewServer(transport io.ReadWriteCloser, handlers func() Handlers) *Conn {
	c := &Conn{transport: transport, handlers: handlers, streams: map[uint32]*Stream{}, calls: make(chan *incomingCall)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	var source io.Reader = transport
	socket, isSocket := transport.(*net.UnixConn)
	c.isLocal = isSocket
	if isSocket && handlers == nil && supportsDescriptorPassing {
		c.receiver = &descriptorReceiver{socket: socket}
		c.inline = newInlineReader(socket)
		source = c.receiver
	}
	c.reader = bufio.NewReaderSize(source, readBufferSize)
	go c.readLoop()
	return c
}

// Close closes the connection and every call on it.
func (c *Conn) Close() error {
	c.fail(nil)
	return nil
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err says why the connection ended, and is nil until then.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Ping asks the peer for a frame, which Received will count.
func (c *Conn) Ping() error { return c.write(frame{kind: kindPing}) }

// Received counts the frames read so far. A count that is unchanged after a
// Ping means that the peer is frozen or unreachable.
func (c *Conn) Received() uint64 { return c.received.Load() }

// Calls counts the calls in progress.
func (c *Conn) Calls() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.streams)
}

func (c *Conn) fail(cause error) {
	if cause == nil || errors.Is(cause, io.EOF) {
		c.cancel(ErrClosed)
	} else {
		c.cancel(fmt.Errorf("%w: %w", ErrClosed, cause))
	}
	c.mu.Lock()
	streams := c.streams
	c.streams = nil
	c.mu.Unlock()
	if streams == nil {
		return
	}
	for _, s := range streams {
		s.end(nil, c.Err())
	}
	_ = c.transport.Close()
}

func (c *Conn) write(f frame) error { return c.writeAfter(nil, f) }

// writeAfter sends frames that are already encoded, and then f.
func (c *Conn) writeAfter(encoded []byte, f frame) error {
	return c.withWriteLock(func() (err error) {
		c.scratch = append(c.scratch[:0], encoded...)
		// Only a socket takes both parts in one write. A header that is written alone wakes every process of an engine.
		if len(f.payload) < minPooledSize || !c.isLocal && len(f.payload) <= MaxData {
			c.scratch = appendFrame(c.scratch, f)
			_, err = c.transport.Write(c.scratch)
		} else {
			_, err = (&net.Buffers{appendHeader(c.scratch, f), f.payload}).WriteTo(c.transport)
		}
		return err
	})
}

// withWriteLock lets send write one frame. Half a frame ends the connection.
func (c *Conn) withWriteLock(send func() error) error {
	c.writeMu.Lock()
	err := send()
	c.writeMu.Unlock()
	if err != nil {
		c.fail(err)
		return c.Err()
	}
	return nil
}

// readLoop never writes and never waits for a call, so one slow call cannot
// hold up the others.
func (c *Conn) readLoop() {
	defer func() { _ = c.receiver.takePipe().Close() }()
	for {
		received, err := c.receiveFrame()
		if err != nil {
			return
		}
		if (received == kindOpen || received == kindResult) && c.reader.Buffered() == 0 && !c.pauseReadLoop() {
			runtime.Gosched() // whoever was woken goes ahead of a read that would find nothing
		}
	}
}

// receiveFrame reads and dispatches one frame. An error has ended the connection.
func (c *Conn) receiveFrame() (frameKind, error) {
	f, err := readFrame(c.reader)
	if err == nil {
		c.received.Add(1)
		err = c.dispatchFrame(f)
	}
	if err != nil {
		c.fail(err)
	}
	return f.kind, err
}

func (c *Conn) dispatchFrame(f frame) error {
	switch f.kind {
	case kindPing:
		if c.isSendingPong.CompareAndSwap(false, true) {
			go func() {
				_ = c.write(frame{kind: kindPong})
				c.isSendingPong.Store(false)
			}()
		}
		return nil
	case kindPong:
		return nil
	case kindOpen:
		return c.acceptCall(f)
	}

	c.mu.Lock()
	s := c.streams[f.id]
	c.mu.Unlock()
	if s == nil { // the call ended while this frame was on its way
		PutBuffer(f.payload)
		if f.kind == kindPipePassed {
			_ = c.receiver.takePipe().Close()
		}
		return nil
	}
	switch f.kind {
	case kindCredit:
		s.addCredit(int(binary.BigEndian.Uint32(f.payload)))
	case kindCancel:
		s.cancel()
	case kindReset:
		c.unregisterCall(s)
		s.end(nil, ErrClosed)
	case kindResult, kindError:
		c.unregisterCall(s)
		s.end(&f, io.ErrClosedPipe)
	default:
		return s.enqueueFrame(f)
	}
	return nil
}

func (c *Conn) acceptCall(f frame) error {
	if c.handlers == nil {
		return fmt.Errorf("%w: the guest opened a call", ErrProtocol)
	}
	s, err := c.registerCall(f.id)
	if err != nil {
		return err
	}
	call := &incomingCall{s, f.payload}
	select {
	case c.calls <- call:
	default:
		go c.serveCall(call)
	}
	return nil
}

type incomingCall struct {
	stream  *Stream
	request []byte
}

// serveCall answers a call. One such goroutine then stays for the next, since
// growing a new one's stack is a good part of a small call's time.
func (c *Conn) serveCall(call *incomingCall) {
	for {
		s := call.stream
		reply := c.handlers().handleCall(s, call.request)
		c.unregisterCall(s)
		s.end(nil, io.ErrClosedPipe)
		_ = c.writeAfter(s.corked, reply)
		*call = incomingCall{} // the goroutine keeps its first argument alive
		if !c.hasIdleWorker.CompareAndSwap(false, true) {
			return
		}
		select {
		case call = <-c.calls:
			c.hasIdleWorker.Store(false)
		case <-c.Done():
			return
		}
	}
}

// registerCall adds a call under id, or under the next free id if id is 0.
func (c *Conn) registerCall(id uint32) (*Stream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.streams == nil:
		return nil, c.Err()
	case len(c.streams) >= maxCalls:
		return nil, Errorf(TooLarge, "more than %d calls at once on one connection", maxCalls)
	case c.streams[id] != nil:
		return nil, fmt.Errorf("%w: call %d opened twice", ErrProtocol, id)
	}
	for id == 0 || c.streams[id] != nil {
		c.lastID++
		id = c.lastID
	}
	s := newStream(c, id)
	c.streams[id] = s
	return s, nil
}

// unregisterCall reports whether the call was still open.
func (c *Conn) unregisterCall(s *Stream) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := c.streams[s.id] == s
	if open {
		delete(c.streams, s.id)
	}
	return open
}
