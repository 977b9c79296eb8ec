package ports

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/netconfig"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxNotices is how many different refusals one command is told of.
	maxNotices = 8

	proxyDown = "the sandbox's network proxy on the host is not running; the next call to the sandbox starts it, and `berth stop` restarts both"
)

// Relay is the sandbox's end of the host's proxy. Its zero value relays nothing.
type Relay struct {
	// Network is set before Start.
	Network  netconfig.Result
	listener net.Listener

	mu      sync.Mutex
	notices []notice
	// lastNoticeNumber numbers the newest notice, and lastReported the newest that a caller has had.
	lastNoticeNumber, lastReported int
}

type notice struct {
	number int
	text   string
}

// Start relays to the proxy's socket, if there is one, and returns the variables
// that send programs there. Starting twice is no error.
func (r *Relay) Start(socket string) (env []string, err error) {
	r.addNotice(r.Network.Warning)
	if socket == "" {
		netconfig.CloseDescriptors(r.Network.Descriptors)
		r.Network.Descriptors = nil
		return nil, nil
	}
	hostName, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("get the host name: %w", err)
	}
	if r.listener == nil {
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.MustParseAddrPort(wire.ProxyAddress)))
		if err != nil {
			return nil, fmt.Errorf("listen for the network proxy: %w", err)
		}
		r.listener = listener
		go wire.ServeProxied(listener, func(conn net.Conn) { wire.Hangup(conn, r.relayConnection(conn.(*net.TCPConn), socket)) })
		if r.Network.Descriptors != nil {
			go r.maintainAttachment(socket, hostName)
		}
	}
	return wire.ProxyEnv(append([]string{hostName}, r.Network.DirectHosts...)...), nil
}

func (r *Relay) relayConnection(client *net.TCPConn, socket string) (err error) {
	defer wire.Recover(&err)
	proxy, err := dialProxy(socket)
	if err != nil {
		_, _ = client.Write(wire.ProxyReply(503, proxyDown))
		_ = client.CloseWrite()
		_ = client.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, err = io.Copy(io.Discard, client) // unread data would reset the connection
		return err
	}
	defer func() { _ = proxy.Close() }()
	if r.passClient(client, proxy) {
		return nil
	}
	return wire.JoinConnections(client, &proxyConn{Duplex: proxy, reader: bufio.NewReaderSize(proxy, 1024), onFirstLine: r.addNotice})
}

// proxyConn is a connection to the proxy without the line that comes first.
type proxyConn struct {
	wire.Duplex
	reader      *bufio.Reader
	onFirstLine func(line string)
}

func (p *proxyConn) Read(b []byte) (int, error) {
	if p.onFirstLine != nil {
		line, err := p.reader.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		p.onFirstLine(string(line[:len(line)-1]))
		p.onFirstLine = nil
	}
	return p.reader.Read(b)
}

func (r *Relay) addNotice(text string) {
	if text == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastNoticeNumber++
	r.notices = append(slices.DeleteFunc(r.notices, func(n notice) bool { return n.text == text }), notice{r.lastNoticeNumber, text})
	r.notices = r.notices[max(0, len(r.notices)-maxNotices):]
}

// WatchRefusals returns a function that gives the refusals made meanwhile, after those
// of which no caller had been told.
func (r *Relay) WatchRefusals() func() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := r.lastReported
	return func() (texts []string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, n := range r.notices {
			if n.number > from {
				texts = append(texts, n.text)
			}
		}
		r.lastReported = r.lastNoticeNumber
		return texts
	}
}

// ExecHandler handles wire.Exec.
type ExecHandler = func(context.Context, wire.ExecRequest, *wire.Stream) (wire.ExecResult, error)

// WithNotices adds refusals to the notices of a command.
func (r *Relay) WithNotices(exec ExecHandler) ExecHandler {
	return func(ctx context.Context, req wire.ExecRequest, stream *wire.Stream) (wire.ExecResult, error) {
		refusals := r.WatchRefusals()
		res, err := exec(ctx, req, stream)
		if err == nil {
			res.Notices = append(res.Notices, refusals()...)
		}
		return res, err
	}
}
