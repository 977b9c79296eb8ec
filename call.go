package berth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// callMethod makes a call in the sandbox. It is made again only if it was never sent.
func callMethod[Req, Res any](ctx context.Context, s *Sandbox, m wire.Method[Req, Res], req Req, data wire.IO) (res Res, err error) {
	if err := m.CheckUser(); err != nil {
		return res, err
	}
	call := func(session *sandbox.GuestSession) error {
		res, err = m.Stream(ctx, session.Conn, req, data)
		return err
	}
	if err = s.client.WithSession(ctx, call); errors.Is(err, ErrDrift) && isAllowedDuringDrift(string(m)) {
		err = s.client.WithSessionIgnoringDrift(ctx, err, call)
	}
	return res, preferContextError(ctx, err)
}

// isAllowedDuringDrift reports whether a call only watches or ends jobs or code contexts, which may be what a change waits for.
func isAllowedDuringDrift(method string) bool {
	method, _, _ = strings.Cut(method, "@") // which precedes a user
	return slices.Contains([]string{
		string(wire.JobList), string(wire.JobGet), string(wire.JobLog), string(wire.JobWait), string(wire.JobKill), string(wire.JobSignal),
		string(wire.ListContexts), string(wire.InterruptContext), string(wire.DeleteContext),
	}, method)
}

// preferContextError gives the context's own error for a call that it ended.
func preferContextError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), err)
}

// receiveFirstMessage waits for the message by which the guest accepts a call, and decodes it into message unless that is nil.
// After an error the call has ended.
func receiveFirstMessage[Res any](call wire.Call[Res], message any) error {
	_, payload, err := call.Recv()
	if err != nil {
		_, err = call.Result()
		return cmp.Or(err, wire.ErrProtocol)
	}
	if message == nil {
		return nil
	}
	if err := json.Unmarshal(payload, message); err != nil {
		_ = call.Close()
		return fmt.Errorf("%w: %w", wire.ErrProtocol, err)
	}
	return nil
}

// addNotices queues the guest's notices for Notices.
func (s *Sandbox) addNotices(notices []string) {
	for _, notice := range notices {
		s.client.Notices.Add(notice)
	}
}

// copyBuffered copies in pieces that fill the wire's frames.
func copyBuffered(w io.Writer, r io.Reader) error {
	buffer := wire.GetBuffer()
	defer wire.PutBuffer(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer)
	return err
}

// runTransfer runs a call that is abandoned as soon as ctx ends or fn returns.
func runTransfer[Req, Res any](ctx context.Context, s *Sandbox, m wire.Method[Req, Res], req Req, fn func(wire.Call[Res]) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := m.CheckUser(); err != nil {
		return err
	}
	return s.client.WithSession(ctx, func(session *sandbox.GuestSession) error {
		c, err := m.Start(session.Conn, req)
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }()
		defer context.AfterFunc(ctx, func() { _ = c.Close() })()
		return preferContextError(ctx, fn(c))
	})
}

// callWithUpload makes a call whose data produce writes. Unless produce succeeds, the
// guest never sees the end of the data.
func callWithUpload[Req, Res any](
	ctx context.Context, s *Sandbox, m wire.Method[Req, Res], req Req, produce func(*wire.Stream) error,
) (res Res, err error) {
	err = runTransfer(ctx, s, m, req, func(c wire.Call[Res]) (err error) {
		produced := make(chan error, 1)
		go func() {
			err := produce(c.Stream)
			if err == nil {
				err = c.CloseWrite()
			}
			produced <- err
			if err != nil {
				_ = c.Close()
			}
		}()
		res, err = c.Result()
		select {
		case failure := <-produced:
			if _, isFromGuest := errors.AsType[*wire.Error](err); err != nil && !isFromGuest {
				return cmp.Or(failure, err)
			}
		case <-ctx.Done(): // produce may be blocked in a read
		}
		return err
	})
	return res, err
}

// callWithDownload makes a call whose data consume reads. The data ends cleanly only if the call succeeds.
func callWithDownload[Req any](
	ctx context.Context, s *Sandbox, m wire.Method[Req, wire.None], req Req, consume func(io.Reader) error,
) error {
	return runTransfer(ctx, s, m, req, func(c wire.Call[wire.None]) error {
		r := &resultReader{ctx: ctx, call: c}
		err := consume(r)
		return cmp.Or(r.failure, err)
	})
}

type resultReader struct {
	ctx     context.Context
	call    wire.Call[wire.None]
	failure error
}

func (r *resultReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.call.Read(p)
	if err != nil {
		_, r.failure = r.call.Result()
	}
	return n, cmp.Or(r.failure, err)
}
