// Package dashboard serves Berth's web interface: an embedded page, a sign-in,
// and behind that the API's routes for every profile.
//
// A page has one WebSocket, on which it subscribes to the URLs of GET routes. The server polls each route, and sends the response
// when it changes. These requests are passive, so they neither start a sandbox nor count as a use of it. A hidden tab is not
// polled.
//
// The directory web is served as it is, with no build step, and loads no external resources. It has one Preact component in each
// file, written as h() calls, since tsc cannot check a template. A page reads with useLive and writes with callAPI. `make
// lint-javascript` checks its JSDoc types against openapi.json. To update a library, change its version in package.json, and copy
// its files from node_modules to web/third_party, whose LICENSE lists them.
package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/preview"
)

// passiveHeader marks the page's own requests. A GET with it never starts a sandbox or counts as a use of one.
const passiveHeader = "Berth-Passive"

// Dashboard is a server that is listening.
type Dashboard struct {
	// URL opens it, with the token if one is needed.
	URL string

	home          config.Home
	log           *slog.Logger
	authenticator *authenticator
	listener      net.Listener

	mu       sync.Mutex
	profiles map[string]*api.Server
}

// Listen binds an address. Beyond loopback it refuses unless the profile's
// variables give people a way to sign in.
func Listen(c *config.Config, host, port string, log *slog.Logger) (*Dashboard, error) {
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	g, err := newAuthenticator(c, address.IP.IsLoopback(), log)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	d := &Dashboard{home: c.Home, log: log, authenticator: g, listener: listener, profiles: map[string]*api.Server{}}
	d.URL = "http://" + listener.Addr().String() + "/"
	if g.publicURL != nil {
		d.URL = g.publicURL.String()
	} else if g.token != "" {
		d.URL += "?token=" + g.token
	}
	return d, nil
}

// Serve answers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context) error {
	defer d.getAPIServer(d.home).RegisterForPreviews(d.listener.Addr())()
	handler := preview.Router{Root: d.home.Root, FindManager: d.findManager, Next: d.newHandler()}
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(d.listener)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, profile := range d.profiles {
		profile.Close()
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (d *Dashboard) newHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/api/", d.authenticator.requireAuthentication(http.HandlerFunc(d.serveAPI)))
	mux.Handle("GET "+streamPath, d.authenticator.requireAuthentication(http.HandlerFunc(d.serveStream)))
	d.authenticator.addRoutes(mux)
	contentPolicy := registerAssets(mux)
	return d.authenticator.checkOrigin(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}))
}

// serveAPI passes a request to the API of the profile in its query, without that parameter.
func (d *Dashboard) serveAPI(w http.ResponseWriter, r *http.Request) {
	if names := r.URL.Query()["profile"]; len(names) > 1 || slices.Contains(names, "") {
		writeError(w, http.StatusBadRequest, "invalid", "the parameter profile must have one value that is not empty")
		return
	}
	home := d.home
	if name := takeParameter(r, "profile"); name != "" {
		var err error
		if home, err = config.FindHome(home.Root, name); err != nil {
			writeError(w, http.StatusNotFound, "no_profile", err.Error())
			return
		}
	}
	if r.Method == http.MethodGet && r.Header.Get(passiveHeader) != "" {
		r = r.WithContext(manager.WithPassiveAccess(r.Context()))
	}
	d.getAPIServer(home).ServeHTTP(w, r)
}

// findManager returns nil if there is no such profile.
func (d *Dashboard) findManager(profile string) *manager.Manager {
	home, err := config.FindHome(d.home.Root, profile)
	if err != nil {
		return nil
	}
	return d.getAPIServer(home).Manager()
}

func (d *Dashboard) getAPIServer(home config.Home) *api.Server {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.profiles[home.Profile] == nil {
		d.profiles[home.Profile] = api.New(api.Options{Home: home, Log: d.log, SessionRoutes: true})
	}
	return d.profiles[home.Profile]
}

// takeParameter removes a parameter from the request's query, and returns it.
func takeParameter(r *http.Request, name string) string {
	query := r.URL.Query()
	value := query.Get(name)
	if query.Has(name) {
		// Encoding the query again would turn a bare name into one with an empty value.
		pairs := strings.Split(r.URL.RawQuery, "&")
		pairs = slices.DeleteFunc(pairs, func(pair string) bool { return pair == name || strings.HasPrefix(pair, name+"=") })
		r.URL.RawQuery = strings.Join(pairs, "&")
	}
	return value
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}

// writeError fails in the API's form.
func writeError(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string]string{"code": code, "error": message})
}
