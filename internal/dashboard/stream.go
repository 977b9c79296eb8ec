package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berth/berth/internal/api"
)

const (
	streamPath     = api.Prefix + "/events"
	streamProtocol = "berth.events"
	// heartbeatInterval lets a page detect a connection that has died without closing.
	heartbeatInterval = 5 * time.Second
	maxSubscriptions  = 256
	maxStreamRequest  = 256 << 10
)

// streamRequest is a message from the page.
type streamRequest struct {
	// Type is subscribe, unsubscribe, or refresh, which repeats the request of every subscription at once.
	Type string `json:"type"`
	ID   int    `json:"id"`
	// URL is the path and query of a GET route that responds with JSON.
	URL string `json:"url"`
}

// streamEvent is the response of a subscription's route, which differs from the previous one. A heartbeat has no ID.
type streamEvent struct {
	ID     int             `json:"id,omitempty"`
	Status int             `json:"status,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
}

// serveStream serves a page's event stream. It is a WebSocket, because a browser allows only six HTTP connections
// to a host across all its tabs. A HEAD request only tells the page that its token is valid.
func (d *Dashboard) serveStream(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// checkOrigin has compared the origin with the public URL, which Accept does not know.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{streamProtocol}, InsecureSkipVerify: true})
	if err != nil {
		return // Accept has written the response
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(maxStreamRequest)
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	workers.Go(func() { sendHeartbeats(ctx, socket) })

	subscriptions := map[int]*subscription{}
	for {
		var request streamRequest
		if wsjson.Read(ctx, socket, &request) != nil {
			return
		}
		if previous := subscriptions[request.ID]; previous != nil {
			previous.cancel()
			delete(subscriptions, request.ID)
		}
		switch request.Type {
		case "refresh":
			for _, active := range subscriptions {
				active.requestRefresh()
			}
		case "subscribe":
			if len(subscriptions) == maxSubscriptions {
				_ = socket.Close(websocket.StatusPolicyViolation, "too many subscriptions")
				return
			}
			added := d.newSubscription(ctx, request.URL)
			subscriptions[request.ID] = added
			workers.Go(func() {
				for response := range added.watchResponses {
					// Cancelling a write closes the socket, so it must not use the subscription's context.
					_ = wsjson.Write(ctx, socket, streamEvent{ID: request.ID, Status: response.status, Body: response.body.Bytes()})
				}
			})
		}
	}
}

func sendHeartbeats(ctx context.Context, socket *websocket.Conn) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = wsjson.Write(ctx, socket, streamEvent{}) // the read loop sees the failure
		}
	}
}

// bufferedResponse is an http.ResponseWriter that accepts only a JSON body.
type bufferedResponse struct {
	header http.Header
	status int
	body   bytes.Buffer
	// cancelRequest ends a handler that writes anything else, which could otherwise stream for ever.
	cancelRequest context.CancelFunc
}

func newBufferedResponse(cancelRequest context.CancelFunc) *bufferedResponse {
	return &bufferedResponse{header: http.Header{}, status: http.StatusOK, cancelRequest: cancelRequest}
}

func (b *bufferedResponse) Header() http.Header    { return b.header }
func (b *bufferedResponse) WriteHeader(status int) { b.status = status }

func (b *bufferedResponse) Write(data []byte) (int, error) {
	if !strings.HasPrefix(b.header.Get("Content-Type"), "application/json") {
		b.cancelRequest()
		return 0, http.ErrBodyNotAllowed
	}
	return b.body.Write(data)
}
