package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

// call is one request. Writing to it sends the response's body.
type call struct {
	*Server
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// status is that of a JSON response.
	status int
	// hasResponseStarted means that it is too late for another status.
	hasResponseStarted bool
	// cleanups runs when the handler has returned.
	cleanups []func()
}

func (c *call) Write(p []byte) (int, error) {
	c.hasResponseStarted = true
	return c.w.Write(p)
}

// writeBody sends a whole response that is not the JSON of a handler's result.
func (c *call) writeBody(mediaType string, body []byte) (writtenResponse, error) {
	c.w.Header().Set("Content-Type", mediaType)
	_, err := c.Write(body)
	return writtenResponse{}, err
}

// newDrainContext returns the context of a request that only waits, and so ends when the server drains.
func (c *call) newDrainContext() context.Context {
	ctx, cancel := context.WithCancel(c.ctx)
	stop := context.AfterFunc(c.closing, cancel)
	c.cleanups = append(c.cleanups, cancel, func() { stop() })
	return ctx
}

func (s *Server) serveRoute(route route, w http.ResponseWriter, r *http.Request) {
	c := &call{Server: s, ctx: r.Context(), w: w, r: r, status: route.status}
	defer func() {
		for _, done := range c.cleanups {
			done()
		}
	}()
	out, err := route.runChecked(c)
	if err != nil {
		failure := classifyError(err)
		if failure.status >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
			s.Log.Warn("a request failed", "route", route.id, "error", err)
		}
		if c.hasResponseStarted {
			panic(http.ErrAbortHandler) // so that a part is not taken for the whole
		}
		writeError(w, failure)
		return
	}
	if _, written := out.(writtenResponse); written || c.hasResponseStarted {
		return
	}
	if c.status == http.StatusNoContent {
		w.WriteHeader(c.status)
		return
	}
	writeJSON(w, c.status, out)
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = encodeJSON(w, v) // it fails only if the client has disconnected
}

func encodeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// ensureNonNil makes JSON show no items as [], not null.
func ensureNonNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
