package wire

import (
	"context"
	"io"
	"testing"
)

func TestWindowGrowsToItsLimitWhileReceiverKeepsUp(t *testing.T) {
	const sink Method[None, None] = "sink"
	consumed := make(chan struct{})
	conn := newConnPair(t, func(handlers Handlers) {
		sink.Handle(handlers, func(_ context.Context, _ None, stream *Stream) (None, error) {
			for buffer := make([]byte, MaxData); ; consumed <- struct{}{} {
				if _, err := io.ReadFull(stream, buffer); err != nil {
					return None{}, err
				}
			}
		})
	})
	call, err := sink.Start(conn, None{})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 * maxWindow / MaxData {
		if _, err := call.Write(make([]byte, MaxData)); err != nil {
			t.Fatal(err)
		}
		<-consumed
	}
	if _, err := echo.Call(t.Context(), conn, "after the last credit"); err != nil {
		t.Fatal(err)
	}
	call.mu.Lock()
	defer call.mu.Unlock()
	if call.credit != maxWindow {
		t.Errorf("the sender's credit is %d, expected %d", call.credit, maxWindow)
	}
}
