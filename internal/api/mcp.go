package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/mcp"
)

// sandboxKey holds, in a request's context, the options that it has been checked to give.
type sandboxKey struct{}

// newMCPHandler serves MCP over streamable HTTP, for the task and shell in the query.
func (s *Server) newMCPHandler(version string) http.Handler {
	sessions := mcp.Handler(s.closing, func(r *http.Request) mcp.Options {
		return mcp.Options{Sandbox: r.Context().Value(sandboxKey{}).(berth.Options), Shell: r.URL.Query().Get("shell"), Version: version}
	})
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := checkQuery(r); err != nil {
			writeError(w, err)
			return
		}
		query := r.URL.Query()
		o, err := s.manager.BuildOptions(manager.Address{Task: cmp.Or(query.Get("task"), "default")})
		for name := range query {
			if name != "task" && name != "shell" {
				err = newInvalidError("there is no parameter %.60q; /mcp takes task and shell", name)
			}
		}
		if err != nil {
			writeError(w, err)
			return
		}
		o.Warn = func(warning string) { s.Log.Warn(warning) }
		sessions.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), sandboxKey{}, o)))
	}))
}
