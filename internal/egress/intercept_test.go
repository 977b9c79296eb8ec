package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/inject"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/testbed/secretserver"
)

const testToken = "canary-4f9b2d7e61c0" //nolint:gosec // test data

var testPlaceholder = secret.FormatPlaceholder("TOKEN")

// injectionFixture is a proxy that injects testToken for api.test and the host's loopback.
type injectionFixture struct {
	*fixture
	rules  control.Rules
	client *http.Client
}

// noticeSkippingConn omits the line that precedes the proxy's response.
type noticeSkippingConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *noticeSkippingConn) Read(buffer []byte) (int, error) {
	if c.reader == nil {
		c.reader = bufio.NewReader(c.Conn)
		_, _ = c.reader.ReadString('\n')
	}
	return c.reader.Read(buffer)
}

// newInjectionFixture has the proxy and the client trust serverRoots.
func newInjectionFixture(t *testing.T, serverRoots string, allowsHTTP2 bool) *injectionFixture {
	keyPair, err := authority.Generate()
	requireNoError(t, err)
	f := &injectionFixture{fixture: newFixture(t, nil)}
	f.proxy.OnUse = func(inject.Use) {}
	f.rules = control.Rules{Allow: []string{"*.test", "127.0.0.1", policy.HostName}, Injection: &control.Injection{
		Hosts: map[string][]string{"TOKEN": {"api.test", policy.HostName}}, Authority: keyPair, ExtraRoots: serverRoots,
	}}
	requireNoError(t, f.proxy.SetRules(f.rules))
	f.proxy.SetValues(map[string]control.Value{"TOKEN": {Data: []byte(testToken + "\n")}})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(append([]byte(serverRoots), keyPair...))
	f.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: f.address}),
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return &noticeSkippingConn{Conn: f.dialProxy()}, nil
		},
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: allowsHTTP2,
	}}
	return f
}

func (f *injectionFixture) newRequest(address, body string) *http.Request {
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, address, strings.NewReader(body))
	requireNoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+testPlaceholder)
	return request
}

// fetchResponse returns the status, header, body and trailer as text, which must lack testToken.
func (f *injectionFixture) fetchResponse(request *http.Request) string {
	f.t.Helper()
	response, err := f.client.Do(request)
	requireNoError(f.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	requireNoError(f.t, err)
	text := fmt.Sprintf("%s %v %s %v", response.Status, response.Header, body, response.Trailer)
	if strings.Contains(strings.ToLower(text), testToken) {
		f.t.Errorf("the response has the token: %s", text)
	}
	return text
}

func assertReceivedTokens(t *testing.T, server *secretserver.Server, expected string) {
	t.Helper()
	if actual := server.ListReceivedTokens(); actual != expected {
		t.Errorf("the server received %q, expected %q", actual, expected)
	}
}

func TestOnlyHeadersAreInjectedAndResponsesAreMasked(t *testing.T) {
	for protocol, allowsHTTP2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		server := secretserver.Start(t, "api.test", testToken)
		server.Mux.HandleFunc("/echo/", func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			credentials := request.Header.Get("Authorization")
			w.Header().Set("Link", testToken)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Last")
			w.Header().Set(testToken, "1")
			w.Header().Set("Echo", credentials)
			//nolint:gosec // a test server
			_, _ = fmt.Fprintln(w, request.Proto, request.RequestURI, string(body), credentials, request.Header.Get("X-Api-Key"))
			w.Header().Set("Last", testToken)
		})
		server.Mux.HandleFunc("/brotli", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, "opaque")
		})
		f := newInjectionFixture(t, server.RootPEM, allowsHTTP2)
		base := fmt.Sprint("https://api.test:", server.Port)
		mask := strings.Repeat("*", len(testToken))

		request := f.newRequest(base+"/echo/a%2Fb?key="+testPlaceholder+";c", "body "+testPlaceholder)
		request.Header.Set("X-Api-Key", testPlaceholder)
		var earlyHint string
		request = request.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				earlyHint = header.Get("Link")
				return nil
			},
		}))
		assertContains(t, f.fetchResponse(request), "Echo:[Bearer "+mask+"]", "Last:["+mask+"]",
			fmt.Sprintf("%s /echo/a%%2Fb?key=%s;c body %[2]s Bearer %s %[3]s\n", protocol, testPlaceholder, mask))
		assertContains(t, earlyHint, mask)

		request = f.newRequest(base+"/echo/", "")
		request.SetBasicAuth("user", testPlaceholder)
		assertContains(t, f.fetchResponse(request), "200 OK", "Echo:[Basic "+strings.Repeat("*", 32)+"]")
		assertContains(t, f.fetchResponse(f.newRequest(base+"/brotli", "")), "502", "cannot be masked")
		assertReceivedTokens(t, server, testToken)
	}
}

