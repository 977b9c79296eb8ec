package dashboard

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/berth/berth/internal/api"
)

// Engines, guests and other processes announce no changes, so a subscription polls its route.
const (
	defaultPollInterval = time.Second
	// fastPollInterval is for logs, and for the ID of a board's last event.
	fastPollInterval = 250 * time.Millisecond
	// scanPollInterval is for the routes that visit every file of a project or a sandbox.
	scanPollInterval = 10 * time.Second
	// maxBoardResponseAge bounds how long a response is reused while the board has no new event.
	maxBoardResponseAge = 2 * time.Second
	// idleFactor is the least ratio of a subscription's pauses to the duration of its requests, up to maxPollInterval.
	idleFactor      = 8
	maxPollInterval = 5 * time.Second
)

// subscription watches the response of one GET route.
type subscription struct {
	dashboard *Dashboard
	url       string
	ctx       context.Context
	cancel    context.CancelFunc
	refreshes chan struct{}
}

func (d *Dashboard) newSubscription(ctx context.Context, url string) *subscription {
	ctx, cancel := context.WithCancel(ctx)
	return &subscription{dashboard: d, url: url, ctx: ctx, cancel: cancel, refreshes: make(chan struct{}, 1)}
}

func (s *subscription) requestRefresh() {
	select {
	case s.refreshes <- struct{}{}:
	default:
	}
}

// watchResponses yields the first response, and each that differs from the previous one, until the subscription is cancelled.
func (s *subscription) watchResponses(yield func(*bufferedResponse) bool) {
	routePath := ""
	isLogTail := false
	if parsed, err := url.Parse(s.url); err == nil {
		routePath = strings.TrimPrefix(parsed.Path, api.Prefix)
		isLogTail = strings.HasPrefix(parsed.Query().Get("offset"), "-") // the overview has one for each sandbox
	}
	interval := defaultPollInterval
	maxInterval := maxPollInterval
	boardName := ""
	if path.Base(routePath) == "log" && !isLogTail || strings.HasSuffix(routePath, "/log/lines") {
		interval = fastPollInterval
	} else if strings.HasSuffix(routePath, "/project/changes") || path.Base(routePath) == "disk" {
		interval = scanPollInterval
		maxInterval = time.Minute
	} else if rest, isBoardRoute := strings.CutPrefix(routePath, "/boards/"); isBoardRoute {
		interval = fastPollInterval
		boardName, _, _ = strings.Cut(rest, "/")
	}
	previous := &bufferedResponse{}
	for s.ctx.Err() == nil {
		lastEventID := s.readLastEventID(boardName)
		startTime := time.Now()
		response := s.requestResponse()
		pause := max(interval, min(idleFactor*time.Since(startTime), maxInterval))
		isChanged := response.status != previous.status || !bytes.Equal(response.body.Bytes(), previous.body.Bytes())
		if s.ctx.Err() != nil || isChanged && !yield(response) {
			return
		}
		previous = response
		for s.waitForTimeout(pause) && boardName != "" && time.Since(startTime) < maxBoardResponseAge {
			if s.readLastEventID(boardName) != lastEventID {
				break
			}
		}
	}
}

// waitForTimeout returns false if a refresh or the subscription's cancellation comes first.
func (s *subscription) waitForTimeout(timeout time.Duration) bool {
	select {
	case <-time.After(timeout):
		return true
	case <-s.refreshes:
	case <-s.ctx.Done():
	}
	return false
}

// readLastEventID returns 0 if boardName is empty or the board cannot be read, which its route reports.
func (s *subscription) readLastEventID(boardName string) int64 {
	if boardName == "" {
		return 0
	}
	id, _ := s.dashboard.getAPIServer(s.dashboard.home).ReadLastBoardEvent(s.ctx, boardName)
	return id
}

func (s *subscription) requestResponse() (response *bufferedResponse) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	response = newBufferedResponse(cancel)
	// As in net/http, a handler's panic ends only its request. A route that is not JSON aborts that way.
	defer func() {
		cause := recover()
		if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // it is compared as net/http does
			s.dashboard.log.Error("a subscription's handler panicked", "url", s.url, "cause", cause)
		}
		if cause != nil || response.body.Len() == 0 {
			response = newBufferedResponse(cancel)
			writeError(response, http.StatusBadRequest, "invalid", "the subscription's url did not respond with JSON")
		}
	}()
	if request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, http.NoBody); err == nil {
		request.Header.Set(passiveHeader, "1")
		s.dashboard.serveAPI(response, request)
	}
	return response
}
