// Package api is a profile's HTTP API. Server holds the routes and checks no
// credentials, so that each front end puts its own check in front: RequireBearerKey for
// the gateway, and a sign-in for the dashboard.
package api

import (
	"context"
	_ "embed"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
)

// Prefix starts the path of every JSON route.
const Prefix = "/api/v1"

// openAPI is generated from the routes, by `go test ./internal/api -run OpenAPI -update`.
//
//go:embed openapi.json
var openAPI []byte

// Options describe a Server.
type Options struct {
	Home config.Home
	// Log receives failures that are not the caller's. It may be nil.
	Log *slog.Logger
	// SessionRoutes also serves the routes that need a dashboard session. They act on
	// the host or on other profiles, which an API key may not.
	SessionRoutes bool
	// IsPrivate means that the only caller is the process that started the server, which may do all that the CLI can.
	IsPrivate bool
}

// Server serves the routes under Prefix for one profile. It must be closed.
type Server struct {
	Options
	mux     *http.ServeMux
	manager *manager.Manager
	// closing ends when drain is called, and with it the requests that only wait or follow, which would delay a shutdown.
	closing context.Context
	drain   context.CancelFunc
	// startPreviewServer calls listenForPreviews once.
	startPreviewServer func() (*url.URL, error)
}

// New opens nothing until a request needs it.
func New(o Options) *Server {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	s := &Server{Options: o, mux: http.NewServeMux(), manager: manager.New(o.Home)}
	if o.IsPrivate {
		s.manager = manager.NewTrusted(o.Home)
	}
	s.startPreviewServer = sync.OnceValues(s.listenForPreviews)
	s.closing, s.drain = context.WithCancel(context.Background())
	for _, r := range listRoutes() {
		if r.needsSession && !o.SessionRoutes && !o.IsPrivate {
			continue
		}
		s.mux.HandleFunc(r.method+" "+Prefix+r.path, func(w http.ResponseWriter, req *http.Request) { s.serveRoute(r, w, req) })
	}
	s.mux.HandleFunc("/", s.serveUnknownRoute)
	go func() { _ = s.manager.PurgeOrphans() }() // Close tries again, and logs a failure
	return s
}

func listRoutes() []route {
	return slices.Concat(
		listSandboxRoutes(), listSnapshotRoutes(), listProjectRoutes(), listExecRoutes(), listCodeRoutes(), listJobRoutes(),
		listFileRoutes(), listPortRoutes(), listTerminalRoutes(), listNetworkRoutes(), listBuildRoutes(), listImageRoutes(),
		listBoardRoutes(), listHostRoutes(), []route{
			newRoute("GET /openapi.json", "getOpenAPI", "Get this description", getOpenAPI).withResponseType("application/json"),
		})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	if s.IsPrivate { // no browser or cache reaches it, and an SDK spends time on each header
		h["Date"] = nil
	} else { // files and output are the sandbox's own, and must never act as a page
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Content-Security-Policy", "sandbox")
		h.Set("Cache-Control", "no-store")
	}
	if strings.Contains(r.URL.EscapedPath(), "//") { // the mux would redirect to another route
		writeError(w, newInvalidError("the path has an empty segment"))
		return
	}
	s.mux.ServeHTTP(w, r)
}

// serveUnknownRoute responds in JSON where the mux would in plain text.
func (s *Server) serveUnknownRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := s.mux.Handler(&other); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		writeError(w, newFailure(http.StatusNotFound, "no_route", "there is no such route; GET %s/openapi.json lists them", Prefix))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, newFailure(http.StatusMethodNotAllowed, "no_route", "this route takes %s", strings.Join(allowed, " or ")))
}

// Close purges the ephemeral sandboxes, and ends the server's clients. Persistent sandboxes and their jobs keep running.
func (s *Server) Close() {
	s.drain()
	if err := s.manager.PurgeEphemeral(); err != nil {
		s.Log.Warn("an ephemeral sandbox remains", "error", err)
	}
	s.manager.Close()
}

func getOpenAPI(c *call, _ none) (writtenResponse, error) {
	return c.writeBody("application/json", openAPI)
}
