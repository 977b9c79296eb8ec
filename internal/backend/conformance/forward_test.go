package conformance

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/wire"
)

// portServer does what a connection's first byte says: echo, tally the input once
// it has ended, finish its output first and then store the input, or reset.
const portServer = `python3 -c '
import os, socket, struct, sys, threading
def serve(c):
    mode, n = c.recv(1), 0
    if mode == b"r":
        c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return c.close()
    if mode == b"f":
        c.shutdown(socket.SHUT_WR)
    while data := c.recv(1 << 16):
        n += len(data)
        if mode == b"e":
            c.sendall(data)
    if mode == b"t":
        c.sendall(b"%d bytes" % n)
    if mode == b"f":
        open("stored", "w").write("%d bytes" % n)
    c.close()
s = socket.create_server(("127.0.0.1", 0))
print(s.getsockname()[1], flush=True)
if os.fork():
    os._exit(0)
while True:
    threading.Thread(target=serve, args=(s.accept()[0],)).start()
'`

func startServer(t *testing.T, sandbox *berth.Sandbox) int {
	t.Helper()
	port, err := strconv.Atoi(strings.TrimSpace(testbed.Sh(t, sandbox, portServer)))
	testbed.Must(t, err)
	return port
}

func newDialer(t *testing.T, sandbox *berth.Sandbox, port int) func() (net.Conn, error) {
	return func() (net.Conn, error) { return sandbox.Dial(t.Context(), port) }
}

// roundTrip sends the input, ends it, and meanwhile reads the whole answer.
func roundTrip(dial func() (net.Conn, error), mode string, input []byte) ([]byte, error) {
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	sent := make(chan error, 1)
	go func() {
		_, err := conn.Write(append([]byte(mode), input...))
		sent <- errors.Join(err, conn.(wire.Duplex).CloseWrite())
	}()
	answer, err := io.ReadAll(conn)
	if err != nil {
		return nil, err
	}
	return answer, <-sent
}

func getByteCount(t *testing.T, dial func() (net.Conn, error), size int) string {
	t.Helper()
	answer, err := roundTrip(dial, "t", make([]byte, size))
	testbed.Must(t, err)
	return string(answer)
}

// checkPort is what must hold of any way to the port.
func checkPort(t *testing.T, sandbox *berth.Sandbox, dial func() (net.Conn, error)) {
	testbed.Equal(t, getByteCount(t, dial, 100_000), "100000 bytes")

	var group errgroup.Group
	for i, size := range []int{0, 1, 70_000, 3 << 20, 5, 6, 7, 8} {
		group.Go(func() error {
			input := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(input)
			answer, err := roundTrip(dial, "e", input)
			if err == nil && !bytes.Equal(answer, input) {
				t.Errorf("an echo of %d bytes came back as %d others", size, len(answer))
			}
			return err
		})
	}
	testbed.Must(t, group.Wait())

	// The server's output ends first, and what is written just before Close still arrives.
	conn, err := dial()
	testbed.Must(t, err)
	_, err = conn.Write([]byte("f"))
	testbed.Must(t, err)
	_, err = conn.Read(make([]byte, 1))
	testbed.Equal(t, err, io.EOF)
	_, err = conn.Write(make([]byte, 300_000))
	testbed.Must(t, errors.Join(err, conn.Close()))
	testbed.Equal(t, testbed.Sh(t, sandbox, "until [ -s stored ]; do sleep 0.05; done; cat stored; rm stored"), "300000 bytes")

	if answer, err := roundTrip(dial, "r", nil); err == nil {
		t.Errorf("a reset looks like a clean end, after %q", answer)
	}
}

func TestPorts(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, hasBash, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		port := startServer(t, sandbox)
		checkPort(t, sandbox, newDialer(t, sandbox, port))

		conn, err := sandbox.Dial(t.Context(), port)
		testbed.Must(t, err)
		testbed.Must(t, conn.SetDeadline(time.Now()))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a read past its deadline: %v", err)
		}
		testbed.Must(t, conn.Close())

		// A port that is bound and not listened on is no one else's either.
		closed, _ := strconv.Atoi(strings.TrimSpace(testbed.Sh(t, sandbox, `python3 -c '
import os, socket, time
s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1], flush=True)
os.fork() or time.sleep(600)'`)))
		if _, err := sandbox.Dial(t.Context(), closed); !errors.Is(err, berth.ErrNotFound) {
			t.Errorf("a closed port: %v", err)
		}
		if _, err := sandbox.Dial(t.Context(), 65536+port); !errors.Is(err, berth.ErrInvalid) {
			t.Errorf("a port out of range: %v", err)
		}

		cmd := fixture.Command("forward", "0:"+strconv.Itoa(port))
		var stderr strings.Builder
		cmd.Stderr = &stderr
		stdout, err := cmd.StdoutPipe()
		testbed.Must(t, errors.Join(err, cmd.Start()))
		defer func() { _ = cmd.Process.Kill() }()
		line, err := bufio.NewReader(stdout).ReadString('\n')
		testbed.Must(t, err)
		address, _, _ := strings.Cut(line, " -> ")
		testbed.Contains(t, address, "127.0.0.1:")
		forwarded := func() (net.Conn, error) { return net.Dial("tcp", address) }
		checkPort(t, sandbox, forwarded)

		// A connection does not undo `berth stop`. It is told so once the forwarder has seen the guest go.
		held, err := forwarded()
		testbed.Must(t, err)
		_, _ = held.Write([]byte("ex"))
		_, err = held.Read(make([]byte, 1))
		testbed.Must(t, err)
		testbed.Must(t, sandbox.Stop(t.Context()))
		_, _ = io.Copy(io.Discard, held)
		if _, err := roundTrip(forwarded, "t", nil); err == nil {
			t.Error("a stopped sandbox answered")
		}
		info, err := sandbox.Inspect(t.Context())
		testbed.Must(t, errors.Join(err, held.Close(), cmd.Process.Signal(os.Interrupt)))
		testbed.Equal(t, info.State, berth.Stopped)
		_ = cmd.Wait()
		testbed.Equal(t, cmd.ProcessState.ExitCode(), berth.ExitInterrupted)
		testbed.Contains(t, fixture.Berth("forward", "80").Stderr, "the sandbox is stopped")
	})
}

func TestForwardRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	for args, expected := range map[string]string{"": "needs a port", "0": "from 1 to 65535", "1:2:3": "LOCAL:PORT",
		"70000:80": "LOCAL:PORT", "80": "no such sandbox"} {
		out := fixture.Berth(append([]string{"forward"}, strings.Fields(args)...)...)
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, expected)
	}

	sandbox := fixture.Open("")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	testbed.Contains(t, fixture.Berth("forward", strconv.Itoa(port)).Stderr, "address already in use", "0:"+strconv.Itoa(port))

	// Here the sandbox's port is the listener itself.
	conn, err := net.Dial("tcp", listener.Addr().String())
	testbed.Must(t, err)
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := sandbox.Forward(ctx, listener, port); !errors.Is(err, berth.ErrInvalid) {
		t.Errorf("a loop: %v", err)
	}
}
