// Package serve is `berth serve`: the HTTP API, MCP, previews and the E2B API on loopback, or the HTTP API on a private socket.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/e2b"
)

const (
	// DefaultPort is apart from the ports of the gateways' APIs, which start at 8642.
	DefaultPort = 8640
	// DefaultE2BDomain resolves to loopback, as all its subdomains do, in browsers and most resolvers.
	DefaultE2BDomain = "e2b.localhost"
)

// Options describe a server.
type Options struct {
	Settings *config.Config
	Version  string
	// Log receives failures that are not a caller's, and the progress of slow work.
	Log io.Writer
	// Port is on 127.0.0.1. 0 selects a free one.
	Port int
	// E2BDomain is the parent of the host names of the E2B API.
	E2BDomain string
	// HasTLS also accepts TLS on Port, for the names below E2BDomain.
	HasTLS bool
}

// Variable is an environment variable that a client needs.
type Variable struct{ Name, Value string }

func (o Options) getAPIOptions() api.Options {
	return api.Options{Home: o.Settings.Home, Log: slog.New(slog.NewTextHandler(o.Log, nil))}
}

// getE2BHost returns the value of E2B_DOMAIN.
func (o Options) getE2BHost() string { return net.JoinHostPort(o.E2BDomain, strconv.Itoa(o.Port)) }

// ListVariables returns the environment of a client of the server that options describe.
func ListVariables(options Options) ([]Variable, error) {
	if err := checkDomain(options.E2BDomain); err != nil {
		return nil, err
	}
	key, err := loadKey(options.Settings)
	if err != nil {
		return nil, err
	}
	address := "http://127.0.0.1:" + strconv.Itoa(options.Port)
	variables := []Variable{{"BERTH_API_URL", address}, {"BERTH_API_KEY", key}}
	e2bKey := Variable{"E2B_API_KEY", deriveE2BKey(key)}
	if !options.HasTLS {
		return append(variables, Variable{"E2B_API_URL", address}, Variable{"E2B_SANDBOX_URL", address}, e2bKey), nil
	}
	trust, err := options.writeTrustFiles()
	return slices.Concat(variables, []Variable{{"E2B_DOMAIN", options.getE2BHost()}, e2bKey}, trust), err
}

// Run serves on loopback until ctx ends. It calls announce once it listens.
func Run(ctx context.Context, options Options, announce func([]Variable) error) error {
	key, err := loadKey(options.Settings)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: options.Port})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is in use; choose another with --port, or if that is `berth serve`, get its variables with --print-env",
			options.Port)
	}
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	options.Port = listener.Addr().(*net.TCPAddr).Port

	routes := api.New(options.getAPIOptions())
	defer routes.Close()
	e2bHandler := e2b.New(routes.Manager(), e2b.Options{Key: deriveE2BKey(key), Domain: options.getE2BHost(), Log: options.Log})
	defer e2bHandler.Close()

	variables, err := ListVariables(options)
	if err != nil {
		return err
	}
	var accepting net.Listener = listener
	if options.HasTLS {
		if accepting, err = options.newDualListener(listener); err != nil {
			return err
		}
	}
	defer routes.RegisterForPreviews(listener.Addr())()
	if err := announce(variables); err != nil {
		return err
	}
	handler := newRouter(options, routes.NewKeyedHandler(options.Version, func() string { return key }), e2bHandler)
	return routes.Serve(ctx, accepting, routes.RoutePreviews(handler))
}

// newRouter divides the requests between Berth's API and E2B's.
func newRouter(options Options, berthHandler http.Handler, e2bHandler *e2b.Handler) http.Handler {
	e2bAPIName := "api." + options.E2BDomain
	policy := api.OriginPolicy{
		IsLoopback: true, PublicHost: "api." + options.getE2BHost(), HostMessage: "this server answers only to localhost and " + e2bAPIName,
	}
	guarded := policy.Enforce(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isBerthPath(r.URL.Path) && !e2bHandler.IsSandboxRequest(r) {
			berthHandler.ServeHTTP(w, r)
			return
		}
		e2bHandler.ServeHTTP(w, r)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A sandbox's port is an origin of its own, whose server decides which other sites may call it.
		name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		if name != e2bAPIName && strings.HasSuffix(name, "."+options.E2BDomain) && e2bHandler.IsSandboxRequest(r) {
			e2bHandler.ServeHTTP(w, r)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

func isBerthPath(path string) bool {
	return strings.HasPrefix(path, "/api/") || path == "/mcp" || path == "/health" || path == "/"
}

// Credentials are what the caller of a private server needs.
type Credentials struct {
	Socket string `json:"socket"`
	APIKey string `json:"api_key"`
}

// RunPrivate serves a trusted caller on a unix socket until ctx ends. It calls announce once it listens. The key is new, and
// only announce gets it, so the socket is of no use to a sandbox that has its directory mounted.
func RunPrivate(ctx context.Context, options Options, socketPath string, announce func(Credentials) error) error {
	listener, err := listenPrivately(socketPath)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // which also removes the socket

	apiOptions := options.getAPIOptions()
	apiOptions.IsPrivate = true
	routes := api.New(apiOptions)
	defer routes.Close()
	key := generateKey()
	if err := announce(Credentials{Socket: socketPath, APIKey: key}); err != nil {
		return err
	}
	return routes.Serve(ctx, listener, routes.NewKeyedHandler(options.Version, func() string { return key }))
}

func listenPrivately(path string) (net.Listener, error) {
	if strings.HasPrefix(path, "@") { // an abstract socket has no permissions
		path = "./" + path
	}
	if maxLength := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > maxLength {
		return nil, fmt.Errorf("the socket's path has %d bytes, and the limit is %d", len(path), maxLength)
	}
	listener, err := net.Listen("unix", path)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s exists; --socket takes a path that does not", path)
	}
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
