package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/preview"
)

// shutdownTimeout is how long requests may take to finish when a server stops.
const shutdownTimeout = 2 * time.Second

// Manager returns the manager behind the routes, for a front end that shares its clients.
func (s *Server) Manager() *manager.Manager { return s.manager }

// Serve serves the connections of listener with handler until ctx ends, and then drains the server. It closes listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	defer context.AfterFunc(ctx, s.drain)()
	return s.serveUntilDone(ctx, listener, handler)
}

// RegisterForPreviews lets `berth preview` find the server at address, until unregister is called.
func (s *Server) RegisterForPreviews(address net.Addr) (unregister func()) {
	unregister, err := preview.RegisterServer(s.Home, address)
	if err != nil {
		s.Log.Warn("`berth preview` will not find this server", "error", err)
		return func() {}
	}
	return unregister
}

func (s *Server) serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(shutdownCtx) // Close ends the requests that remain
	err := server.Close()
	<-failed //nolint:errcheck // Serve has closed the listener
	return err
}

type health struct {
	Status string `json:"status" enum:"ok"`
}

// NewKeyedHandler returns the routes and /mcp behind a key. Only the health check needs none.
func (s *Server) NewKeyedHandler(version string, getKey func() string) http.Handler {
	tools := s.newMCPHandler(version)
	guarded := RequireBearerKey(getKey, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			tools.ServeHTTP(w, r)
		} else {
			s.ServeHTTP(w, r)
		}
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.URL.Path == "/health" || r.URL.Path == Prefix+"/health") && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			writeJSON(w, http.StatusOK, health{"ok"})
			return
		}
		guarded.ServeHTTP(w, r)
	})
}
