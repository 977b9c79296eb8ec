package api

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// eventKeepaliveInterval is how often a stream sends a comment, so that proxies leave it open.
const eventKeepaliveInterval = 15 * time.Second

// stream sends server-sent events, whose data is JSON.
type stream struct {
	mu        sync.Mutex
	call      *call
	heartbeat *time.Timer
	isEnded   bool
	// isFramed means that the events are sent as outputFramesType.
	isFramed bool
}

// newStream sends nothing yet, so a failure that comes soon still has its own status.
func (c *call) newStream() *stream { return startStream(&stream{call: c}) }

// startStream starts the keepalive timer of s.
func startStream(s *stream) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat = time.AfterFunc(eventKeepaliveInterval, s.open)
	return s
}

// open sends the headers, and a comment or an empty frame.
func (s *stream) open() {
	if s.isFramed {
		_ = s.writeFrame(eventFrame, nil)
	} else {
		_ = s.write([]byte(":\n\n"))
	}
}

// write sends parts with nothing in between.
func (s *stream) write(parts ...[]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isEnded {
		return nil
	}
	if h := s.call.w.Header(); !s.call.hasResponseStarted {
		h.Set("Content-Type", "text/event-stream")
		if s.isFramed {
			h.Set("Content-Type", outputFramesType)
		}
		h.Set("X-Accel-Buffering", "no")
	}
	s.heartbeat.Reset(eventKeepaliveInterval)
	for _, part := range parts {
		if _, err := s.call.Write(part); err != nil {
			return err
		}
	}
	return http.NewResponseController(s.call.w).Flush()
}

// send gives the event an id, from which a client resumes, unless that is negative.
func (s *stream) send(name string, id int64, data any) error {
	var event bytes.Buffer
	if s.isFramed {
		if err := encodeJSON(&event, framedEvent{Event: name, Data: data}); err != nil {
			return err
		}
		return s.writeFrame(eventFrame, event.Bytes())
	}
	if id >= 0 {
		fmt.Fprintf(&event, "id: %d\n", id)
	}
	event.WriteString("event: " + name + "\ndata: ")
	if err := encodeJSON(&event, data); err != nil {
		return err
	}
	event.WriteByte('\n')
	return s.write(event.Bytes())
}

// end must be called. It returns err only if that can still be the whole response.
func (s *stream) end(err error) error {
	s.mu.Lock()
	hasResponseStarted := s.call.hasResponseStarted
	s.isEnded = !hasResponseStarted
	s.mu.Unlock()
	if hasResponseStarted && err != nil {
		_ = s.send("error", -1, classifyError(err)) // it fails only if the client has disconnected
		err = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isEnded = true
	s.heartbeat.Stop()
	return err
}

// getLastEventID is the id of the last event that a reconnecting client saw, or else from.
func (c *call) getLastEventID(from int64) int64 {
	if id, err := strconv.ParseInt(c.r.Header.Get("Last-Event-ID"), 10, 64); err == nil && id >= 0 {
		return id
	}
	return from
}

// encoding is how bytes are put in JSON's strings.
type encoding string

const (
	utf8Encoding   encoding = "utf-8"
	base64Encoding encoding = "base64"
)

func (e encoding) check() error {
	if e != "" && e != utf8Encoding && e != base64Encoding {
		return newInvalidError("encoding must be utf-8 or base64, not %.40q", e)
	}
	return nil
}

func (e encoding) encode(data string) string {
	if e == base64Encoding {
		return base64.StdEncoding.EncodeToString([]byte(data))
	}
	return data
}

func (e encoding) decode(text string) ([]byte, error) {
	if e != base64Encoding {
		return []byte(text), e.check()
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, newInvalidError("stdin is not base64: %v", err)
	}
	return data, nil
}
