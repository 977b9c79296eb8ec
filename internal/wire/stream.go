package wire

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"sync"
)

// Channel distinguishes the kinds of data within one call.
type Channel uint8

// Data and Stderr are byte streams. Control carries whole messages of at most
// MaxData bytes, such as a terminal's new size.
const (
	Data    = Channel(kindData)
	Stderr  = Channel(kindStderr)
	Control = Channel(kindControl)
)

// Stream is the data side of one call. Any number of goroutines may send, and
// one may receive.
type Stream struct {
	conn   *Conn
	id     uint32
	ctx    context.Context
	cancel context.CancelFunc
	user   string // as in Method.WithUser; set on the answering end

	mu              sync.Mutex
	readable        sync.Cond
	writable        sync.Cond
	queue           []frame
	uncreditedBytes int // received, and not yet credited back
	consumed        int // the part of uncreditedBytes that the receiver has taken
	windowGrowth    int // what the receiver has added to window
	credit          int
	eof             bool
	reply           *frame
	err             error         // set once the call has ended
	pipeReleased    chan struct{} // set while the peer reads a passed pipe
	receivedPipe    *os.File      // the pipe of a kindPipePassed in the queue

	corked      []byte // a frame that waits; see Cork
	lastPayload []byte // what Recv last returned
	unread      []byte // the part of lastPayload that Read has yet to return
}

func newStream(c *Conn, id uint32) *Stream {
	s := &Stream{conn: c, id: id, credit: window}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.readable.L = &s.mu
	s.writable.L = &s.mu
	return s
}

// Conn is the connection that carries the call.
func (s *Stream) Conn() *Conn { return s.conn }

// Context ends when the call does, or when its caller cancels it.
func (s *Stream) Context() context.Context { return s.ctx }

// Send writes p to a channel. It blocks while the peer is not reading.
func (s *Stream) Send(ch Channel, p []byte) error {
	for len(p) > 0 {
		n := min(len(p), MaxData)
		if n < len(p) && len(p) < MaxData+minPooledSize { // or a multiplexed frame's last few bytes would be a frame of their own
			n = len(p) / 2
		}
		err := s.takeCredit(n)
		if err == nil {
			err = s.sendFrame(frame{frameKind(ch), s.id, p[:n]})
		}
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

// takeCredit waits until size bytes may be sent, or the call has ended.
func (s *Stream) takeCredit(size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.credit < size && s.err == nil {
		s.writable.Wait()
	}
	s.credit -= size
	return s.err
}

// Cork lets a small first write wait for the next one or the result, so that the
// caller is woken once. It is for a handler that sends from one goroutine, and
// never waits for its caller.
func (s *Stream) Cork() { s.corked = []byte{} }

func (s *Stream) sendFrame(f frame) error {
	held := s.corked
	switch {
	case held == nil:
	case len(held) == 0 && len(f.payload) < minPooledSize:
		s.corked = appendFrame(make([]byte, 0, headerSize+len(f.payload)), f)
		return nil
	default:
		s.corked = nil
	}
	return s.conn.writeAfter(held, f)
}

// Write sends p on the Data channel.
func (s *Stream) Write(p []byte) (int, error) { return s.Writer(Data).Write(p) }

// Writer sends what is written to it on one channel.
func (s *Stream) Writer(ch Channel) io.Writer { return channelWriter{s, ch} }

type channelWriter struct {
	stream  *Stream
	channel Channel
}

func (w channelWriter) Write(p []byte) (int, error) {
	if err := w.stream.Send(w.channel, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite tells the peer that no more data follows.
func (s *Stream) CloseWrite() error { return s.conn.write(frame{kind: kindEOF, id: s.id}) }

// Recv returns the next piece of data, which is valid until the next Recv. It
// returns io.EOF only if the peer sent everything: after its CloseWrite or its
// result.
func (s *Stream) Recv() (Channel, []byte, error) {
	PutBuffer(s.lastPayload)
	s.lastPayload = nil

	s.mu.Lock()
	for len(s.queue) == 0 && !s.eof && s.err == nil {
		s.readable.Wait()
	}
	if len(s.queue) == 0 {
		defer s.mu.Unlock()
		if s.eof || s.reply != nil {
			return 0, nil, io.EOF
		}
		return 0, nil, s.err
	}
	f := s.queue[0]
	s.queue[0] = frame{}
	s.queue = s.queue[1:]
	s.consumed += max(1, len(f.payload))
	grant := 0
	if s.consumed >= window/2 && s.err == nil {
		grant = s.takeGrant()
	}
	s.mu.Unlock()

	if grant > 0 {
		// A failed write ends the stream, which the next Recv reports.
		_ = s.conn.write(frame{kindCredit, s.id, binary.BigEndian.AppendUint32(nil, uint32(grant))})
	}
	s.lastPayload = f.payload
	return Channel(f.kind), f.payload, nil
}

// takeGrant returns the credit for what has been consumed. Behind an engine or a network a credit is slow
// to arrive, so the window grows while the receiver keeps up with the data. It needs s.mu.
func (s *Stream) takeGrant() (grant int) {
	grant = s.consumed
	s.uncreditedBytes -= s.consumed
	s.consumed = 0
	if !s.conn.isLocal && s.uncreditedBytes < window/2 {
		growth := min(grant, maxWindow-window-s.windowGrowth)
		s.windowGrowth += growth
		grant += growth
	}
	return grant
}

// Read returns the Data channel, and drops the others.
func (s *Stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		ch, data, err := s.Recv()
		if err != nil {
			return 0, err
		}
		if ch == Data {
			s.unread = data
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *Stream) enqueueFrame(f frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch f.kind {
	case kindEOF:
		s.eof = true
	case kindPipeReleased:
		s.finishPipePassing()
	case kindPipePassed:
		_ = s.receivedPipe.Close()
		s.receivedPipe = s.conn.receiver.takePipe()
		fallthrough
	default:
		s.queue = append(s.queue, f)
		// The frames of descriptor passing need no credit, and are bounded all the same.
		if s.uncreditedBytes += max(1, len(f.payload)); s.uncreditedBytes > window+s.windowGrowth+maxPassingFrames {
			return fmt.Errorf("%w: data exceeds the flow-control window", ErrProtocol)
		}
	}
	s.readable.Broadcast()
	return nil
}

func (s *Stream) addCredit(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credit += n
	s.writable.Broadcast()
}

// end finishes the call, with the peer's reply if one came. Later sends fail with err.
func (s *Stream) end(reply *frame, err error) {
	s.mu.Lock()
	if s.err == nil {
		s.reply = reply
		s.err = err
	}
	s.finishPipePassing()
	_ = s.receivedPipe.Close()
	s.receivedPipe = nil
	s.readable.Broadcast()
	s.writable.Broadcast()
	s.mu.Unlock()
	s.cancel()
}
