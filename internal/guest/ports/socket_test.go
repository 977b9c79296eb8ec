package ports

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestSocketWorksInADirectoryWhosePathExceedsASocketAddress(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir("/") // as in the guest
	handlers := wire.Handlers{}
	RegisterSockets(handlers, dir)
	hostEnd, guestEnd := net.Pipe()
	wire.NewServer(guestEnd, func() wire.Handlers { return handlers })
	conn := wire.NewClient(hostEnd)
	defer func() { _ = conn.Close() }()

	call, err := wire.SocketListen.Start(conn, wire.None{})
	if err != nil {
		t.Fatal(err)
	}
	var socket wire.Socket
	if _, message, _ := call.Recv(); json.Unmarshal(message, &socket) != nil {
		_, err := call.Result()
		t.Fatalf("got %q and %v, expected a socket", message, err)
	}
	t.Chdir(dir)
	client, err := net.Dial("unix", filepath.Base(socket.Path))
	if err != nil {
		t.Fatal(err)
	}
	_ = client.Close()

	call.Cancel()
	if _, err := call.Result(); err != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("got the entries %v (%v) after the call, expected none", entries, err)
	}
}
