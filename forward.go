package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// Dial connects to a TCP port on the sandbox's loopback, on any backend and
// under any network policy. If nothing listens there, the error is ErrNotFound.
// The context covers only connecting. The connection has a CloseWrite method,
// as a TCP one does, and ends when the Sandbox is closed.
func (s *Sandbox) Dial(ctx context.Context, port int) (net.Conn, error) {
	call, err := dialPort(ctx, s.client.WithSession, port, "")
	if err != nil {
		return nil, err
	}
	return newPortConn(call, port), nil
}

// DialIfRunning is Dial, except that it fails if the sandbox is not running, and does not start it.
func (s *Sandbox) DialIfRunning(ctx context.Context, port int) (net.Conn, error) {
	call, err := dialPort(ctx, s.client.WithSessionIfRunning, port, "")
	if err != nil {
		return nil, err
	}
	return newPortConn(call, port), nil
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return wire.Errorf(wire.Invalid, "port %d is not from 1 to 65535", port)
	}
	return nil
}

func dialPort(
	ctx context.Context, withSession func(context.Context, func(*sandbox.GuestSession) error) error, port int, excludedNetworkID string,
) (call portCall, err error) {
	if err := checkPort(port); err != nil {
		return call, err
	}
	err = withSession(ctx, func(session *sandbox.GuestSession) (err error) {
		request := wire.DialRequest{Port: uint16(port), Unless: excludedNetworkID} //nolint:gosec // checkPort bounds it
		if call.Call, err = wire.Dial.Start(session.Conn, request); err != nil {
			return err
		}
		stop := context.AfterFunc(ctx, func() { _ = call.Close() })
		err = receiveFirstMessage(call.Call, nil)
		if !stop() {
			return ctx.Err()
		}
		return err
	})
	return call, err
}

// portCall is a connection in the sandbox.
type portCall struct{ wire.Call[wire.None] }

// Read distinguishes a broken connection from a closed one.
func (c portCall) Read(p []byte) (int, error) {
	n, err := c.Call.Read(p)
	if errors.Is(err, io.EOF) && !c.SawCloseWrite() {
		_, failure := c.Result()
		err = cmp.Or(failure, err)
	}
	return n, err
}

// Forward proxies each of a listener's connections to a port on the sandbox's
// loopback, until ctx ends, and then closes them and the listener. A connection
// that fails is reset, and Options.Warn gets the error. Forward starts no
// sandbox that is stopped, and resumes once something else has.
func (s *Sandbox) Forward(ctx context.Context, listener net.Listener, port int) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer func() { _ = listener.Close() }()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if err := checkPort(port); err != nil {
		return err
	}
	excludedNetworkID := ""
	if local, ok := listener.Addr().(*net.TCPAddr); ok && local.Port == port {
		excludedNetworkID = wire.NetworkID()
	}
	var warnMu sync.Mutex
	for {
		conn, err := listener.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		connections.Go(func() {
			switch err := s.forwardConnection(ctx, conn, port, excludedNetworkID); {
			case errors.Is(err, ErrInvalid) || errors.Is(err, ErrClosed) || errors.Is(err, ErrNoSandbox):
				cancel(err)
			case err != nil && ctx.Err() == nil:
				warnMu.Lock()
				defer warnMu.Unlock()
				s.client.Warn(fmt.Sprintf("cannot forward a connection: %v", err))
			}
		})
	}
}

// forwardConnection returns an error only if the connection was never made.
func (s *Sandbox) forwardConnection(ctx context.Context, conn net.Conn, port int, excludedNetworkID string) error {
	call, err := dialPort(ctx, s.client.WithSessionIfRunning, port, excludedNetworkID)
	if err != nil {
		wire.Hangup(conn, err)
		return err
	}
	defer func() { _ = call.Close() }()
	defer context.AfterFunc(ctx, func() { wire.Hangup(conn, ctx.Err()); _ = call.Close() })()
	local, isDuplex := conn.(wire.Duplex)
	if !isDuplex {
		local = noHalfCloseConn{conn}
	}
	wire.Hangup(conn, wire.JoinConnections(local, call))
	return nil
}

// noHalfCloseConn is a connection that cannot be half closed.
type noHalfCloseConn struct{ net.Conn }

func (c noHalfCloseConn) CloseWrite() error { return c.Close() }
