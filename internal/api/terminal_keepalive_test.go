package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/berth/berth/internal/testbed"
)

func TestKeepalivesAreEmptyAndEndWithTheSocket(t *testing.T) {
	t.Parallel()
	ended := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(ended)
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			sendKeepalives(t.Context(), socket, time.Millisecond)
		}
	}))
	defer server.Close()
	socket, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // Dial does
	testbed.Must(t, err)
	for range 2 {
		kind, message, err := socket.Read(t.Context())
		testbed.Must(t, err)
		testbed.Equal(t, kind, websocket.MessageBinary)
		testbed.Equal(t, len(message), 0)
	}
	testbed.Must(t, socket.CloseNow())
	<-ended
}
