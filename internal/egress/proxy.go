package egress

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/egress/inject"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// headerTimeout is how long a client has to send a request's header.
	headerTimeout = time.Minute
	// maxHeaderBytes bounds the header of a request or a response.
	maxHeaderBytes = 64 << 10
	// dialTimeout covers the lookup, the connection and an upstream proxy's response.
	dialTimeout = 30 * time.Second
	// lingerTimeout is how long a client that was sent its response may continue to send.
	lingerTimeout = 2 * time.Second
)

// discardLog silences net/http: every failure reaches the client.
var discardLog = log.New(io.Discard, "", 0)

// Proxy serves one sandbox.
type Proxy struct {
	// Policy is the initial one. SetRules replaces it.
	Policy   policy.Policy
	Upstream Upstream
	// LookupName resolves a host name.
	LookupName func(ctx context.Context, name string) ([]netip.Addr, error)
	// ListHostAddrs returns the host's own addresses.
	ListHostAddrs func() ([]netip.Addr, error)
	// OnRefusal receives each refusal, masked, before the client does.
	OnRefusal func(*policy.Refusal)
	// Remedy is added to each refusal.
	Remedy policy.Remedy
	// OnUse receives each use of a secret, and must not block.
	OnUse func(inject.Use)
	// GuestPID is the only process that may pass descriptors. One that kept a copy could make it blocking, and so tie up a thread.
	GuestPID int

	secrets  secret.Tracker
	injected inject.Store
	// tlsSettings is nil until the sandbox has a secret.
	tlsSettings atomic.Pointer[tlsSettings]

	// mu guards Policy and openConnections.
	mu              sync.Mutex
	openConnections map[*openConnection]struct{}
}

// AddSecrets masks secrets in all that the proxy reports. A host name is lower-cased
// before it is checked, so no later masking would find a secret in it.
func (p *Proxy) AddSecrets(secrets secret.Set) { p.secrets.Add(secrets.WithVariants(strings.ToLower)) }

func newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true,
		ErrorLog: discardLog,
	}
}

// Serve handles the listener's connections until it is closed. They end when ctx does.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	server := newHTTPServer(p)
	// The relay reads one notice for each connection.
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(newClientListener(ctx, p, listener))
}

// ServeHTTP tunnels a CONNECT request and forwards any other, if the policy allows its target.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	target, err := parseRequestTarget(request)
	if err != nil {
		p.writeError(w, http.StatusBadRequest, err)
		return
	}
	// The request's context also ends when the client only half-closes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), dialTimeout)
	defer cancel()
	isTunnel := request.Method == http.MethodConnect
	server, err := p.dialTarget(ctx, target, isTunnel)
	if refusal := p.reportRefusal(err); refusal != nil {
		p.writeError(w, http.StatusForbidden, refusal)
		return
	}
	if err != nil {
		p.writeError(w, http.StatusBadGateway, fmt.Errorf("cannot reach %s: %w", target, err))
		return
	}
	defer func() { _ = server.Close() }()
	if isTunnel {
		p.serveConnect(w, server.bufferedConn, target)
	} else {
		p.forwardRequest(w, request, target, server)
	}
}

// reportRefusal passes err, masked, to OnRefusal and returns that. It returns nil if err is not a refusal.
func (p *Proxy) reportRefusal(err error) *policy.Refusal {
	refusal, isRefusal := errors.AsType[*policy.Refusal](err)
	if !isRefusal {
		return nil
	}
	masked := *refusal
	masked.Remedy = p.Remedy
	masked.Target.Host = p.secrets.Mask(refusal.Target.Host)
	masked.Reason = p.secrets.Mask(refusal.Reason)
	masked.Entry = p.secrets.Mask(refusal.Entry)
	p.OnRefusal(&masked)
	return &masked
}

// parseRequestTarget takes the target from the request line, and never from the Host header.
func parseRequestTarget(request *http.Request) (policy.Target, error) {
	authority := request.RequestURI
	defaultPort := uint16(443)
	if request.Method != http.MethodConnect {
		if request.URL.Scheme != "http" || request.URL.Host == "" {
			return policy.Target{}, errors.New("a request must name an http:// URL; use CONNECT for anything else")
		}
		authority = request.URL.Host
		defaultPort = 80
	}
	target, err := policy.ParseTarget(authority)
	if err != nil {
		return policy.Target{}, fmt.Errorf("%.80q %w", authority, err)
	}
	target.Port = cmp.Or(target.Port, defaultPort)
	return target, nil
}

func (p *Proxy) serveConnect(w http.ResponseWriter, server bufferedConn, target policy.Target) {
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	if _, err = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		p.serveTunnel(prependBuffered(conn, buffer.Reader), server, target)
	}
}

// prependBuffered returns conn preceded by the bytes that reader has already taken from it.
func prependBuffered(conn net.Conn, reader *bufio.Reader) bufferedConn {
	buffered, _ := reader.Peek(reader.Buffered()) // which cannot fail
	return bufferedConn{Conn: conn, reader: io.MultiReader(bytes.NewReader(buffered), conn)}
}

// writeError hijacks the connection, because the message belongs in the status line
// and net/http cannot put it there. A refusal is also sent as the notice.
func (p *Proxy) writeError(w http.ResponseWriter, status int, failure error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	client := conn.(*clientConn)
	message := replaceUnprintable(p.secrets.Mask(failure.Error()))
	if status == http.StatusForbidden {
		client.writeNotice(message)
	}
	_, _ = client.Write(wire.ProxyReply(status, message))
}

func replaceUnprintable(text string) string {
	return strings.Map(func(character rune) rune {
		if character < ' ' || character > '~' {
			return '?'
		}
		return character
	}, text)
}
