package e2b

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/template"
)

// apiError is the body of every response that is not a success. The SDKs choose their error class by Code.
type apiError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	// Kind is set where E2B's specification names one.
	Kind string `json:"error_code,omitempty"`
}

func (e *apiError) Error() string { return e.Message }

func newError(status int, format string, args ...any) error {
	return &apiError{Code: status, Message: fmt.Sprintf(format, args...)}
}

func newInvalidError(format string, args ...any) error {
	return newError(http.StatusBadRequest, format, args...)
}

// newUnsupportedError rejects a request that names a feature which Berth lacks.
func newUnsupportedError(feature, hint string) error {
	return newInvalidError("Berth does not support %s; %s", feature, hint)
}

var errorStatuses = []struct {
	err    error
	status int
}{
	{berth.ErrNoSandbox, http.StatusNotFound},
	{berth.ErrNotFound, http.StatusNotFound},
	{berth.ErrInvalid, http.StatusBadRequest},
	{berth.ErrConfig, http.StatusBadRequest},
	{berth.ErrUnsupported, http.StatusBadRequest},
	{berth.ErrMasked, http.StatusBadRequest},
	{berth.ErrFileDenied, http.StatusForbidden},
	{berth.ErrExists, http.StatusConflict},
	{berth.ErrPaused, http.StatusConflict},
	{berth.ErrDrift, http.StatusConflict},
	{berth.ErrSandboxLimit, http.StatusTooManyRequests},
	{template.ErrPreparing, http.StatusServiceUnavailable},
	{berth.ErrTooLarge, http.StatusRequestEntityTooLarge},
	{berth.ErrUnavailable, http.StatusServiceUnavailable},
	{berth.ErrClosed, http.StatusServiceUnavailable},
	{context.Canceled, http.StatusServiceUnavailable},
}

func classifyError(err error) *apiError {
	if classified, isClassified := errors.AsType[*apiError](err); isClassified {
		return classified
	}
	for _, kind := range errorStatuses {
		if errors.Is(err, kind.err) {
			return &apiError{Code: kind.status, Message: err.Error()}
		}
	}
	return &apiError{Code: http.StatusInternalServerError, Message: err.Error()}
}

// writeError responds with err. The SDKs repeat a request after 429, 502, 503 and 504 unless Should-Retry is false.
func writeError(w http.ResponseWriter, err error) {
	classified := classifyError(err)
	switch {
	case errors.Is(err, template.ErrPreparing):
		w.Header().Set("Retry-After", "10")
	case classified.Code == http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	case classified.Code != http.StatusServiceUnavailable:
		w.Header().Set("Should-Retry", "false")
	}
	writeJSON(w, classified.Code, classified)
}
