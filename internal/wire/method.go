package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// cancelTimeout is how long a cancelled call waits for the guest to end it.
const cancelTimeout = 5 * time.Second

// Method names a call and fixes the types of its request and result.
type Method[Req, Res any] string

// None is the request or result of a method that has none.
type None struct{}

// Handlers holds the methods that a server answers.
type Handlers map[string]func(s *Stream, request []byte) (any, error)

// Handle makes fn answer the method. Its context ends when the caller cancels
// or disconnects.
func (m Method[Req, Res]) Handle(h Handlers, fn func(context.Context, Req, *Stream) (Res, error)) {
	h[string(m)] = func(s *Stream, request []byte) (any, error) {
		var req Req
		if err := decodePayload(request, &req); err != nil {
			return nil, Errorf(Invalid, "bad %s request: %v", string(m), err)
		}
		return fn(s.ctx, req, s)
	}
}

// handleCall runs one call. A panic fails that call alone, because the guest is
// the sandbox's init.
func (h Handlers) handleCall(s *Stream, open []byte) (reply frame) {
	defer func() {
		if p := recover(); p != nil {
			reply = newErrorFrame(s.id, fmt.Errorf("guest fault: %v", p))
		}
	}()
	name, request, _ := bytes.Cut(open, []byte{'\n'})
	name, user, _ := bytes.Cut(name, []byte(userSeparator))
	s.user = string(user)
	handler := h[string(name)]
	if handler == nil {
		return newErrorFrame(s.id, newOldGuestError(string(name)))
	}
	result, err := handler(s, request)
	if err != nil {
		return newErrorFrame(s.id, err)
	}
	payload, err := encodePayload(nil, result)
	if err != nil {
		return newErrorFrame(s.id, err)
	}
	return frame{kindResult, s.id, payload}
}

func newErrorFrame(id uint32, err error) frame {
	payload, _ := json.Marshal(asError(err)) // two strings always encode
	return frame{kindError, id, payload}
}

// Call is a call in progress. It must be closed.
type Call[Res any] struct{ *Stream }

// Start sends the request, for callers that drive the stream themselves.
func (m Method[Req, Res]) Start(c *Conn, req Req) (Call[Res], error) {
	defer c.resumeReadLoop()
	return m.send(c, req)
}

// send is Start for a caller that then calls readInline or resumeReadLoop.
func (m Method[Req, Res]) send(c *Conn, req Req) (Call[Res], error) {
	if err := c.checkFeatures(req); err != nil {
		return Call[Res]{}, err
	}
	payload, err := encodePayload([]byte(m+"\n"), req)
	if err != nil {
		return Call[Res]{}, err
	}
	s, err := c.registerCall(0)
	if err == nil {
		err = c.write(frame{kindOpen, s.id, payload})
	}
	if errors.Is(err, ErrClosed) {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return Call[Res]{s}, err
}

// Cancel asks the guest to stop. The result still arrives.
func (c Call[Res]) Cancel() { _ = c.conn.write(frame{kind: kindCancel, id: c.id}) }

// Close abandons the call if it has not ended.
func (c Call[Res]) Close() error {
	if c.conn.unregisterCall(c.Stream) {
		c.end(nil, context.Canceled)
		// The write may block on a frozen guest; the caller must not.
		go func() { _ = c.conn.write(frame{kind: kindReset, id: c.id}) }()
	}
	return nil
}

// Result waits for the call to end. The caller must keep receiving data until then.
func (c Call[Res]) Result() (Res, error) {
	c.mu.Lock()
	for c.err == nil {
		c.readable.Wait()
	}
	reply := c.reply
	err := c.err
	c.mu.Unlock()

	var res Res
	if reply == nil {
		return res, err
	}
	failure := &Error{}
	target := any(&res)
	if reply.kind == kindError {
		target = failure
	}
	if err := decodePayload(reply.payload, target); err != nil {
		return res, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	if reply.kind == kindError {
		return res, failure
	}
	return res, nil
}

// IO connects a call's data to the caller. Any field may be nil.
type IO struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Control receives the data of the Control channel.
	Control io.Writer
}

// Call makes a call that carries no data.
func (m Method[Req, Res]) Call(ctx context.Context, c *Conn, req Req) (Res, error) {
	return m.Stream(ctx, c, req, IO{})
}

// Stream makes a call and copies its data. When ctx ends it cancels the call,
// and returns what the guest then answers. If reading Stdin fails, the guest
// sees an abandoned call and never a clean end of input.
func (m Method[Req, Res]) Stream(ctx context.Context, c *Conn, req Req, data IO) (Res, error) {
	var none Res
	if err := ctx.Err(); err != nil {
		return none, err
	}
	call, err := m.send(c, req)
	if err != nil {
		return none, err
	}
	defer func() { _ = call.Close() }()
	defer context.AfterFunc(ctx, func() {
		go call.Cancel()
		select {
		case <-call.ctx.Done():
		case <-time.After(cancelTimeout):
			call.end(nil, ctx.Err())
		}
	})()
	if data.Stdin != nil {
		stdin := newStoppableReader(data.Stdin)
		defer stdin.stop()
		go call.copyInput(stdin)
	}
	call.readInline()
	if err := call.copyOutput(data); err != nil {
		return none, err
	}
	return call.Result()
}

// copyOutput writes the call's data until there is no more.
func (s *Stream) copyOutput(data IO) error {
	writer := func(ch Channel) io.Writer {
		w := data.Stdout
		switch ch {
		case Stderr:
			w = data.Stderr
		case Control:
			w = data.Control
		}
		if w == nil {
			return io.Discard
		}
		return w
	}
	var writeMu sync.Mutex // the caller's writers are never used at once
	var copier *pipeCopier
	defer func() { copier.drain() }()
	for {
		ch, p, err := s.Recv()
		switch {
		case err != nil:
			return nil // the result tells how the call ended
		case frameKind(ch) == kindPipePassed:
			copier.drain()
			copier = s.startPipeCopier(writer(Channel(p[0])), &writeMu)
		case frameKind(ch) == kindPipeRevoked:
			copier.drain()
		default:
			writeMu.Lock()
			_, err = writer(ch).Write(p)
			writeMu.Unlock()
			if err != nil {
				return err
			}
		}
	}
}

func (c Call[Res]) copyInput(r io.Reader) {
	buf := GetBuffer()
	defer PutBuffer(buf)
	for {
		n, err := r.Read(buf)
		if c.Send(Data, buf[:n]) != nil {
			return
		}
		if errors.Is(err, io.EOF) {
			_ = c.CloseWrite() // fails only if the connection has, which Result reports
			return
		}
		if err != nil {
			c.end(nil, err)
			return
		}
	}
}
