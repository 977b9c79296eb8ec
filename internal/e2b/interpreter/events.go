package interpreter

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// keepAliveInterval is below the five minutes after which Node's fetch abandons a silent response.
const keepAliveInterval = 50 * time.Second

// eventStream sends a line of JSON for each event. It must be closed.
type eventStream struct {
	mu sync.Mutex
	// response is nil once the stream is closed.
	response  http.ResponseWriter
	keepAlive *time.Timer
}

// openEventStream sends the headers at once, since a client's timeout for the code starts when they arrive.
func openEventStream(response http.ResponseWriter) *eventStream {
	response.Header().Set("Content-Type", "application/x-ndjson")
	_ = http.NewResponseController(response).Flush() // a failure shows at the next write
	stream := &eventStream{response: response}
	stream.mu.Lock()
	defer stream.mu.Unlock()
	stream.keepAlive = time.AfterFunc(keepAliveInterval, func() { _ = stream.send(event{"type": "keepalive"}) })
	return stream
}

func (s *eventStream) send(message event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.response == nil {
		return nil
	}
	s.keepAlive.Reset(keepAliveInterval)
	if err := json.NewEncoder(s.response).Encode(message); err != nil {
		return err
	}
	return http.NewResponseController(s.response).Flush()
}

func (s *eventStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.response = nil
	s.keepAlive.Stop()
}
