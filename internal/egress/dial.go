package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/berth/berth/internal/egress/policy"
)

const (
	// fallbackDelay is how long one address is tried before the next is tried too.
	fallbackDelay = 250 * time.Millisecond
	// upstreamLookupTimeout bounds the lookup of a name that goes to an upstream
	// proxy in any case. Behind one, the host may have no DNS.
	upstreamLookupTimeout = 2 * time.Second
)

// serverConn is a connection that leads to a target.
type serverConn struct {
	bufferedConn
	// httpProxy is set if the peer is an upstream HTTP proxy that expects a plain request.
	httpProxy *url.URL
}

func newServerConn(conn net.Conn) serverConn {
	return serverConn{Conn: conn, reader: conn}
}

// dialTarget connects to target if the policy allows its name and then its addresses.
func (p *Proxy) dialTarget(ctx context.Context, target policy.Target, isTunnel bool) (serverConn, error) {
	if err := p.getPolicy().Admit(target); err != nil {
		return serverConn{}, err
	}
	upstreamURL, err := p.Upstream.selectProxy(target, isTunnel)
	if err != nil {
		return serverConn{}, err
	}
	addrs, err := p.resolveTarget(ctx, target, upstreamURL != nil)
	if err != nil {
		return serverConn{}, err
	}
	hostAddrs, err := p.ListHostAddrs()
	if err != nil {
		return serverConn{}, fmt.Errorf("list the host's addresses: %w", err)
	}
	allowedAddrs, err := p.getPolicy().Decide(target, addrs, hostAddrs)
	if err != nil {
		return serverConn{}, err
	}
	if upstreamURL != nil {
		server, err := dialUpstream(ctx, upstreamURL, target, isTunnel)
		if err != nil {
			return serverConn{}, fmt.Errorf("the host's proxy: %w", err)
		}
		return server, nil
	}
	conn, err := dialFirst(ctx, allowedAddrs, target.Port)
	return newServerConn(conn), err
}

func (p *Proxy) resolveTarget(ctx context.Context, target policy.Target, hasUpstream bool) ([]netip.Addr, error) {
	if addrs := target.GetStaticAddresses(); addrs != nil {
		return addrs, nil
	}
	if !hasUpstream {
		return p.LookupName(ctx, target.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, upstreamLookupTimeout)
	defer cancel()
	addrs, _ := p.LookupName(ctx, target.Host) // the upstream proxy resolves it again
	return addrs, nil
}

// dialFirst returns the first of addrs to accept. They are the addresses that the
// policy checked: the name is not resolved again.
func dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The other address family comes second, in case the first has no route.
	if i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return addr.Is4() != addrs[0].Is4() }); i > 1 {
		addrs[1], addrs[i] = addrs[i], addrs[1]
	}
	conns := make(chan net.Conn)
	failures := make(chan error, len(addrs))
	var firstFailure error
	for pendingCount := 0; len(addrs) > 0 || pendingCount > 0; {
		var fallback <-chan time.Time
		if len(addrs) > 0 {
			go dialAddr(ctx, netip.AddrPortFrom(addrs[0], port), conns, failures)
			addrs = addrs[1:]
			pendingCount++
			fallback = time.After(fallbackDelay)
		}
		select {
		case conn := <-conns:
			return conn, nil
		case err := <-failures:
			firstFailure = cmp.Or(firstFailure, err)
			pendingCount--
		case <-fallback:
		}
	}
	return nil, cmp.Or(firstFailure, errors.New("the host name resolves to no address"))
}

func dialAddr(ctx context.Context, addr netip.AddrPort, conns chan<- net.Conn, failures chan<- error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		failures <- err
		return
	}
	select {
	case conns <- conn:
	case <-ctx.Done():
		_ = conn.Close()
		failures <- ctx.Err()
	}
}
