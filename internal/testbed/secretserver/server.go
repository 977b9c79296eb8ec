// Package secretserver is a TLS server that requires a token, for the tests of credential injection.
package secretserver

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/berth/berth/internal/egress/authority"
)

// Server answers these paths for a request with its token, as a bearer token or a Basic password:
//
//   - /check says "authorized" and the protocol.
//   - /stream sends the line "first", waits for a request to /release, and sends the token. It compresses if it may.
//   - /socket is a WebSocket that answers one message with that message and the token.
//
// A test may add other paths to Mux.
type Server struct {
	Mux *http.ServeMux
	// Port is on the loopback.
	Port int
	// RootPEM verifies the server.
	RootPEM string

	releases chan struct{}

	mu             sync.Mutex
	token          string
	receivedTokens []string
}

// Start serves HTTP/1.1 and HTTP/2 with a certificate for host, until the test ends.
func Start(t testing.TB, host, token string) *Server {
	t.Helper()
	s := &Server{Mux: http.NewServeMux(), token: token, releases: make(chan struct{})}
	keyPair, err := authority.Generate()
	if err == nil {
		s.RootPEM, err = authority.ExtractCertificate(keyPair)
	}
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := authority.New(keyPair).IssueCertificate(host)
	if err != nil {
		t.Fatal(err)
	}
	s.Mux.HandleFunc("/check", func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprintln(w, "authorized", request.Proto) //nolint:gosec // a test server
	})
	s.Mux.HandleFunc("/stream", s.serveStream)
	s.Mux.HandleFunc("/release", func(_ http.ResponseWriter, request *http.Request) {
		select {
		case s.releases <- struct{}{}:
		case <-request.Context().Done():
		}
	})
	s.Mux.HandleFunc("/socket", serveSocket)
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.Port = server.Listener.Addr().(*net.TCPAddr).Port
	return s
}

// SetToken replaces the token that the server requires.
func (s *Server) SetToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = token
}

// ListReceivedTokens returns the distinct tokens that requests have had, separated by spaces.
func (s *Server) ListReceivedTokens() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.receivedTokens, " ")
}

func parseToken(request *http.Request) string {
	if _, password, isBasic := request.BasicAuth(); isBasic {
		return password
	}
	return strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	token := parseToken(request)
	s.mu.Lock()
	isAuthorized := token == s.token
	if token != "" && !slices.Contains(s.receivedTokens, token) {
		s.receivedTokens = append(s.receivedTokens, token)
	}
	s.mu.Unlock()
	if !isAuthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "unauthorized", http.StatusUnauthorized)
		return
	}
	s.Mux.ServeHTTP(w, request)
}

func (s *Server) serveStream(w http.ResponseWriter, request *http.Request) {
	var output io.Writer = w
	flushEncoder := func() error { return nil }
	if strings.Contains(request.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		encoder := gzip.NewWriter(w)
		defer func() { _ = encoder.Close() }()
		output = encoder
		flushEncoder = encoder.Flush
	}
	sendText := func(text string) {
		_, _ = io.WriteString(output, text)
		_ = flushEncoder()
		_ = http.NewResponseController(w).Flush()
	}
	sendText("first\n")
	select {
	case <-s.releases:
	case <-request.Context().Done():
		return
	}
	token := parseToken(request)
	sendText(token[:len(token)/2])
	sendText(token[len(token)/2:] + "\n")
}

func serveSocket(w http.ResponseWriter, request *http.Request) {
	options := &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1}
	conn, err := websocket.Accept(w, request, options)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(websocket.StatusNormalClosure, "") }()
	if _, message, err := conn.Read(request.Context()); err == nil {
		_ = conn.Write(request.Context(), websocket.MessageText, fmt.Appendf(nil, "%s %s", message, parseToken(request)))
	}
}

// BuildClient compiles the program in ./client into directory, and returns its path.
func BuildClient(t testing.TB, directory string) string {
	t.Helper()
	path := filepath.Join(directory, "secret-client")
	const clientPackage = "github.com/berth/berth/internal/testbed/secretserver/client"
	build := exec.CommandContext(t.Context(), "go", "build", "-o", path, clientPackage) //nolint:gosec // a test chooses path
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the client: %v: %s", err, output)
	}
	return path
}
