package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/wire"
)

const testPrivilege wire.Method[wire.None, bool] = "privilege"

// connectToGuest returns a socket whose other end serveConnection answers.
func connectToGuest(t *testing.T) *net.UnixConn {
	t.Helper()
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "socket")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	handlers := wire.Handlers{}
	wire.HandleMultiplex(handlers)
	testPrivilege.Handle(handlers, func(_ context.Context, _ wire.None, stream *wire.Stream) (bool, error) {
		return hasPrivilegedPeer(stream.Conn()), nil
	})
	go acceptLoop(listener, func() wire.Handlers { return handlers })
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "socket"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func TestPassedStdioHasPeerOfRelayAndEndsWithIt(t *testing.T) {
	socket := connectToGuest(t)
	stdin, hostWriter, stdinErr := os.Pipe()
	hostReader, stdout, stdoutErr := os.Pipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		t.Fatal(err)
	}
	offerErr := wire.SendDescriptors(socket, stdioOffer[:], int(stdin.Fd()), int(stdout.Fd()))
	_, readErr := io.ReadFull(socket, make([]byte, 1))
	if err := errors.Join(offerErr, readErr, stdin.Close(), stdout.Close()); err != nil {
		t.Fatal(err)
	}
	outer := wire.NewClient(&wire.PipePair{Reader: hostReader, Writer: hostWriter})
	call, err := wire.Multiplex.Start(outer, wire.None{})
	if err != nil {
		t.Fatal(err)
	}
	conns := map[string]*wire.Conn{"outer": outer, "multiplexed": wire.NewClient(call)}
	for name, conn := range conns {
		if isPrivileged, err := testPrivilege.Call(t.Context(), conn, wire.None{}); err != nil || isPrivileged != (os.Geteuid() == 0) {
			t.Errorf("the %s connection of user %d: privileged = %t, error %v", name, os.Geteuid(), isPrivileged, err)
		}
	}
	_ = socket.Close()
	for _, conn := range conns {
		<-conn.Done()
	}
}

func TestOfferWithoutTwoDescriptorsIsRejected(t *testing.T) {
	socket := connectToGuest(t)
	if _, err := socket.Write(stdioOffer[:]); err != nil {
		t.Fatal(err)
	}
	if reply, err := io.ReadAll(socket); len(reply) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the reply is %q with error %v, expected a closed socket", reply, err)
	}
}
