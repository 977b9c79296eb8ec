package wire

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func newSocketPair(t *testing.T) (sockets [2]net.Conn) {
	descriptors, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	for index, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "socket")
		sockets[index], err = net.FileConn(file)
		_ = file.Close()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = sockets[index].Close() })
	}
	return sockets
}

func newEchoClient(t *testing.T) (client, server *Conn) {
	handlers := Handlers{}
	echo.Handle(handlers, func(_ context.Context, text string, _ *Stream) (string, error) { return text, nil })
	sockets := newSocketPair(t)
	return NewClient(sockets[0]), NewServer(sockets[1], func() Handlers { return handlers })
}

func TestCallersOnOneSocketGetTheirOwnReplies(t *testing.T) {
	client, _ := newEchoClient(t)
	// The largest reply that fits the read buffer has two quotes and a newline.
	const largestInline = readBufferSize - headerSize - 3
	for _, callerCount := range []int{1, 2, 8} {
		var callers sync.WaitGroup
		for index := range callerCount {
			callers.Go(func() {
				for range 20 {
					for _, size := range []int{1, largestInline, largestInline + 1, 2, 3 * readBufferSize} {
						expected := strings.Repeat("abcdefghijklmnopqrstuvwxyz"[index:index+1], size)
						if reply, err := echo.Call(t.Context(), client, expected); reply != expected || err != nil {
							t.Errorf("got %.10q of %d bytes and error %v, expected %.10q of %d", reply, len(reply), err, expected, size)
						}
					}
				}
			})
		}
		callers.Wait()
	}
}

func TestInterruptedInlineReadLosesNoPartOfAFrame(t *testing.T) {
	sockets := newSocketPair(t)
	client, guest := NewClient(sockets[0]), sockets[1]
	replyLength := len(appendFrame(nil, frame{kindResult, 0, []byte(`"hi"`)}))
	for sentLength := range replyLength {
		call, err := echo.send(client, "hi")
		if err != nil {
			t.Fatal(err)
		}
		reply := appendFrame(nil, frame{kindResult, call.id, []byte(`"hi"`)})
		_, _ = guest.Write(reply[:sentLength])
		call.readInline() // which must return although the guest is silent
		_, _ = guest.Write(reply[sentLength:])
		if text, err := call.Result(); text != "hi" || err != nil {
			t.Fatalf("with a pause after %d bytes, got %q and error %v", sentLength, text, err)
		}
	}
}

func TestIdleSocketNoticesThatTheGuestHasEnded(t *testing.T) {
	client, server := newEchoClient(t)
	if _, err := echo.Call(t.Context(), client, "hi"); err != nil {
		t.Fatal(err)
	}
	_ = server.Close()
	<-client.Done()
}

func TestCallAfterTheGuestHasEndedIsNotSent(t *testing.T) {
	client, server := newEchoClient(t)
	if _, err := echo.Call(t.Context(), client, "hi"); err != nil {
		t.Fatal(err)
	}
	_ = server.Close()
	if _, err := echo.Call(t.Context(), client, "hi"); !errors.Is(err, ErrNotSent) {
		t.Fatalf("got %v, expected %v", err, ErrNotSent)
	}
}
