package e2b

import (
	"net/http"
	"time"
)

// The default lifetimes of a sandbox, by the version of the route.
const (
	defaultTimeoutV1 = 15 * time.Second
	defaultTimeoutV2 = 5 * time.Minute
)

// routeFunc serves a control request. It writes no response if it returns an error.
type routeFunc func(http.ResponseWriter, *http.Request) error

func (serve routeFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		writeError(w, err)
	}
}

// sandboxRouteFunc is a routeFunc for the sandbox that the path names.
type sandboxRouteFunc func(http.ResponseWriter, *http.Request, *sandbox) error

func (h *Handler) registerRoutes() {
	for pattern, serve := range map[string]routeFunc{
		"GET /health": func(w http.ResponseWriter, _ *http.Request) error { return writeNoContent(w, nil) },

		"POST /sandboxes":    h.createSandbox,
		"POST /v2/sandboxes": h.createSandbox,
		"GET /sandboxes":     h.serveSandboxList,
		"GET /v2/sandboxes":  h.serveSandboxList,

		"GET /sandboxes/{id}":                  h.withSandbox(h.describeSandbox),
		"DELETE /sandboxes/{id}":               h.withSandbox(h.killSandbox),
		"GET /sandboxes/{id}/metrics":          h.withSandbox(h.listMetrics),
		"POST /sandboxes/{id}/fork":            h.withSandbox(h.forkSandbox),
		"POST /sandboxes/{id}/snapshots":       h.withSandbox(h.createSnapshot),
		"POST /sandboxes/{id}/connect":         h.withLockedSandbox(h.connectSandbox),
		"POST /v2/sandboxes/{id}/connect":      h.withLockedSandbox(h.connectSandbox),
		"POST /sandboxes/{id}/resume":          h.withLockedSandbox(h.resumeSandbox),
		"POST /sandboxes/{id}/pause":           h.withLockedSandbox(pauseSandbox),
		"POST /sandboxes/{id}/timeout":         h.withLockedSandbox(setTimeout),
		"POST /sandboxes/{id}/refreshes":       h.withLockedSandbox(refreshSandbox),
		"PUT /sandboxes/{id}/network":          h.withLockedSandbox(h.updateNetwork),
		"PUT /sandboxes/{id}/paused-retention": h.withSandbox(setPausedRetention),

		"GET /snapshots":                                h.listSnapshots,
		"GET /templates":                                h.listTemplates,
		"GET /v2/templates":                             h.listTemplates,
		"GET /v2/templates/{name}":                      h.describeTemplate,
		"DELETE /templates/{name}":                      h.deleteTemplate,
		"GET /templates/{name}/{resource}":              h.serveTemplateResource,
		"GET /templates/aliases/{name}":                 h.findAlias,
		"POST /templates/tags":                          h.assignTags,
		"DELETE /templates/tags":                        h.removeTags,
		"POST /v3/templates":                            h.registerBuild,
		"GET /templates/{name}/files/{hash}":            h.getUploadURL,
		"POST /v2/templates/{name}/builds/{buildID}":    h.startBuild,
		"GET /templates/{name}/builds/{buildID}/status": h.getBuildStatus,
		"GET /templates/{name}/builds/{buildID}/logs":   h.getBuildLogs,

		"/": rejectUnknownRoute,
	} {
		h.control.Handle(pattern, serve)
	}
}

// rejectUnknownRoute does not respond with 404, which the SDKs take for a missing sandbox, volume or secret.
func rejectUnknownRoute(_ http.ResponseWriter, r *http.Request) error {
	return newError(http.StatusNotImplemented, "Berth does not support E2B's route %s %.200s", r.Method, r.URL.Path)
}

func (h *Handler) withSandbox(serve sandboxRouteFunc) routeFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		target, err := h.acquireSandbox(r.PathValue("id"))
		if err != nil {
			return err
		}
		defer target.release()
		return serve(w, r, target)
	}
}

// withLockedSandbox is withSandbox for a route whose changes depend on the state that it reads.
func (h *Handler) withLockedSandbox(serve sandboxRouteFunc) routeFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		defer h.locks.Lock(getAddress(r.PathValue("id")))()
		return h.withSandbox(serve)(w, r)
	}
}

// writeNoContent responds with 204, unless there is an error to return.
func writeNoContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
