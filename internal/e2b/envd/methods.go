package envd

import (
	"context"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
)

const (
	keepaliveHeader          = "Keepalive-Ping-Interval"
	defaultKeepaliveInterval = 90 * time.Second
)

// emptyMessage is any message without fields.
type emptyMessage struct{}

// newUnaryMethod returns a procedure with one request and one response.
func newUnaryMethod[Request, Response any](
	procedure string, handle func(caller, context.Context, Request) (Response, error),
) connect.Method {
	return connect.Method{
		Spec: connect.Spec{Procedure: procedure, StreamType: connect.StreamTypeUnary},
		Handler: func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
			var request Request
			if err := stream.Receive(&request); err != nil {
				return err
			}
			response, err := handle(getRPCCaller(ctx), ctx, request)
			if err != nil {
				return err
			}
			return stream.Send(response)
		},
	}
}

// newStreamMethod returns a procedure with one request and a stream of responses. After
// the first response, it sends keepalive whenever the stream has been idle for the client's interval.
func newStreamMethod[Request any](
	procedure string, keepalive any, handle func(caller, context.Context, Request, *eventSender) error,
) connect.Method {
	return connect.Method{
		Spec: connect.Spec{Procedure: procedure, StreamType: connect.StreamTypeServer},
		Handler: func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
			var request Request
			if err := stream.Receive(&request); err != nil {
				return err
			}
			sender := &eventSender{stream: stream, keepalive: keepalive, interval: defaultKeepaliveInterval}
			if seconds, err := strconv.ParseUint(getHTTPRequest(ctx).Header.Get(keepaliveHeader), 10, 31); err == nil && seconds > 0 {
				sender.interval = time.Duration(seconds) * time.Second
			}
			defer sender.stopKeepalives()
			return handle(getRPCCaller(ctx), ctx, request, sender)
		},
	}
}

// eventSender serializes a handler's responses and the keepalives.
type eventSender struct {
	stream    connect.ServerStream
	keepalive any
	interval  time.Duration

	mu        sync.Mutex
	timer     *time.Timer
	isStopped bool
}

func (s *eventSender) sendEvent(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopped {
		return nil
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(s.interval, func() { _ = s.sendEvent(s.keepalive) }) // a disconnection also cancels the handler
	}
	s.timer.Reset(s.interval)
	return s.stream.Send(message)
}

func (s *eventSender) stopKeepalives() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isStopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}
