// Package envd serves the API of E2B's in-sandbox daemon on the host. It translates each request
// into calls on a Berth sandbox, and keeps no state, so processes and watches outlast the server.
package envd

import (
	"net/http"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

// Version is the envd version to report, which selects the features that the SDKs use.
const Version = "0.6.4"

// NewHandler returns the routes of envd. Each request must be authenticated, and carry its sandbox; see endpoint.NewContext.
func NewHandler(m *manager.Manager) http.Handler {
	server := connect.NewServer(translateErrors)
	server.Register(listProcessMethods()...)
	server.Register(listFilesystemMethods()...)
	mux := http.NewServeMux()
	mountProcedures(mux, server)
	mux.Handle("GET /files", restHandler(downloadFile))
	mux.Handle("POST /files", restHandler(uploadFiles))
	mux.Handle("GET /metrics", newMetricsHandler(m))
	mux.Handle("GET /envs", restHandler(getEnvironment))
	mux.Handle("GET /health", restHandler(checkHealth))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusNotFound, restError{http.StatusNotFound, "Berth does not serve " + r.Method + " " + r.URL.Path})
	})
	return mux
}

// checkHealth calls the guest. The SDKs ask as soon as a stream breaks, when a sandbox that is being removed still has its record.
func checkHealth(w http.ResponseWriter, r *http.Request) error {
	if _, err := newCaller(r.Context(), "").Client.Files(berth.FileOptions{}).Describe(r.Context(), "/"); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// restHandler is a route that is no RPC. It returns an error only before it has written a response.
type restHandler func(http.ResponseWriter, *http.Request) error

// restError is the body of such a route's failure.
type restError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (handle restHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := handle(w, r)
	if err == nil {
		return
	}
	failure := newCaller(r.Context(), r.URL.Query().Get("username")).classifyError(r.Context(), err)
	status := getHTTPStatus(failure.Code())
	switch failure.Code() {
	case connect.CodeResourceExhausted:
		status = http.StatusInsufficientStorage
	case connect.CodeUnavailable:
		status = http.StatusBadGateway
	}
	writeJSON(w, status, restError{status, failure.Message()})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", unaryMediaType)
	w.WriteHeader(status)
	_ = encodeMessage(w, body) // it fails only if the client has disconnected
}
