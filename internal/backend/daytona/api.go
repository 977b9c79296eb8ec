package daytona

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backoff"
)

const (
	defaultURL = "https://app.daytona.io/api"
	// The variables that hold the base URL of each version.
	v0URLVariable = "DAYTONA_API_URL"
	v2URLVariable = "DAYTONA_V2_API_URL"
	maxAttempts   = 5
	// requestTimeout bounds one request, and the wait that a rate limit asks for.
	requestTimeout = time.Minute
)

// client calls one version of the API.
type client struct {
	backend.Host
	// urlVariable is the variable that sets baseURL.
	baseURL, urlVariable string
}

func (c client) reportPreparing(m cloud.Machine) {
	_, _ = fmt.Fprintf(c.Progress, "berth: daytona is preparing %s\n", m.Image)
}

// apiError is a request that Daytona turned down.
type apiError struct {
	status  int
	message string
	// isAPIResponse means that the body is one of the API's errors, and not that of something in front of it.
	isAPIResponse bool
	// wait is how long a rate limit asks the client to wait.
	wait time.Duration
}

func (e *apiError) Error() string {
	return fmt.Sprintf("daytona answered %d: %.300s", e.status, e.message)
}

// isAPIStatus reports whether the API itself gave this status.
func isAPIStatus(err error, status int) bool {
	var refusal *apiError
	return errors.As(err, &refusal) && refusal.status == status && refusal.isAPIResponse
}

// call sends a request, and retries it after a rate limit or a transient error.
// Every request here is safe to repeat, since a sandbox has a unique name or an idempotency key.
func (c client) call(ctx context.Context, method, path string, body, result any) error {
	key, _ := c.Config.Lookup("DAYTONA_API_KEY")
	if key == "" {
		return fmt.Errorf("%w: the daytona backend needs DAYTONA_API_KEY, in the environment or in %s", backend.ErrUnavailable, c.Config.DotenvPath())
	}
	retry := backoff.Policy{Initial: 100 * time.Millisecond, Max: requestTimeout}
	var delay time.Duration
	for attempt := 1; ; attempt++ {
		err := c.send(ctx, key, method, path, body, result)
		refusal := &apiError{status: http.StatusServiceUnavailable}
		switch errors.As(err, &refusal); {
		case err == nil || ctx.Err() != nil:
			return cmp.Or(context.Cause(ctx), err)
		case refusal.status == http.StatusUnauthorized:
			return fmt.Errorf("%w: %w; check DAYTONA_API_KEY", backend.ErrUnavailable, err)
		case !refusal.isAPIResponse && (refusal.status == http.StatusNotFound || refusal.status < http.StatusMultipleChoices):
			return fmt.Errorf("%w; check %s", err, c.urlVariable)
		case refusal.status != http.StatusTooManyRequests && refusal.status < http.StatusInternalServerError:
			return err
		case attempt == maxAttempts || refusal.wait > requestTimeout || errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
		}
		delay = retry.NextDelay(delay)
		if backoff.Sleep(ctx, max(refusal.wait, delay+rand.N(delay))) != nil { //nolint:gosec // jitter
			return context.Cause(ctx)
		}
	}
}

func (c client) send(ctx context.Context, key, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body) // strings and numbers always encode
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.baseURL, "/")+path, bytes.NewReader(payload))
	if err != nil {
		return fmt.Errorf("%s: %w", c.urlVariable, err)
	}
	req.Header.Set("Authorization", "Bearer "+key)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(res.Body, 1<<20))
	switch {
	case err != nil:
		return err
	case res.StatusCode >= http.StatusMultipleChoices:
		return parseAPIError(res, data)
	case result != nil && json.Unmarshal(data, result) != nil:
		return &apiError{status: res.StatusCode, message: "that is not its API's JSON"}
	}
	return nil
}

func parseAPIError(res *http.Response, data []byte) *apiError {
	e := &apiError{status: res.StatusCode, message: http.StatusText(res.StatusCode)}
	var body struct {
		StatusCode int
		// Message is a string, or a list of them.
		Message any
		// Version 2 has these in place of StatusCode.
		Code, Source string
		RetryAfter   int32 `json:"retry_after_seconds"`
	}
	if json.Unmarshal(data, &body) == nil && body.Message != nil {
		e.message = fmt.Sprint(body.Message)
		hasEnvelope := body.StatusCode == e.status || body.Code != "" && body.Source != ""
		e.isAPIResponse = hasEnvelope && !strings.HasPrefix(e.message, "Cannot "+res.Request.Method+" /")
		e.wait = time.Duration(body.RetryAfter) * time.Second
	}
	for name := range res.Header { // each limit has its own, such as Retry-After-sandbox-create
		if seconds, err := strconv.ParseUint(res.Header.Get(name), 10, 31); err == nil && strings.HasPrefix(name, "Retry-After") {
			e.wait = max(e.wait, time.Duration(seconds)*time.Second)
		}
	}
	return e
}
