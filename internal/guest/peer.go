package guest

import (
	"net"
	"os"

	"github.com/berth/berth/internal/wire"
)

// peer is the process at the other end of a connection, as the kernel reports it.
type peer struct {
	uid int
	// isOutside means that it has no PID in the guest's namespace, which no process of the sandbox can achieve.
	isOutside bool
}

// isPrivileged reports whether the peer may act as any user: it is the host, or root, as which an engine starts a relay.
func (p peer) isPrivileged() bool { return p.isOutside || p.uid == 0 }

func hasPrivilegedPeer(conn *wire.Conn) bool {
	var socket *net.UnixConn
	switch transport := conn.Transport().(type) {
	case *net.UnixConn:
		socket = transport
	case *relayedStdio:
		socket = transport.socket
	default:
		return false
	}
	found, err := getPeer(socket)
	return err == nil && found.isPrivileged()
}

// mayUseGuest reports whether the peer of conn may act as the guest's own user. Without a PID
// namespace of the sandbox's own, the host cannot be told apart, and the socket's directory decides.
func mayUseGuest(conn net.Conn) bool {
	socket, isSocket := conn.(*net.UnixConn)
	if !isSocket || os.Getpid() != 1 && os.Getppid() != 1 {
		return true
	}
	found, err := getPeer(socket)
	return err == nil && (found.isPrivileged() || found.uid == os.Geteuid())
}

// selectHandlers returns the methods that the peer of conn may call. Another user of the sandbox
// may only hand over its environment, as an entrypoint's command does after a change of user.
func selectHandlers(conn net.Conn, all func() wire.Handlers) func() wire.Handlers {
	if mayUseGuest(conn) {
		return all
	}
	return func() wire.Handlers {
		restricted := wire.Handlers{}
		for name, handler := range all() {
			restricted[name] = handler
			if name != string(handoff) {
				restricted[name] = func(*wire.Stream, []byte) (any, error) {
					return nil, wire.Errorf(wire.Denied, "the guest takes no call from another user of the sandbox")
				}
			}
		}
		return restricted
	}
}
