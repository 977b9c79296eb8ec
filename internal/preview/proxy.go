// Package preview serves a sandbox's ports over HTTP, each on an origin of its own: PORT-ID.DOMAIN.
package preview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth"
)

// dialFunc connects to the port of one request.
type dialFunc func(context.Context) (net.Conn, error)

// dialKey holds a dialFunc in a request's context.
type dialKey struct{}

// transport reuses no connection: the next request may be for another sandbox, and an idle one would keep a sandbox busy.
var transport = &http.Transport{
	DisableKeepAlives:  true,
	DisableCompression: true,
	DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return ctx.Value(dialKey{}).(dialFunc)(ctx)
	},
}

// ProxyPort forwards a request, which the caller has authorized, to a port of a sandbox. It starts no stopped sandbox.
func ProxyPort(w http.ResponseWriter, r *http.Request, client *berth.Sandbox, port int) {
	proxyRequest(w, r, port, func(ctx context.Context) (net.Conn, error) { return client.DialIfRunning(ctx, port) })
}

func proxyRequest(w http.ResponseWriter, r *http.Request, port int, dial dialFunc) {
	origin := getOrigin(r)
	proxy := &httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // a sandbox must not be able to fill the server's log
		Rewrite:       func(request *httputil.ProxyRequest) { rewriteRequest(request, origin, port) },
		ModifyResponse: func(response *http.Response) error {
			rewriteLocation(response.Header, origin, port)
			restrictCookies(response.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			message := fmt.Sprintf("cannot reach port %d of the sandbox: %v", port, err)
			if errors.Is(err, berth.ErrNotFound) { // E2B's SDKs recognize these words
				message = fmt.Sprintf("the port is not open: no process in the sandbox listens on port %d", port)
			}
			http.Error(w, message, http.StatusBadGateway)
		},
	}
	// A server may answer before it has read the whole request. HTTP/2 needs no such call.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), dialKey{}, dial)))
}

// getOrigin returns the origin that the client has requested.
func getOrigin(r *http.Request) *url.URL {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return &url.URL{Scheme: "https", Host: r.Host}
	}
	return &url.URL{Scheme: "http", Host: r.Host}
}

// rewriteRequest keeps a Host below localhost, which development servers accept, so that the absolute URLs that they build work.
// They reject any other name, so such a request is rewritten as one from a browser inside the sandbox.
func rewriteRequest(request *httputil.ProxyRequest, origin *url.URL, port int) {
	out := request.Out
	out.URL.Scheme = "http"
	out.URL.Host = net.JoinHostPort("localhost", strconv.Itoa(port))
	out.URL.RawQuery = request.In.URL.RawQuery // ReverseProxy drops the parameters that it cannot parse
	if strings.HasSuffix(origin.Hostname(), ".localhost") {
		request.SetXForwarded()
		return
	}
	out.Host = out.URL.Host
	if out.Header.Get("Origin") == origin.String() {
		out.Header.Set("Origin", "http://"+out.Host)
	}
}

// rewriteLocation points a redirect to the sandbox's own loopback at origin.
func rewriteLocation(header http.Header, origin *url.URL, port int) {
	location, err := url.Parse(header.Get("Location"))
	if err != nil {
		return
	}
	isLoopback := slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, location.Hostname())
	if isLoopback && location.Port() == strconv.Itoa(port) || location.Host == origin.Host {
		location.Scheme = origin.Scheme
		location.Host = origin.Host
		header.Set("Location", location.String())
	}
}

// restrictCookies makes the sandbox's cookies host-only, so that they reach no other preview.
func restrictCookies(header http.Header) {
	isDomain := func(attribute string) bool {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain")
	}
	for index, cookie := range header["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		header["Set-Cookie"][index] = strings.Join(slices.Concat(parts[:1], slices.DeleteFunc(parts[1:], isDomain)), ";")
	}
}
