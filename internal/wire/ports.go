package wire

import (
	"errors"
	"io"
	"net"
	"os"
)

// Dial connects to a TCP port on the guest's loopback. The guest sends one
// Control message once it has, and the call's data is then the connection's.
const Dial Method[DialRequest, None] = "dial"

// DialRequest names the port.
type DialRequest struct {
	Port uint16 `json:"port"`
	// Unless is a NetworkID. A guest in that network refuses, because it would
	// reach the caller's own listener.
	Unless string `json:"unless,omitempty"`
}

// NetworkID is the same for processes that share a loopback.
func NetworkID() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		return "host " + name
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return string(boot) + namespace
}

// Duplex is a connection whose two directions end separately.
type Duplex interface {
	io.ReadWriter
	CloseWrite() error
}

// JoinConnections copies each connection to the other, and passes on the end of each
// direction. It returns when both have ended or a read fails, and the caller
// then closes them.
func JoinConnections(a, b Duplex) error {
	done := make(chan error, 2)
	go func() { done <- copyHalf(a, b) }()
	go func() { done <- copyHalf(b, a) }()
	if err := <-done; err != nil {
		return err
	}
	return <-done
}

// copyHalf does not report a failed write: a peer that has stopped reading may
// have left an answer, which the other direction is still delivering.
func copyHalf(to, from Duplex) (err error) {
	defer Recover(&err)
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if _, writeErr := to.Write(buf[:n]); writeErr != nil {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			_ = to.CloseWrite()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Hangup closes a TCP connection. After a failure it resets it, so that the
// peer does not take part of the data for the whole.
func Hangup(conn net.Conn, failure error) {
	if tcp, ok := conn.(*net.TCPConn); ok && failure != nil {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// SawCloseWrite reports whether the peer has ended its data itself. Recv also
// gives io.EOF when the call has failed.
func (s *Stream) SawCloseWrite() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.eof
}
