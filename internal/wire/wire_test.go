package wire

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

const (
	echo  Method[string, string] = "echo"
	cat   Method[None, int64]    = "cat"
	flood Method[None, None]     = "flood"
	block Method[None, string]   = "block"
	fail  Method[string, None]   = "fail"
)

func newConnPair(t *testing.T, extra func(Handlers)) *Conn {
	h := Handlers{}
	echo.Handle(h, func(_ context.Context, s string, _ *Stream) (string, error) { return s, nil })
	cat.Handle(h, func(_ context.Context, _ None, s *Stream) (int64, error) { return io.Copy(s, s) })
	flood.Handle(h, func(_ context.Context, _ None, s *Stream) (None, error) {
		_, err := io.Copy(s, rand.Reader)
		return None{}, err
	})
	block.Handle(h, func(ctx context.Context, _ None, s *Stream) (string, error) {
		_, _ = s.Write([]byte("started"))
		<-ctx.Done()
		return "wound down", nil
	})
	fail.Handle(h, func(_ context.Context, how string, _ *Stream) (None, error) {
		if how == "panic" {
			panic("boom")
		}
		return None{}, &os.PathError{Op: "open", Path: "x", Err: os.ErrNotExist}
	})
	if extra != nil {
		extra(h)
	}
	a, b := net.Pipe()
	server, client := NewServer(a, func() Handlers { return h }), NewClient(b)
	t.Cleanup(func() { _, _ = server.Close(), client.Close() })
	return client
}

func TestConcurrentCallsKeepTheirData(t *testing.T) {
	c := newConnPair(t, nil)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			in := make([]byte, 3*window+17)
			_, _ = rand.Read(in)
			var out bytes.Buffer
			n, err := cat.Stream(t.Context(), c, None{}, IO{Stdin: bytes.NewReader(in), Stdout: &out})
			if err != nil || n != int64(len(in)) || !bytes.Equal(in, out.Bytes()) {
				t.Errorf("copied %d of %d bytes, error %v", n, len(in), err)
			}
		})
	}
	wg.Wait()
	if c.Calls() != 0 {
		t.Errorf("%d calls left open", c.Calls())
	}
}

func TestUnreadCallDoesNotHoldUpOthers(t *testing.T) {
	c := newConnPair(t, nil)
	stuck, err := flood.Start(c, None{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stuck.Close() }()
	for range 200 {
		if got, err := echo.Call(t.Context(), c, "hi"); got != "hi" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestCancelStillGivesTheResult(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	got, err := block.Stream(ctx, newConnPair(t, nil), None{}, IO{Stdout: writerFunc(cancel)})
	if got != "wound down" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	c := newConnPair(t, nil)
	if _, err := fail.Call(t.Context(), c, "missing"); !errors.Is(err, NotFound) {
		t.Errorf("missing file: %v", err)
	}
	if _, err := fail.Call(t.Context(), c, "panic"); !errors.Is(err, Failed) {
		t.Errorf("panic: %v", err)
	}
	if _, err := Method[None, None]("later").Call(t.Context(), c, None{}); !errors.Is(err, Unsupported) {
		t.Errorf("unknown method: %v", err)
	}
	if _, err := echo.Call(t.Context(), c, strings.Repeat("x", MaxMessage)); !errors.Is(err, TooLarge) {
		t.Errorf("huge request: %v", err)
	}
	_ = c.Close()
	if _, err := echo.Call(t.Context(), c, "hi"); !errors.Is(err, ErrNotSent) {
		t.Errorf("closed connection: %v", err)
	}
}

func TestBrokenInputIsNeverACleanEnd(t *testing.T) {
	const sink Method[None, None] = "sink"
	seen := make(chan error, 1)
	c := newConnPair(t, func(h Handlers) {
		sink.Handle(h, func(_ context.Context, _ None, s *Stream) (None, error) {
			_, err := io.Copy(io.Discard, s)
			seen <- err
			return None{}, err
		})
	})
	broken := errors.New("disk error")
	_, err := sink.Stream(t.Context(), c, None{}, IO{Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))})
	if !errors.Is(err, broken) {
		t.Errorf("caller got %v", err)
	}
	if <-seen == nil {
		t.Error("the guest took half of the input for all of it")
	}
}

func TestHostDropsAGuestThatBreaksTheProtocol(t *testing.T) {
	data := frame{kindData, 1, make([]byte, MaxData)}
	for name, frames := range map[string][]frame{
		"opens a call":       {{kindOpen, 7, []byte("x")}},
		"ignores the window": {data, data, data, data, data, data, data, data, data},
		"oversized frame":    {{kindData, 1, make([]byte, MaxData+1)}},
		"unknown kind":       {{kind: 99}},
	} {
		t.Run(name, func(t *testing.T) {
			guest, host := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, guest) }()
			c := NewClient(host)
			if _, err := flood.Start(c, None{}); err != nil {
				t.Fatal(err)
			}
			for _, f := range frames {
				_, _ = guest.Write(appendFrame(nil, f))
			}
			<-c.Done()
			if !errors.Is(c.Err(), ErrProtocol) {
				t.Errorf("ended with %v", c.Err())
			}
		})
	}
}

// FuzzDecoder checks that frames decode to what was sent, and that a client
// fed any bytes finishes its call.
func FuzzDecoder(f *testing.F) {
	for _, seed := range []frame{
		{kindResult, 1, []byte(`"hi"`)}, {kindError, 1, []byte(`{"code":"invalid"}`)}, {kindData, 1, []byte("x")},
		{kindCredit, 1, []byte{255, 255, 255, 255}}, {kind: kindPing}, {kindPipePassed, 1, []byte{4}}, {kind: kindPipeRevoked, id: 1},
		{kind: kindEOF, id: 1}, {kindOpen, 2, []byte("a\n{}")},
	} {
		f.Add(appendFrame(nil, seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var again []byte
		for r := bytes.NewReader(input); ; {
			fr, err := readFrame(r)
			if err != nil {
				break
			}
			again = appendFrame(again, fr)
		}
		if !bytes.HasPrefix(input, again) {
			t.Fatalf("decoded frames encode as %q", again)
		}

		guest, host := net.Pipe()
		go func() {
			_, _ = readFrame(guest)
			go func() { _, _ = io.Copy(io.Discard, guest) }()
			_, _ = guest.Write(input)
			_ = guest.Close()
		}()
		c := NewClient(host)
		_, _ = echo.Call(t.Context(), c, "hi")
		<-c.Done()
	})
}
