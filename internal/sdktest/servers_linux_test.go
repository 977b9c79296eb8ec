package sdktest

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// startServer runs `berth serve` until the test ends, and returns the JSON object that it prints.
func startServer(t *testing.T, fixture *testbed.Fixture, args ...string) (announcement map[string]string) {
	t.Helper()
	cmd := fixture.Command(append([]string{"serve"}, args...)...)
	_, err := cmd.StdinPipe() // which stays open until Wait
	testbed.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() {
		testbed.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // its exit code is for the tests of serve
	})
	testbed.Must(t, json.NewDecoder(stdout).Decode(&announcement))
	return announcement
}

// faultProxy adds TLS and a path prefix to a real server, and injects faults.
type faultProxy struct {
	server            *httptest.Server
	apiKey            string
	dropsNextResponse atomic.Bool
}

const proxyPathPrefix = "/berth"

// startFaultProxy also makes the fixture's clients trust its certificate.
func startFaultProxy(t *testing.T, fixture *testbed.Fixture) *faultProxy {
	t.Helper()
	socketPath := filepath.Join(fixture.Dir, "proxied.sock")
	proxy := &faultProxy{apiKey: startServer(t, fixture, "--socket", socketPath)["api_key"]}
	proxy.server = httptest.NewTLSServer(http.StripPrefix(proxyPathPrefix, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "localhost"
		},
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socketPath)
		}},
		ModifyResponse: func(*http.Response) error {
			if proxy.dropsNextResponse.Swap(false) {
				return errors.New("dropped")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}))
	t.Cleanup(proxy.server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.server.Certificate().Raw})
	certificatePath := fixture.Write("proxy.crt", string(certificate))
	fixture.Env = append(fixture.Env, "SSL_CERT_FILE="+certificatePath, "NODE_EXTRA_CA_CERTS="+certificatePath)
	return proxy
}

func (p *faultProxy) injectFault(t *testing.T, name string) {
	t.Helper()
	switch name {
	case "close_connections":
		p.server.CloseClientConnections()
	case "drop_next_response":
		p.dropsNextResponse.Store(true)
	default:
		t.Fatalf("unknown fault %q", name)
	}
}
