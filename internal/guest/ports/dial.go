// Package ports connects the sandbox's loopback with the host: inwards for
// `berth forward`, and outwards to the host's proxy.
package ports

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/berth/berth/internal/wire"
)

// lingerTimeout is how long a server has to take what a caller sent before it left.
const lingerTimeout = 5 * time.Second

// Dial answers wire.Dial.
func Dial(ctx context.Context, req wire.DialRequest, stream *wire.Stream) (none wire.None, err error) {
	if req.Unless != "" && req.Unless == wire.NetworkID() {
		return none, wire.Errorf(wire.Invalid, "the sandbox shares this machine's network, so port %d would be forwarded to itself; connect to it directly", req.Port)
	}
	conn, err := dialLoopback(ctx, req.Port)
	if err != nil {
		return none, err
	}
	defer func() { wire.Hangup(conn, err) }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(lingerTimeout)) })()
	if err := stream.Send(wire.Control, []byte{1}); err != nil {
		return none, err
	}
	return none, wire.JoinConnections(conn, stream)
}

// dialLoopback tries both families, since a server on "localhost" may have chosen either.
func dialLoopback(ctx context.Context, port uint16) (*net.TCPConn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return conn, err
	}
	if conn, err = dialer.DialTCP(ctx, "tcp6", netip.AddrPort{}, netip.AddrPortFrom(netip.IPv6Loopback(), port)); err != nil {
		return nil, wire.Errorf(wire.NotFound, "nothing listens on port %d of the sandbox's loopback", port)
	}
	return conn, nil
}
