package guest

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/berth/berth/internal/wire"
)

// A relay first offers the guest its stdin and stdout as descriptors. The guest then reads and writes the engine's
// pipes itself, and the relay only waits. The socket still identifies the peer, and each side ends when the other closes it.

// stdioOffer comes with the descriptors. It is a frame header of no valid kind, on which an older guest closes the socket.
var stdioOffer [9]byte

// canOfferStdio reports whether stdin and stdout are of a type that the guest can poll.
func canOfferStdio() bool {
	for _, file := range []*os.File{os.Stdin, os.Stdout} {
		if info, err := file.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
			return false
		}
	}
	return runtime.GOOS == "linux"
}

// offerStdio reports whether the guest has accepted stdin and stdout, and then returns only when it has closed them.
func offerStdio(conn *net.UnixConn) (isAccepted bool) {
	if wire.SendDescriptors(conn, stdioOffer[:], syscall.Stdin, syscall.Stdout) != nil {
		return false
	}
	acknowledgement, _ := io.ReadAll(conn)
	return len(acknowledgement) > 0
}

// relayedStdio is the transport of a connection whose relay has passed its stdio.
type relayedStdio struct {
	wire.PipePair
	socket *net.UnixConn
}

func (r *relayedStdio) Close() error {
	defer func() { _ = r.socket.Close() }()
	return r.PipePair.Close()
}

// startsWithStdioOffer waits for the first byte of a connection, and leaves it unread.
func startsWithStdioOffer(socket *net.UnixConn) bool {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var first [1]byte
	var n int
	_ = raw.Read(func(fd uintptr) bool { // after a failure n is not 1
		n, _, err = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return n == 1 && first[0] == stdioOffer[0]
}

// acceptStdio receives an offer. If it cannot use the descriptors it returns nil, and closes socket.
func acceptStdio(socket *net.UnixConn) *relayedStdio {
	files := receiveOfferedFiles(socket)
	isUsable := len(files) == 2
	for _, file := range files {
		isUsable = isUsable && file.SetDeadline(time.Time{}) == nil // or it cannot be polled
	}
	if isUsable {
		if _, err := socket.Write([]byte{1}); err == nil {
			return &relayedStdio{Reader: files[0], Writer: files[1], socket: socket}
		}
	}
	for _, file := range files {
		_ = file.Close()
	}
	_ = socket.Close()
	return nil
}

func receiveOfferedFiles(socket *net.UnixConn) (files []*os.File) {
	control := make([]byte, syscall.CmsgSpace(2*4))
	_, controlSize, _, _, err := socket.ReadMsgUnix(make([]byte, len(stdioOffer)), control)
	if err != nil {
		return nil
	}
	for _, fd := range wire.ParseDescriptors(control[:controlSize]) {
		files = append(files, openTransport(fd))
	}
	return files
}

// serveConnection answers the calls of a connection that the guest has accepted.
func serveConnection(conn net.Conn, handlers func() wire.Handlers) {
	handlers = selectHandlers(conn, handlers)
	socket, isSocket := conn.(*net.UnixConn)
	if !isSocket || !startsWithStdioOffer(socket) {
		wire.NewServer(conn, handlers)
		return
	}
	if stdio := acceptStdio(socket); stdio != nil {
		server := wire.NewServer(stdio, handlers)
		_, _ = socket.Read(make([]byte, 1)) // until the relay has been killed, or server has ended
		_ = server.Close()
	}
}
