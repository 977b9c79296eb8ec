package wire

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
)

func TestARequestNeedsTheGuestsFeatures(t *testing.T) {
	withTimeZone := BootRequest{Inherited: Inherited{TimeZone: &TimeZone{Name: "Asia/Tokyo"}}}
	for name, test := range map[string]struct {
		guestFeatures []Feature
		request       BootRequest
		isRejected    bool
	}{
		"current guest":             {Features, withTimeZone, false},
		"old guest, feature unused": {nil, BootRequest{}, false},
		"old guest, feature used":   {nil, withTimeZone, true},
	} {
		t.Run(name, func(t *testing.T) {
			received := make(chan struct{}, 1)
			handlers := Handlers{}
			Hello.Handle(handlers, func(context.Context, HelloRequest, *Stream) (HelloResult, error) {
				return HelloResult{Features: test.guestFeatures}, nil
			})
			Boot.Handle(handlers, func(context.Context, BootRequest, *Stream) (None, error) {
				received <- struct{}{}
				return None{}, nil
			})
			hostEnd, guestEnd := net.Pipe()
			NewServer(guestEnd, func() Handlers { return handlers })
			conn := NewClient(hostEnd)
			defer func() { _ = conn.Close() }()
			if _, err := conn.Handshake(t.Context(), HelloRequest{}); err != nil {
				t.Fatal(err)
			}
			_, err := Boot.Call(t.Context(), conn, test.request)
			isRejected := errors.Is(err, Unsupported) && strings.Contains(err.Error(), "`berth stop`")
			if isRejected != test.isRejected || (len(received) == 0) != test.isRejected {
				t.Errorf("got %v, and the guest received %d requests", err, len(received))
			}
		})
	}
}
