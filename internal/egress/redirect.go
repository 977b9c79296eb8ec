package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// handshakeTimeout is how long a server's connection waits for its client, which may have given up.
const handshakeTimeout = 5 * time.Second

// flow identifies a connection as its client sees it.
type flow struct{ source, destination netip.AddrPort }

// handshake is a client's connection that has not been accepted.
type handshake struct {
	// isInjected means that the server is connected, and the SYN has been sent to the listener.
	isInjected bool
	client     chan *net.TCPConn
}

// redirector serves the TCP connections of programs that know no proxy. The sandbox's kernel drops each SYN, and logs it.
// The redirector connects to the server, and only then lets the handshake complete, so connect itself reports a refusal.
type redirector struct {
	*attachment
	injector *net.IPConn
	// slots are shared with the sandbox's HTTP clients.
	slots chan struct{}

	mu         sync.Mutex
	handshakes map[flow]*handshake
}

func (r *redirector) receiveSYNs(ctx context.Context, synLog io.Reader) {
	for buffer := make([]byte, 512); ; {
		length, err := synLog.Read(buffer)
		if err != nil {
			return
		}
		syn, isValid := parseSYN(findLoggedPacket(buffer[:length]))
		if !isValid {
			continue
		}
		if pending := r.addHandshake(syn.flow); pending != nil {
			go r.serveFlow(ctx, syn, pending)
		}
	}
}

// addHandshake takes a slot. It returns nil for a retransmission, and at the limit, where the client waits by retransmitting.
func (r *redirector) addHandshake(key flow) *handshake {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.handshakes[key] != nil {
		return nil
	}
	select {
	case r.slots <- struct{}{}:
	default:
		return nil
	}
	r.handshakes[key] = &handshake{client: make(chan *net.TCPConn, 1)}
	return r.handshakes[key]
}

// removeHandshake does nothing if deliverClient has removed pending.
func (r *redirector) removeHandshake(key flow, pending *handshake) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.handshakes[key] == pending {
		delete(r.handshakes, key)
		close(pending.client)
	}
}

func (r *redirector) serveFlow(ctx context.Context, syn synPacket, pending *handshake) {
	defer func() { <-r.slots }()
	target, server, err := r.dialDestination(ctx, syn.destination)
	if err != nil {
		r.reportRefusal(err)
		r.removeHandshake(syn.flow, pending)
		r.injectPacket(syn.encodeReset(), syn.source.Addr())
		return
	}
	defer func() { _ = server.Close() }()
	r.mu.Lock()
	pending.isInjected = true
	r.mu.Unlock()
	r.injectPacket(syn.encode(), syn.destination.Addr())
	timeout := time.AfterFunc(handshakeTimeout, func() { r.removeHandshake(syn.flow, pending) })
	client := <-pending.client
	timeout.Stop()
	if client == nil {
		return
	}
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() {
		wire.Hangup(client, ctx.Err())
		_ = server.Close()
	})()
	r.proxy.serveTunnel(client, server.bufferedConn, target)
}

// dialDestination connects to the name that destination stands for, or else to destination itself.
func (r *redirector) dialDestination(ctx context.Context, destination netip.AddrPort) (policy.Target, serverConn, error) {
	addr := destination.Addr()
	target := policy.Target{Host: addr.String(), Addr: addr}
	var err error
	if syntheticBlock.Contains(addr) {
		target, err = r.addresses.findTarget(addr, time.Now())
	}
	target.Port = destination.Port()
	if errors.Is(err, errUnassignedAddress) {
		r.sendNotice("the sandbox cannot connect to " + destination.String() + ", because " + err.Error())
	} else if slices.Contains(r.Gateways, addr) { // which the host may not know as its own, as under a rootless engine
		_, err = r.proxy.getPolicy().Decide(target, []netip.Addr{addr}, r.Gateways)
	}
	if err != nil {
		return target, serverConn{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	server, err := r.proxy.dialTarget(ctx, target, true)
	return target, server, err
}

func (r *redirector) injectPacket(packet []byte, destination netip.Addr) {
	_, _ = r.injector.WriteToIP(packet, &net.IPAddr{IP: destination.AsSlice()}) // the client retransmits its SYN
}

func (r *redirector) acceptClients(listener net.Listener) {
	for {
		conn, err := wire.Accept(listener)
		if err != nil {
			return
		}
		if client, isTCP := conn.(*net.TCPConn); !isTCP || !r.deliverClient(client) {
			wire.Hangup(conn, unix.ECONNRESET)
		}
	}
}

// deliverClient gives client to a handshake that waits for it, and reports whether there is one.
func (r *redirector) deliverClient(client *net.TCPConn) bool {
	destination, err := getOriginalDestination(client)
	source, isTCP := client.RemoteAddr().(*net.TCPAddr)
	if err != nil || !isTCP {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := flow{source: source.AddrPort(), destination: destination}
	// NAT changes a source port that a connection to another destination has too. Any connection to the server will then do.
	for candidate, pending := range r.handshakes {
		if current := r.handshakes[key]; current != nil && current.isInjected {
			break
		}
		if pending.isInjected && candidate.destination == destination {
			key = candidate
		}
	}
	pending := r.handshakes[key]
	if pending == nil || !pending.isInjected {
		return false
	}
	delete(r.handshakes, key)
	pending.client <- client
	return true
}

// getOriginalDestination returns the address that client connected to, before the redirect.
func getOriginalDestination(client *net.TCPConn) (destination netip.AddrPort, err error) {
	const originalDestinationOption = 80 // SO_ORIGINAL_DST
	err = controlSocket(client, func(descriptor int) error {
		// This structure has room for a sockaddr_in.
		value, err := unix.GetsockoptIPv6Mreq(descriptor, unix.IPPROTO_IP, originalDestinationOption)
		if err == nil {
			destination = netip.AddrPortFrom(netip.AddrFrom4([4]byte(value.Multiaddr[4:8])), binary.BigEndian.Uint16(value.Multiaddr[2:]))
		}
		return err
	})
	return destination, err
}
