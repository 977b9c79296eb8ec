package egress

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// fixture is a proxy whose names resolve to this machine's loopback, or not at all.
type fixture struct {
	t       *testing.T
	proxy   *Proxy
	address string

	mu                          sync.Mutex
	resolvedNames, refusedHosts []string
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.1000q lacks %q", text, part)
		}
	}
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func startServer(t *testing.T, handle func(net.Conn)) string {
	listener := listenOnLoopback(t)
	go wire.ServeProxied(listener, func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		handle(conn)
	})
	return listener.Addr().String()
}

func newFixture(t *testing.T, proxyVariables map[string]string, allow ...string) *fixture {
	rules, err := policy.New(false, allow)
	requireNoError(t, err)
	listener := listenOnLoopback(t)
	f := &fixture{t: t, address: listener.Addr().String()}
	appendLocked := func(list *[]string, item string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		*list = append(*list, item)
	}
	f.proxy = &Proxy{
		Policy: rules, Upstream: ParseUpstream(proxyVariables), ListHostAddrs: listHostAddrs,
		OnRefusal: func(refusal *policy.Refusal) { appendLocked(&f.refusedHosts, refusal.Target.Host) },
		LookupName: func(_ context.Context, name string) ([]netip.Addr, error) {
			appendLocked(&f.resolvedNames, name)
			if strings.HasPrefix(name, "unknown.") {
				return nil, errors.New("no such host")
			}
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
	}
	go f.proxy.Serve(t.Context(), listener)
	return f
}

func (f *fixture) dialProxy() *net.TCPConn {
	conn, err := net.Dial("tcp", f.address)
	requireNoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	requireNoError(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn.(*net.TCPConn)
}

// sendRequest sends the text, half-closes, and returns the notice and the response.
func (f *fixture) sendRequest(format string, args ...any) (notice, response string) {
	f.t.Helper()
	conn := f.dialProxy()
	_, err := fmt.Fprintf(conn, format, args...)
	requireNoError(f.t, err)
	requireNoError(f.t, conn.CloseWrite())
	received, err := io.ReadAll(conn)
	requireNoError(f.t, err)
	notice, response, _ = strings.Cut(string(received), "\n")
	return notice, response
}

func (f *fixture) assertActivity(resolvedNames, refusedHosts string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.resolvedNames, strings.Fields(resolvedNames)) || !slices.Equal(f.refusedHosts, strings.Fields(refusedHosts)) {
		f.t.Errorf("resolved %q and refused %q", f.resolvedNames, f.refusedHosts)
	}
}

func getPort(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// countBytes responds only once its input has ended.
func countBytes(conn net.Conn) {
	byteCount, _ := io.Copy(io.Discard, conn)
	_, _ = fmt.Fprintf(conn, "%d bytes", byteCount)
}

func TestTunnelDialsTheCheckedAddress(t *testing.T) {
	port := getPort(startServer(t, countBytes))
	f := newFixture(t, nil, "*.test", "127.0.0.1:"+port)
	notice, response := f.sendRequest("CONNECT a.test:%s HTTP/1.1\r\n\r\n%s", port, strings.Repeat("x", 1<<20))
	if notice != "" || response != "HTTP/1.1 200 Connection established\r\n\r\n1048576 bytes" {
		t.Errorf("got %q, %q", notice, response)
	}
	f.assertActivity("a.test", "")
}

func TestRefusals(t *testing.T) {
	port := getPort(startServer(t, func(net.Conn) { t.Error("a refused server was reached") }))
	f := newFixture(t, nil, "listed.test")
	notice, response := f.sendRequest("CONNECT other.test:%s HTTP/1.1\r\n\r\n", port)
	assertContains(t, notice, "other.test", "terminal.network_allow")
	assertContains(t, response, "HTTP/1.1 403 berth: "+notice+"\r\n", "\r\n\r\nberth: "+notice+"\n")
	notice, _ = f.sendRequest("GET http://listed.test:%s/ HTTP/1.0\r\n\r\n", port)
	assertContains(t, notice, "listed.test", "the host itself", "add 127.0.0.1:"+port)
	notice, _ = f.sendRequest("GET http://listed.test@other.test:%s/ HTTP/1.1\r\nHost: listed.test\r\n\r\n", port)
	assertContains(t, notice, "other.test")
	f.assertActivity("listed.test", "other.test listed.test other.test")
}

func TestSecretsInHostNamesAreMaskedAfterRotation(t *testing.T) {
	f := newFixture(t, nil, "unknown.first-value.test")
	f.proxy.AddSecrets(secret.Set{{Name: "TOKEN", Value: []byte("First-Value")}})
	f.proxy.AddSecrets(secret.Set{{Name: "TOKEN", Value: []byte("Second-Value")}})
	notice, _ := f.sendRequest("CONNECT Second-Value.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, notice, "connect to [masked:TOKEN].test:443", "add [masked:TOKEN].test")
	_, response := f.sendRequest("CONNECT unknown.First-Value.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, response, "cannot reach unknown.[masked:TOKEN].test:443")
	f.assertActivity("unknown.first-value.test", "[masked:TOKEN].test")
}

func TestPlainRequests(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		headers := request.Header.Get("Proxy-Authorization") + request.Header.Get("X-Forwarded-For") + request.UserAgent()
		//nolint:gosec // the test reads the echo as plain text
		_, _ = fmt.Fprintf(w, "[%s %s %s %q %v%s]", request.Method, request.Host, request.RequestURI, body, err, headers)
	}))
	defer server.Close()
	host := "a.test:" + getPort(server.URL)
	f := newFixture(t, nil, "a.test", "127.0.0.1")
	for _, test := range []struct{ request, expected string }{
		{"GET http://%s/a%%2Fb?c=d;e HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n\r\n", `[GET ` + host + ` /a%2Fb?c=d;e "" <nil>]`},
		{"GET http://%s/c%%2Fd|{x}?a=/b HTTP/1.0\r\n\r\n", ` /c%2Fd|{x}?a=/b "`},
		{"GET http://%s//a HTTP/1.0\r\n\r\n", ` //a "`},
		{"GET http://%s/ HTTP/1.0\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n", `<nil>192.0.2.1]`},
		{"PUT http://%s HTTP/1.0\nContent-Length: 3\n\nabcdef", `[PUT ` + host + ` / "abc" <nil>]`},
		{"POST http://%s/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n3\r\n012\r\n0\r\n\r\n", `"ab012" <nil>]`},
		{"POST http://%s/ HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na", "100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n"},
	} {
		_, response := f.sendRequest(test.request, host)
		assertContains(t, response, test.expected)
	}
}

func TestResponsesAreStreamedWithTheirOwnHeaders(t *testing.T) {
	firstPartRead := make(chan struct{})
	port := getPort(startServer(t, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n<html>first\n")
		<-firstPartRead
	}))
	conn := newFixture(t, nil, "127.0.0.1").dialProxy()
	_, err := fmt.Fprintf(conn, "GET http://127.0.0.1:%s/ HTTP/1.1\r\nHost: a\r\n\r\n", port)
	requireNoError(t, err)
	reader := bufio.NewReader(conn)
	_, err = reader.ReadString('\n')
	requireNoError(t, err)
	response, err := http.ReadResponse(reader, nil)
	requireNoError(t, err)
	defer func() { _ = response.Body.Close() }()
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	close(firstPartRead)
	if err != nil || line != "<html>first\n" || len(response.Header) != 1 {
		t.Errorf("got %q, %v, with the headers %v", line, err, response.Header)
	}
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a truncated body ended with %v", err)
	}
}

