package serve_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/serve"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) {
	_ = os.Unsetenv("API_SERVER_KEY")
	os.Exit(testbed.Main(m))
}

type object = map[string]any

// server is a running `berth serve`, with a client that reaches it whatever host a URL names.
type server struct {
	t         *testing.T
	process   *exec.Cmd
	stdin     io.Closer
	variables map[string]string
	url, key  string
	client    *http.Client
}

// startProcess decodes the first JSON value of the server's stdout into announcement.
func startProcess(t *testing.T, fixture *testbed.Fixture, announcement any, args ...string) *server {
	t.Helper()
	s := &server{t: t, process: fixture.Command(append([]string{"serve"}, args...)...)}
	var stderr bytes.Buffer
	s.process.Stderr = &stderr
	stdout, err := s.process.StdoutPipe()
	testbed.Must(t, err)
	s.stdin, err = s.process.StdinPipe()
	testbed.Must(t, err)
	testbed.Must(t, s.process.Start())
	t.Cleanup(func() {
		s.stop()
		if t.Failed() || strings.Contains(stderr.String(), "panic") {
			t.Errorf("the server's stderr:\n%s", &stderr)
		}
	})
	testbed.Must(t, json.NewDecoder(stdout).Decode(announcement))
	return s
}

func newClient(network, address string) *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &http.Client{
		Transport:     &http.Transport{DialContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func startServer(t *testing.T, fixture *testbed.Fixture, args ...string) *server {
	t.Helper()
	var variables map[string]string
	s := startProcess(t, fixture, &variables, append([]string{"--port", "0", "--json"}, args...)...)
	s.variables = variables
	s.url = variables["BERTH_API_URL"]
	s.key = variables["BERTH_API_KEY"]
	s.client = newClient("tcp", strings.TrimPrefix(s.url, "http://"))
	return s
}

func startPrivateServer(t *testing.T, fixture *testbed.Fixture) (s *server, socketPath string) {
	t.Helper()
	var credentials serve.Credentials
	s = startProcess(t, fixture, &credentials, "--socket", filepath.Join(fixture.Home, "api.sock"))
	s.url = "http://berth"
	s.key = credentials.APIKey
	s.client = newClient("unix", credentials.Socket)
	return s, credentials.Socket
}

func (s *server) stop() {
	if s.process.ProcessState == nil {
		_ = s.process.Process.Signal(syscall.SIGTERM)
		s.waitForExit()
	}
}

func (s *server) waitForExit() {
	if err := s.process.Wait(); err != nil {
		s.t.Errorf("the server ended with %v", err)
	}
}

// newRequest takes "METHOD URL". A URL that starts with a slash is a route of the API, and gets the key.
func (s *server) newRequest(line string, body any, headerPairs ...string) *http.Request {
	method, url, _ := strings.Cut(line, " ")
	var content []byte
	if body != nil {
		content, _ = json.Marshal(body)
	}
	if strings.HasPrefix(url, "/") {
		url = s.url + "/api/v1" + url
		headerPairs = append([]string{"Authorization", "Bearer " + s.key}, headerPairs...)
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, url, bytes.NewReader(content))
	testbed.Must(s.t, err)
	for index := 0; index < len(headerPairs); index += 2 {
		request.Header.Set(headerPairs[index], headerPairs[index+1])
	}
	return request
}

type response struct {
	header http.Header
	text   string
	fields object
}

// expectStatus sends a request as newRequest describes it.
func (s *server) expectStatus(status int, line string, body any, headerPairs ...string) response {
	s.t.Helper()
	received, err := s.client.Do(s.newRequest(line, body, headerPairs...))
	testbed.Must(s.t, err)
	defer func() { _ = received.Body.Close() }()
	content, err := io.ReadAll(received.Body)
	testbed.Must(s.t, err)
	if received.StatusCode != status {
		s.t.Fatalf("%s: got %d, expected %d: %.500s", line, received.StatusCode, status, content)
	}
	result := response{header: received.Header, text: string(content)}
	_ = json.Unmarshal(content, &result.fields) // a body need not be JSON
	return result
}
