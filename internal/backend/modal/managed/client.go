package managed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"uuid"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
)

const (
	tokenVariable  = "TOOL_GATEWAY_USER_TOKEN" //nolint:gosec // a variable's name
	requestTimeout = time.Minute
	// execTimeout bounds an exec call. Only a write to a process that does not read its input takes that long.
	execTimeout = 10 * time.Minute
	// maxResponseBytes is above the base64 form of a full window of chunks.
	maxResponseBytes = 64 << 20
)

var (
	pollPolicy  = backoff.Policy{Initial: 5 * time.Millisecond, Max: 250 * time.Millisecond, Timeout: execTimeout + 10*time.Second}
	retryPolicy = backoff.Policy{Initial: 100 * time.Millisecond, Max: time.Second, Timeout: 3 * time.Second}
)

// client calls the tool gateway.
type client struct{ config *config.Config }

// statusError is a request that the gateway rejected.
type statusError struct {
	status  int
	message string
	// isJSON tells the gateway's own error from that of a proxy or another server.
	isJSON bool
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the Modal gateway answered %d: %.300s", e.status, e.message)
}

// isSandboxNotFound reports whether the gateway itself says that a sandbox does not exist.
func isSandboxNotFound(err error) bool {
	rejection, isRejection := errors.AsType[*statusError](err)
	return isRejection && rejection.isJSON && (rejection.status == http.StatusNotFound || rejection.status == http.StatusGone)
}

func (c client) getVariable(name, defaultValue string) string {
	value, _ := c.config.Lookup(name)
	return cmp.Or(value, defaultValue)
}

func (c client) getBaseURL() string {
	domain := c.getVariable("TOOL_GATEWAY_DOMAIN", "nousresearch.com")
	defaultURL := c.getVariable("TOOL_GATEWAY_SCHEME", "https") + "://modal-gateway." + domain
	return strings.TrimRight(c.getVariable("MODAL_GATEWAY_URL", defaultURL), "/") + "/v1/sandboxes"
}

type request struct {
	method, path, idempotencyKey string
	body, result                 any
}

// send makes one request. An outage or a rejected token is backend.ErrUnavailable.
func (c client) send(ctx context.Context, call request) error {
	token := c.getVariable(tokenVariable, "")
	if token == "" {
		return fmt.Errorf("%w: modal_mode: managed needs %s, in the environment or in %s",
			backend.ErrUnavailable, tokenVariable, c.config.DotenvPath())
	}
	var payload []byte
	if call.body != nil {
		payload, _ = json.Marshal(call.body) // strings and numbers always encode
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	httpRequest, err := http.NewRequestWithContext(ctx, call.method, c.getBaseURL()+call.path, bytes.NewReader(payload))
	if err != nil {
		return fmt.Errorf("MODAL_GATEWAY_URL: %w", err)
	}
	httpRequest.Header.Set("Authorization", "Bearer "+token)
	httpRequest.Header.Set("Content-Type", "application/json")
	if call.idempotencyKey != "" {
		httpRequest.Header.Set("X-Idempotency-Key", call.idempotencyKey)
	}
	response, err := http.DefaultClient.Do(httpRequest)
	if err != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	case response.StatusCode >= http.StatusBadRequest:
		return parseRejection(response.StatusCode, content)
	case call.result != nil && json.Unmarshal(content, call.result) != nil:
		return fmt.Errorf("%s did not answer with the gateway's JSON; check MODAL_GATEWAY_URL", c.getBaseURL())
	}
	return nil
}

func parseRejection(status int, content []byte) error {
	var body struct{ Error, Message, Code any }
	rejection := &statusError{status: status, message: http.StatusText(status), isJSON: json.Unmarshal(content, &body) == nil}
	for _, field := range []any{body.Code, body.Message, body.Error} {
		if text, isText := field.(string); isText && text != "" {
			rejection.message = text
		}
	}
	switch {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w: %w; check %s", backend.ErrUnavailable, rejection, tokenVariable)
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, rejection)
	}
	return rejection
}

// sendWithRetries is for a request that is safe to repeat.
func (c client) sendWithRetries(ctx context.Context, call request) (err error) {
	for range retryPolicy.Attempts(ctx) {
		if err = c.send(ctx, call); !errors.Is(err, backend.ErrUnavailable) {
			break
		}
	}
	return err
}

type execResult struct {
	Status     string `json:"status"`
	Output     string `json:"output"`
	ReturnCode *int   `json:"returncode"`
}

func (r execResult) isFinal() bool {
	return r.Status == "completed" || r.Status == "failed" || r.Status == "cancelled" || r.Status == "timeout"
}

// runScript runs script in a sandbox, and returns its merged output. It is an error unless the script succeeds.
// The script has a shell of its own, since the gateway's keeps state.
func (c client) runScript(ctx context.Context, sandboxID, script, input string) (string, error) {
	execID := uuid.New().String()
	path := "/" + url.PathEscape(sandboxID) + "/execs"
	command := "sh -c " + shellword.Quote(script)
	body := map[string]any{"execId": execID, "command": command, "cwd": "/", "timeoutMs": execTimeout.Milliseconds()}
	if input != "" {
		body["stdinData"] = input
	}
	var result execResult
	if err := c.send(ctx, request{method: http.MethodPost, path: path, body: body, result: &result}); err != nil {
		return "", err
	}
	for range pollPolicy.Attempts(ctx) {
		if result.isFinal() {
			break
		}
		if err := c.sendWithRetries(ctx, request{method: http.MethodGet, path: path + "/" + execID, result: &result}); err != nil {
			return "", err
		}
	}
	switch {
	case !result.isFinal():
		return "", cmp.Or(context.Cause(ctx), fmt.Errorf("the exec %s on the Modal gateway did not end within %s", execID, execTimeout))
	case result.ReturnCode == nil || *result.ReturnCode != 0:
		return "", fmt.Errorf("a script failed on the Modal gateway, with status %s: %.300s", result.Status, strings.TrimSpace(result.Output))
	}
	return result.Output, nil
}