func TestAnEarlyResponseToAnUploadReachesTheClient(t *testing.T) {
	port := getPort(startServer(t, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 413 Content Too Large\r\nContent-Length: 0\r\n\r\n")
	}))
	f := newFixture(t, nil, "127.0.0.1")
	body := strings.Repeat("x", 1<<20)
	for range 20 {
		_, response := f.sendRequest("PUT http://127.0.0.1:%s/ HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", port, len(body), body)
		assertContains(t, response, "HTTP/1.1 413 ")
	}
}

func TestBadRequests(t *testing.T) {
	f := newFixture(t, nil, "*.test")
	for _, request := range []string{
		"\r\n", "\x16\x03\x01\n\n", "GET / HTTP/1.0\r\n\r\n", "GET https://a.test/ HTTP/1.0\r\n\r\n", "CONNECT a.test:0 HTTP/1.1\r\n\r\n",
		"CONNECT 127.1:80 HTTP/1.1\r\n\r\n", "CONNECT a.test/x:80 HTTP/1.1\r\n\r\n", "G\rT http://a.test/ HTTP/1.0\r\n\r\n",
		"PUT http://a.test/ HTTP/1.0\r\nContent-Length: -1\r\n\r\n", "PUT http://a.test/ HTTP/1.0\r\nContent-Length : 1\r\n\r\n",
	} {
		if notice, response := f.sendRequest("%s", request); notice != "" || !strings.HasPrefix(response, "HTTP/1.1 400 ") {
			t.Errorf("%.80q: got %q, %.200q", request, notice, response)
		}
	}
	_, response := f.sendRequest("GET http://a.test/ HTTP/1.0\r\nA: %s\r\n\r\n", strings.Repeat("a", 2*maxHeaderBytes))
	assertContains(t, response, "HTTP/1.1 431 ")
	f.assertActivity("", "")
}

