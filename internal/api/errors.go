package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

// errorResponse is the body of every response that is not a success.
type errorResponse struct {
	status  int
	Message string `json:"error" doc:"The cause, and what to do next."`
	Code    string `json:"code" doc:"The kind of failure, such as no_sandbox, not_found, invalid or conflict."`
}

func (f *errorResponse) Error() string { return f.Message }

func newFailure(status int, code, format string, args ...any) error {
	return &errorResponse{status, fmt.Sprintf(format, args...), code}
}

func newInvalidError(format string, args ...any) error {
	return newFailure(http.StatusBadRequest, "invalid", format, args...)
}

// writeError responds with an error of the library or the board, under the status of its kind.
func writeError(w http.ResponseWriter, err error) {
	f := classifyError(err)
	w.Header().Del("Content-Disposition")
	if f.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, f.status, f)
}

func classifyError(err error) *errorResponse {
	if f, ok := errors.AsType[*errorResponse](err); ok {
		return f
	}
	if missing, ok := errors.AsType[*manager.NoSandboxError](err); ok {
		return &errorResponse{http.StatusNotFound, fmt.Sprintf("%v; POST %s/sandboxes makes one", missing, Prefix), "no_sandbox"}
	}
	if errors.Is(err, berth.ErrDrift) {
		return &errorResponse{http.StatusConflict, err.Error(), "drift"}
	}
	for _, kind := range []struct {
		err    error
		status int
		code   string
	}{
		{berth.ErrNoSandbox, http.StatusNotFound, "no_sandbox"},
		{berth.ErrPaused, http.StatusConflict, "paused"},
		{berth.ErrSandboxLimit, http.StatusTooManyRequests, "sandbox_limit"},
		{berth.ErrNotFound, http.StatusNotFound, "not_found"},
		{kanban.ErrNotFound, http.StatusNotFound, "not_found"},
		{berth.ErrInvalid, http.StatusBadRequest, "invalid"},
		{kanban.ErrInvalid, http.StatusBadRequest, "invalid"},
		{berth.ErrFileDenied, http.StatusForbidden, "denied"},
		{manager.ErrNotRunning, http.StatusConflict, "not_running"},
		{berth.ErrExists, http.StatusConflict, "conflict"},
		{kanban.ErrConflict, http.StatusConflict, "conflict"},
		{berth.ErrFileExists, http.StatusConflict, "exists"},
		{berth.ErrMergeConflict, http.StatusConflict, "merge_conflict"},
		{berth.ErrNoMatch, http.StatusConflict, "no_match"},
		{berth.ErrAmbiguous, http.StatusConflict, "ambiguous"},
		{berth.ErrMasked, http.StatusConflict, "masked"},
		{berth.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
		{berth.ErrUnsupported, http.StatusNotImplemented, "unsupported"},
		{berth.ErrConnectionLost, http.StatusBadGateway, "connection_lost"},
		{berth.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
		{berth.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
		{context.Canceled, http.StatusServiceUnavailable, "unavailable"},
	} {
		if errors.Is(err, kind.err) {
			return &errorResponse{kind.status, err.Error(), kind.code}
		}
	}
	if errors.Is(err, berth.ErrConfig) {
		return &errorResponse{http.StatusUnprocessableEntity, err.Error(), "setting"}
	}
	return &errorResponse{http.StatusInternalServerError, err.Error(), "failed"}
}
