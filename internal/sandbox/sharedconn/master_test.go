package sharedconn

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/wire"
)

const (
	catMethod   wire.Method[wire.None, int64]     = "cat"
	floodMethod wire.Method[wire.None, wire.None] = "flood"
)

// fixture is a master in this process, with a guest that has catMethod and floodMethod.
type fixture struct {
	t   *testing.T
	dir Dir
	// guest is the guest's end of the shared connection, and network blocks what it reads while it is locked.
	guest   *wire.Conn
	network sync.Mutex
	// floodEnded gets a value when a floodMethod call has ended, and exited gets the result of Master.Run.
	floodEnded chan struct{}
	exited     chan error
}

type blockingConn struct {
	net.Conn
	lock *sync.Mutex
}

func (c blockingConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.lock.Lock()
	defer c.lock.Unlock()
	return n, err
}

// startMaster returns when the master listens, or has exited.
func startMaster(t *testing.T, idleTimeout, responseTimeout time.Duration) *fixture {
	t.Chdir(t.TempDir()) // which the master changes
	dir := filepath.Join(t.TempDir(), strings.Repeat("longer-than-a-socket-address", 5))
	f := &fixture{t: t, dir: Dir(dir), floodEnded: make(chan struct{}, 1), exited: make(chan error, 1)}
	f.must(os.Mkdir(dir, 0o700))
	handlers := wire.Handlers{}
	wire.HandleMultiplex(handlers)
	catMethod.Handle(handlers, func(_ context.Context, _ wire.None, stream *wire.Stream) (int64, error) {
		return io.Copy(stream, stream)
	})
	floodMethod.Handle(handlers, func(_ context.Context, _ wire.None, stream *wire.Stream) (wire.None, error) {
		_, err := io.Copy(stream, rand.Reader)
		f.floodEnded <- struct{}{}
		return wire.None{}, err
	})
	guestEnd, hostEnd := net.Pipe()
	f.guest = wire.NewServer(blockingConn{guestEnd, &f.network}, func() wire.Handlers { return handlers })
	master := Master{
		Dir: f.dir, Lock: f.dir.TryLock(), IdleTimeout: idleTimeout, ResponseTimeout: responseTimeout,
		Connect: func() (*wire.Conn, error) { return wire.NewClient(hostEnd), nil },
	}
	var running sync.WaitGroup
	running.Go(func() { f.exited <- master.Run() })
	t.Cleanup(func() {
		_ = f.guest.Close()
		running.Wait()
		_ = master.Lock.Close()
	})
	f.waitUntil("the socket", func() bool { return f.dir.HasSocket() || len(f.exited) > 0 })
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.t.Helper()
	if !(backoff.Policy{Initial: time.Millisecond, Timeout: time.Minute}).WaitUntil(f.t.Context(), condition) {
		f.t.Fatalf("timed out waiting for %s", description)
	}
}

func (f *fixture) dial(fingerprint Fingerprint) io.ReadWriteCloser {
	f.t.Helper()
	transport, err := f.dir.Dial(fingerprint)
	f.must(err)
	f.t.Cleanup(func() { _ = transport.Close() })
	return transport
}

func (f *fixture) assertEchoes(conn *wire.Conn, size int) {
	input := make([]byte, size)
	_, _ = rand.Read(input)
	var output bytes.Buffer
	_, err := catMethod.Stream(f.t.Context(), conn, wire.None{}, wire.IO{Stdin: bytes.NewReader(input), Stdout: &output})
	if err != nil || !bytes.Equal(output.Bytes(), input) {
		f.t.Errorf("%d bytes came back as %d others, with error %v", size, output.Len(), err)
	}
}

// stalledTransport reads nothing, as a client that was stopped by a signal.
type stalledTransport struct {
	io.WriteCloser
	ctx context.Context
}

func (s stalledTransport) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, io.EOF
}

func TestStalledClientBlocksNoOtherAndItsExitEndsItsCalls(t *testing.T) {
	f := startMaster(t, time.Hour, time.Hour)
	stalled := f.dial(Fingerprint{})
	var conns []*wire.Conn
	for range 4 {
		conns = append(conns, wire.NewClient(f.dial(Fingerprint{})))
	}
	_, err := floodMethod.Start(wire.NewClient(stalledTransport{stalled, t.Context()}), wire.None{})
	f.must(err)
	var clients sync.WaitGroup
	for _, conn := range conns {
		clients.Go(func() { f.assertEchoes(conn, 3<<20+17) })
	}
	clients.Wait()

	f.must(stalled.Close())
	<-f.floodEnded
	f.assertEchoes(conns[0], 1)
}

func TestMasterExitsWhenIdle(t *testing.T) {
	f := startMaster(t, time.Millisecond, time.Hour)
	f.must(<-f.exited)
	<-f.guest.Done()
	if f.dir.HasSocket() {
		t.Error("the master left its socket")
	}
}

func TestMasterExitsWithGuest(t *testing.T) {
	f := startMaster(t, time.Hour, time.Hour)
	client := wire.NewClient(f.dial(Fingerprint{}))
	f.assertEchoes(client, 1)
	f.must(f.guest.Close())
	f.must(<-f.exited)
	<-client.Done()
	if f.dir.HasSocket() {
		t.Error("the master left its socket")
	}
}

func TestOtherFingerprintIsRejectedAndRetiresMaster(t *testing.T) {
	f := startMaster(t, time.Hour, time.Hour)
	client := wire.NewClient(f.dial(Fingerprint{}))
	f.assertEchoes(client, 1)
	if reply, _ := io.ReadAll(f.dial(Fingerprint{1})); len(reply) > 0 {
		t.Errorf("a client with another fingerprint read %q", reply)
	}
	f.waitUntil("the master to retire", func() bool { return !f.dir.IsLocked() })
	f.assertEchoes(client, 1)
	f.must(client.Close())
	f.must(<-f.exited)
}

func TestSilentGuestRetiresMasterAndKeepsItsClients(t *testing.T) {
	f := startMaster(t, time.Hour, time.Millisecond)
	f.network.Lock()
	client := wire.NewClient(f.dial(Fingerprint{}))
	f.waitUntil("the master to retire", func() bool { return !f.dir.IsLocked() && !f.dir.HasSocket() })
	f.network.Unlock()
	f.assertEchoes(client, 1)
}