func TestUnreachableTargets(t *testing.T) {
	f := newFixture(t, nil, "*.test", "127.0.0.1")
	_, response := f.sendRequest("CONNECT unknown.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, response, "HTTP/1.1 502 berth: cannot reach unknown.test:443: no such host")
	_, response = f.sendRequest("GET http://a.test:%s/ HTTP/1.0\r\n\r\n", getPort(startServer(t, func(net.Conn) {})))
	assertContains(t, response, "HTTP/1.1 502 berth: no answer from a.test")
}

// echoRequest is an upstream proxy that responds with the request's header, and with its body's length.
func echoRequest(conn net.Conn) {
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	if strings.Contains(request.Host, "denied") {
		_, _ = io.WriteString(conn, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
		return
	}
	header, _ := httputil.DumpRequest(request, false)
	bodyLength, _ := io.Copy(io.Discard, request.Body)
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%sbody of %d", header, bodyLength)
}

func TestUpstreamHTTPProxy(t *testing.T) {
	upstream := startServer(t, echoRequest)
	directPort := getPort(startServer(t, countBytes))
	variables := map[string]string{
		"http_proxy": "me:secret@" + upstream, "https_proxy": "http://" + upstream, "no_proxy": "x.test, .direct.test",
	}
	f := newFixture(t, variables, "*.test", "127.0.0.1:"+directPort)

	_, response := f.sendRequest("GET http://unknown.test/a HTTP/1.0\r\n\r\n")
	assertContains(t, response, "GET http://unknown.test/a HTTP/1.1\r\n", "Proxy-Authorization: Basic bWU6c2VjcmV0\r\n")
	_, response = f.sendRequest("CONNECT unknown.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, response, "200 Connection established\r\n\r\nCONNECT unknown.test:443 HTTP/1.1\r\n")
	_, response = f.sendRequest("CONNECT unknown.denied.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, response, "502 berth:", "the host's proxy: it responded with 407 Proxy Authentication Required")
	for _, host := range []string{"direct.test", "a.direct.test", policy.HostName} {
		_, response = f.sendRequest("CONNECT %s:%s HTTP/1.1\r\n\r\nabc", host, directPort)
		assertContains(t, response, "\r\n\r\n3 bytes")
	}
	notice, _ := f.sendRequest("CONNECT loopback.test:443 HTTP/1.1\r\n\r\n")
	assertContains(t, notice, "the host itself")
}

func TestASecondRequestCannotBeSmuggledUpstream(t *testing.T) {
	const smuggled = "GET http://unlisted.example/ HTTP/1.1\r\nHost: unlisted.example\r\n\r\n"
	for _, request := range []string{
		"GET http://unknown.test/ HTTP/1.1\r\nHost: a\r\n\r\n",
		"PUT http://unknown.test/ HTTP/1.1\r\nHost: a\r\nContent-Length: 200\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		received := make(chan string, 1)
		upstream := startServer(t, func(conn net.Conn) {
			var all strings.Builder
			recorded := bufferedConn{Conn: conn, reader: io.TeeReader(conn, &all)}
			echoRequest(recorded)
			_ = recorded.CloseWrite()
			_, _ = io.Copy(io.Discard, recorded)
			received <- all.String()
		})
		_, response := newFixture(t, map[string]string{"http_proxy": upstream}, "*.test").sendRequest("%s", request+smuggled)
		assertContains(t, response, "body of 0")
		if all := <-received; strings.Contains(all, "unlisted") || strings.Contains(all, "Content-Length: 200") {
			t.Errorf("the upstream proxy received %q", all)
		}
	}
}

func TestUpstreamSOCKSProxy(t *testing.T) {
	upstream := startServer(t, func(conn net.Conn) {
		readBytes := func(length int) []byte {
			data := make([]byte, length)
			_, _ = io.ReadFull(conn, data)
			return data
		}
		readBytes(int(readBytes(2)[1]))
		_, _ = conn.Write([]byte{5, 0})
		name := readBytes(int(readBytes(5)[4]))
		_, _ = fmt.Fprintf(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s:%d, ", name, binary.BigEndian.Uint16(readBytes(2)))
		countBytes(conn)
	})
	f := newFixture(t, map[string]string{"all_proxy": "socks5h://" + upstream}, "*.test")
	_, response := f.sendRequest("CONNECT unknown.test:443 HTTP/1.1\r\n\r\nabc")
	assertContains(t, response, "\r\n\r\nunknown.test:443, 3 bytes")
}

func TestAnUnusableProxyIsNeitherBypassedNorQuoted(t *testing.T) {
	for _, setting := range []string{"https://me:secret@127.0.0.1:1", "http://me:secret@[bad"} {
		f := newFixture(t, map[string]string{"https_proxy": setting}, "*.test")
		_, response := f.sendRequest("CONNECT unknown.test:443 HTTP/1.1\r\n\r\n")
		assertContains(t, response, "502 berth:", "the host's proxy")
		if strings.Contains(response, "secret") {
			t.Errorf("%q shows the password", response)
		}
	}
}

// The race detector reports a dial that reads the policy without its lock.
func TestRulesChangeDuringADial(t *testing.T) {
	port := getPort(startServer(t, func(net.Conn) {}))
	f := newFixture(t, nil, "a.test", "127.0.0.1")
	var update sync.WaitGroup
	defer update.Wait()
	update.Go(func() {
		if err := f.proxy.SetRules(control.Rules{Allow: []string{"*.test", "127.0.0.1"}}); err != nil {
			t.Error(err)
		}
	})
	target, err := policy.ParseTarget("a.test:" + port)
	requireNoError(t, err)
	server, err := f.proxy.dialTarget(t.Context(), target, true)
	requireNoError(t, err)
	requireNoError(t, server.Close())
}
