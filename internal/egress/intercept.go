package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/egress/policy"
)

const (
	// tlsHandshakeRecord is the first byte that a TLS client sends.
	tlsHandshakeRecord = 0x16
	protocolHTTP1      = "http/1.1"
	protocolHTTP2      = "h2"
	// maxServerConns bounds the connections to the server that one connection from the sandbox needs.
	maxServerConns = 4
	// maxUnusedAge is how long a server is assumed to keep a connection that has carried no request.
	maxUnusedAge = 5 * time.Second
)

// isLoopback reports whether a connection to target stays on this machine, so that it can carry a secret without TLS.
func isLoopback(target policy.Target) bool {
	addrs := target.GetStaticAddresses()
	return addrs != nil && addrs[0].IsLoopback()
}

// interceptTunnel serves a tunnel to a secret's host. It passes on any protocol but TLS and loopback HTTP, such as SSH, unchanged.
func (p *Proxy) interceptTunnel(client, server net.Conn, target policy.Target) {
	peekedClient := startPeek(client)
	peekedServer := startPeek(server)
	var firstBytes []byte
	select {
	case <-peekedClient.ready:
		firstBytes = peekedClient.unread
	case <-peekedServer.ready:
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	tunnel := &interceptedTunnel{proxy: p, target: target, ctx: ctx}
	observedClient := closeObserver{Conn: peekedClient, onClose: cancel}
	switch {
	case bytes.HasPrefix(firstBytes, []byte{tlsHandshakeRecord}):
		if conn, err := tunnel.acceptTLS(observedClient, peekedServer); err == nil {
			tunnel.serveRequests(conn)
		}
	case isLoopback(target) && startsWithHTTPMethod(firstBytes):
		tunnel.unusedConn.Store(&unusedConn{Conn: peekedServer, openedAt: time.Now()})
		tunnel.serveRequests(observedClient)
	default:
		joinConns(peekedClient, peekedServer)
	}
}

func startsWithHTTPMethod(data []byte) bool {
	method, _, _ := bytes.Cut(data, []byte(" /"))
	return slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, string(method))
}

// interceptedTunnel is a connection from the sandbox whose requests the proxy reads and sends anew.
type interceptedTunnel struct {
	proxy  *Proxy
	target policy.Target
	// ctx ends when the sandbox's connection is closed.
	ctx context.Context
	// serverTLS is nil for plain HTTP.
	serverTLS *tls.Config
	// unusedConn is the connection that was dialled for the tunnel, until transport takes it.
	unusedConn atomic.Pointer[unusedConn]
	transport  *http.Transport
}

type unusedConn struct {
	net.Conn
	openedAt time.Time
}

// acceptTLS performs both handshakes. The client gets the protocol that the server chose, so one connection maps to one.
func (t *interceptedTunnel) acceptTLS(client, server net.Conn) (*tls.Conn, error) {
	settings := t.proxy.tlsSettings.Load()
	conn := tls.Server(client, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		protocols := slices.DeleteFunc(slices.Clone(hello.SupportedProtos), func(name string) bool {
			return name != protocolHTTP1 && name != protocolHTTP2
		})
		t.serverTLS = &tls.Config{ServerName: t.target.Host, RootCAs: settings.loadRoots(), NextProtos: protocols}
		// After a failure each request dials again, and so can report the reason in its response.
		if verified, err := t.verifyServer(hello.Context(), server); err == nil {
			t.unusedConn.Store(&unusedConn{Conn: verified, openedAt: time.Now()})
			if verified.ConnectionState().NegotiatedProtocol == protocolHTTP2 {
				protocols = []string{protocolHTTP2}
			} else {
				protocols = []string{protocolHTTP1}
				t.serverTLS = t.serverTLS.Clone()
				t.serverTLS.NextProtos = protocols
			}
		}
		certificate, err := settings.authority.IssueCertificate(t.target.Host)
		if err != nil {
			return nil, err
		}
		return &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: protocols, SessionTicketsDisabled: true}, nil
	}})
	ctx, cancel := context.WithTimeout(t.ctx, headerTimeout)
	defer cancel()
	return conn, conn.HandshakeContext(ctx)
}

// verifyServer performs the handshake with the server, and closes conn if that fails.
func (t *interceptedTunnel) verifyServer(ctx context.Context, conn net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	verified := tls.Client(conn, t.serverTLS)
	if err := verified.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return verified, nil
}

// dialServer returns a connection that may carry a secret. It ends with the tunnel.
func (t *interceptedTunnel) dialServer(context.Context, string, string) (net.Conn, error) {
	if unused := t.unusedConn.Swap(nil); unused != nil {
		if time.Since(unused.openedAt) < maxUnusedAge {
			return unused.Conn, nil
		}
		_ = unused.Close()
	}
	ctx, cancel := context.WithTimeout(t.ctx, dialTimeout)
	defer cancel()
	server, err := t.proxy.dialTarget(ctx, t.target, true)
	if err != nil {
		return nil, err
	}
	cancelClose := context.AfterFunc(t.ctx, func() { _ = server.Close() })
	conn := closeObserver{Conn: server, onClose: func() { cancelClose() }}
	if t.serverTLS == nil {
		return conn, nil
	}
	return t.verifyServer(ctx, conn)
}

// serveRequests serves HTTP on client until that is closed.
func (t *interceptedTunnel) serveRequests(client net.Conn) {
	t.transport = &http.Transport{
		DialContext:            t.dialServer,
		DialTLSContext:         t.dialServer,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxConnsPerHost:        maxServerConns,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	defer t.transport.CloseIdleConnections()
	server := newHTTPServer(t)
	server.BaseContext = func(net.Listener) context.Context { return t.ctx }
	_ = server.Serve(&singleConnListener{conn: client, done: t.ctx.Done()})
}

func (t *interceptedTunnel) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	scheme := "https"
	if t.serverTLS == nil {
		scheme = "http"
	}
	forwarder := newForwarder(w, t.transport)
	forwarder.Rewrite = func(rewritten *httputil.ProxyRequest) {
		rewritten.Out.URL.Scheme = scheme
		rewritten.Out.URL.Host = t.target.String()
		preserveRequest(rewritten, false)
	}
	forwarder.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		message := fmt.Sprintf("berth: no answer from %s: %v", t.target, err)
		http.Error(w, replaceUnprintable(t.proxy.secrets.Mask(message)), http.StatusBadGateway)
	}
	t.proxy.injected.ForwardRequest(forwarder, w, request, t.target, t.proxy.OnUse)
}

// copyBuffers spares each response an allocation.
var copyBuffers bufferPool

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, isPooled := b.pool.Get().(*[copyBufferSize]byte); isPooled {
		return buffer[:]
	}
	return make([]byte, copyBufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[copyBufferSize]byte)(buffer)) }
