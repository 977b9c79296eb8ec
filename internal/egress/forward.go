package egress

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/egress/policy"
)

// forwardedHeaders are those that httputil.ReverseProxy removes, and that a forward proxy passes on.
var forwardedHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// forwardRequest sends one plain HTTP request over server, and copies the response.
// The request is encoded anew, so the next hop sees only what the policy checked.
func (p *Proxy) forwardRequest(w http.ResponseWriter, request *http.Request, target policy.Target, server serverConn) {
	defer p.trackConnection(target, server.Conn, nil)()
	conn := &forwardingConn{bufferedConn: server.bufferedConn}
	// The client has left, or has only finished sending.
	defer context.AfterFunc(request.Context(), conn.enableTimeout)()
	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	defer cancel()
	forwarder := newForwarder(w, &http.Transport{
		Proxy:                  http.ProxyURL(server.httpProxy),
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives:      true,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	})
	forwarder.Rewrite = func(rewritten *httputil.ProxyRequest) {
		rewritten.Out.Host = strings.TrimSuffix(target.String(), ":80")
		rewritten.Out.URL.Host = rewritten.Out.Host
		preserveRequest(rewritten, server.httpProxy != nil)
	}
	forwarder.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		_ = conn.Close()
		p.writeError(w, http.StatusBadGateway, fmt.Errorf("no answer from %s: %w", target, err))
	}
	if isLoopback(target) && p.injected.HasTarget(target) {
		p.injected.ForwardRequest(forwarder, w, request.WithContext(ctx), target, p.OnUse)
		return
	}
	forwarder.ServeHTTP(w, request.WithContext(ctx))
}

// newForwarder returns a proxy that streams one exchange between w and transport. The caller sets Rewrite and ErrorHandler.
func newForwarder(w http.ResponseWriter, transport http.RoundTripper) *httputil.ReverseProxy {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 and HTTP/2 support it
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, BufferPool: &copyBuffers, ErrorLog: discardLog,
		ModifyResponse: func(*http.Response) error {
			// Otherwise net/http adds these if the server has left them out.
			w.Header()["Content-Type"] = nil
			w.Header()["Date"] = nil
			return nil
		},
	}
}

// preserveRequest undoes what httputil.ReverseProxy changes in the query, the path and the header.
func preserveRequest(rewritten *httputil.ProxyRequest, isAbsoluteForm bool) {
	rewritten.Out.URL.RawQuery = rewritten.In.URL.RawQuery
	preserveRawPath(rewritten.Out, rewritten.In.RequestURI, isAbsoluteForm)
	for _, name := range forwardedHeaders {
		rewritten.Out.Header[name] = rewritten.In.Header[name]
	}
}

// preserveRawPath makes outgoing carry the path of requestURI byte for byte. Package url
// would encode it anew, and so decode %2F, if it has a character such as | or {.
func preserveRawPath(outgoing *http.Request, requestURI string, isAbsoluteForm bool) {
	withoutQuery, _, _ := strings.Cut(requestURI, "?")
	path, isOriginForm := strings.CutPrefix(withoutQuery, "/")
	if !isOriginForm {
		_, afterScheme, _ := strings.Cut(withoutQuery, "://")
		_, path, _ = strings.Cut(afterScheme, "/")
	}
	switch {
	case isAbsoluteForm:
		outgoing.URL.Opaque = "//" + outgoing.Host + "/" + path
	case !strings.HasPrefix(path, "/"): // or Opaque would be read as a host name
		outgoing.URL.Opaque = "/" + path
	}
}

// forwardingConn is the connection to a server for one plain request.
type forwardingConn struct {
	bufferedConn
	isTimeoutEnabled atomic.Bool
}

// enableTimeout makes reads fail once the server has been silent for dialTimeout.
func (c *forwardingConn) enableTimeout() {
	c.isTimeoutEnabled.Store(true)
	_ = c.SetReadDeadline(time.Now().Add(dialTimeout))
}

func (c *forwardingConn) Read(data []byte) (int, error) {
	if c.isTimeoutEnabled.Load() {
		c.enableTimeout()
	}
	return c.bufferedConn.Read(data)
}

// Write leaves the report of a failure to Read. A server that rejects an upload
// stops reading, and its response must still reach the client.
func (c *forwardingConn) Write(data []byte) (int, error) {
	if _, err := c.bufferedConn.Write(data); err != nil {
		c.enableTimeout()
	}
	return len(data), nil
}