func TestAPlaceholderStaysForAnyOtherHost(t *testing.T) {
	other := secretserver.Start(t, "other.test", testToken)
	server := secretserver.Start(t, "api.test", testToken)
	server.Mux.Handle("/redirect", http.RedirectHandler(fmt.Sprint("https://other.test:", other.Port), http.StatusFound))
	f := newInjectionFixture(t, server.RootPEM+other.RootPEM, true)
	base := fmt.Sprint("https://api.test:", server.Port)

	for _, host := range []string{"other.test", "api.test:1"} {
		request := f.newRequest(base+"/check", "")
		request.Host = host
		assertContains(t, f.fetchResponse(request), "401")
	}
	assertReceivedTokens(t, server, testPlaceholder)

	f.client.CheckRedirect = func(request *http.Request, _ []*http.Request) error {
		request.Header.Set("Authorization", "Bearer "+testPlaceholder) //nolint:gosec // the test checks that the header is not injected
		return nil
	}
	assertContains(t, f.fetchResponse(f.newRequest(base+"/redirect", "")), "401")
	assertReceivedTokens(t, other, testPlaceholder)
}

func TestAServerWithABadCertificateGetsNoRequest(t *testing.T) {
	untrusted := secretserver.Start(t, "api.test", testToken)
	misnamed := secretserver.Start(t, "other.test", testToken)
	for _, allowsHTTP2 := range []bool{false, true} {
		f := newInjectionFixture(t, misnamed.RootPEM, allowsHTTP2)
		for server, reason := range map[*secretserver.Server]string{untrusted: "unknown authority", misnamed: "not api.test"} {
			assertContains(t, f.fetchResponse(f.newRequest(fmt.Sprint("https://api.test:", server.Port, "/check"), "")), "502", reason)
			assertReceivedTokens(t, server, "")
		}
	}
}

func TestPlainHTTPIsInjectedOnlyOnTheLoopback(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprint(w, request.Header.Get("Authorization")) //nolint:gosec // a test server
	}))
	defer server.Close()
	f := newInjectionFixture(t, "", false)
	for name, expected := range map[string]string{"api.test": testPlaceholder, policy.HostName: strings.Repeat("*", len(testToken))} {
		host := name + ":" + getPort(server.URL)
		assertContains(t, f.fetchResponse(f.newRequest("http://"+host, "")), expected)
		conn := f.dialProxy()
		const format = "CONNECT %s HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\nHost: %[1]s\r\nAuthorization: %s\r\n\r\n"
		_, err := fmt.Fprintf(conn, format, host, testPlaceholder)
		requireNoError(t, err)
		response, _ := io.ReadAll(conn)
		assertContains(t, string(response), "\r\n\r\n"+expected)
	}
}

func TestAServerThatSpeaksFirstIsTunnelled(t *testing.T) {
	port := getPort(startServer(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-2.0\n")
		countBytes(conn)
	}))
	conn := newInjectionFixture(t, "", false).dialProxy()
	_, err := fmt.Fprintf(conn, "CONNECT api.test:%s HTTP/1.1\r\n\r\n", port)
	requireNoError(t, err)
	lines := bufio.NewScanner(conn)
	for lines.Scan() && lines.Text() != "SSH-2.0" {
		continue
	}
	_, err = io.WriteString(conn, "hello")
	requireNoError(t, err)
	requireNoError(t, conn.CloseWrite())
	lines.Scan()
	assertContains(t, lines.Text(), "5 bytes")
}

func TestADenialEndsOpenConnections(t *testing.T) {
	// The first is intercepted, and the others are tunnelled.
	for host, entry := range map[string]string{"api.test": "api.test", "other.test": "*.test", "third.test": "127.0.0.0/8"} {
		server := secretserver.Start(t, host, testToken)
		if host != "api.test" {
			server.SetToken(testPlaceholder)
		}
		f := newInjectionFixture(t, server.RootPEM, true)
		f.rules.Open = true
		request := f.newRequest(fmt.Sprint("https://", host, ":", server.Port, "/stream"), "")
		response, err := f.client.Do(request)
		requireNoError(t, err)
		body := bufio.NewReader(response.Body)
		line, err := body.ReadString('\n')
		requireNoError(t, err)
		assertContains(t, line, "first")

		f.rules.Overrides = []policy.Override{{Entry: entry, IsDenied: true}}
		requireNoError(t, f.proxy.SetRules(f.rules))
		if _, err := io.ReadAll(body); err == nil || strings.Contains(err.Error(), "Timeout") {
			t.Errorf("%s: the stream ended with %v", host, err)
		}
		_ = response.Body.Close()
		_, refusal := f.sendRequest("CONNECT %s:%d HTTP/1.1\r\n\r\n", host, server.Port)
		assertContains(t, refusal, "403", "berth network deny")
	}
}

func TestUsesPastTheRateLimitAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := useRecorder{log: audit.Log(filepath.Join(t.TempDir(), "audit"))}
		for range useBurst + 7 {
			recorder.recordUse("api.test:443", inject.Use{Name: "TOKEN", Request: "GET /a\n"})
		}
		time.Sleep(useCountInterval)
		synctest.Wait()
		events, err := recorder.log.Read(audit.Query{})
		requireNoError(t, err)
		if len(events) != useBurst+1 {
			t.Fatalf("%d events, expected %d", len(events), useBurst+1)
		}
		assertContains(t, fmt.Sprint(events[0]), "inject api.test:443 TOKEN in GET /a?")
		assertContains(t, fmt.Sprint(events[useBurst]), "TOKEN in 7 requests")
	})
}
