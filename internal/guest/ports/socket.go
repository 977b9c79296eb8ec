package ports

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/berth/berth/internal/wire"
)

// socketTable holds the sockets that callers listen on.
type socketTable struct {
	dir string
	// listeners maps a socket's path to its *net.UnixListener.
	listeners sync.Map
}

// RegisterSockets answers wire.SocketListen and wire.SocketAccept, with sockets in dir.
func RegisterSockets(handlers wire.Handlers, dir string) {
	table := &socketTable{dir: dir}
	wire.SocketListen.Handle(handlers, table.listen)
	wire.SocketAccept.Handle(handlers, table.accept)
}

func (t *socketTable) listen(ctx context.Context, _ wire.None, stream *wire.Stream) (none wire.None, err error) {
	guest, err := os.Executable()
	if err != nil {
		return none, fmt.Errorf("find the guest's executable: %w", err)
	}
	path := filepath.Join(t.dir, fmt.Sprintf("host-%08x.sock", rand.Uint32())) //nolint:gosec // the name is no secret
	listener, err := wire.ListenUnix(path)
	if err != nil {
		return none, err
	}
	defer func() { _ = os.Remove(path) }()
	defer func() { _ = listener.Close() }()
	t.listeners.Store(path, listener)
	defer t.listeners.Delete(path)
	message, _ := json.Marshal(wire.Socket{Path: path, RelayCommand: []string{guest, "relay", path}}) // strings always encode
	if err := stream.Send(wire.Control, message); err != nil {
		return none, err
	}
	<-ctx.Done()
	return none, nil
}

func (t *socketTable) accept(_ context.Context, socket wire.Socket, stream *wire.Stream) (none wire.None, err error) {
	listener, exists := t.listeners.Load(socket.Path)
	if !exists {
		return none, wire.Errorf(wire.NotFound, "no caller listens on %.200q", socket.Path)
	}
	conn, err := listener.(*net.UnixListener).AcceptUnix()
	if err != nil {
		return none, err
	}
	defer func() { _ = conn.Close() }()
	if err := stream.Send(wire.Control, []byte{1}); err != nil {
		return none, err
	}
	return none, wire.JoinConnections(conn, stream)
}
