package egress

import (
	"net"

	"github.com/berth/berth/internal/wire"
)

// peekSize holds a usual TLS ClientHello, and is less than copyBufferSize.
const peekSize = 4 << 10

// peekedConn is a connection whose first read runs in the background.
type peekedConn struct {
	net.Conn
	// ready is closed when unread and err hold the result of that read.
	ready  chan struct{}
	unread []byte
	err    error
}

func startPeek(conn net.Conn) *peekedConn {
	peeked := &peekedConn{Conn: conn, ready: make(chan struct{})}
	go func() {
		defer close(peeked.ready)
		buffer := make([]byte, peekSize)
		count, err := conn.Read(buffer)
		peeked.unread = buffer[:count]
		peeked.err = err
	}()
	return peeked
}

func (c *peekedConn) Read(buffer []byte) (int, error) {
	<-c.ready
	if len(c.unread) > 0 {
		count := copy(buffer, c.unread)
		c.unread = c.unread[count:]
		return count, nil
	}
	if c.err != nil {
		return 0, c.err
	}
	return c.Conn.Read(buffer)
}

func (c *peekedConn) CloseWrite() error { return c.Conn.(wire.Duplex).CloseWrite() }

// closeObserver calls onClose after each Close.
type closeObserver struct {
	net.Conn
	onClose func()
}

func (c closeObserver) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// singleConnListener accepts conn, and then blocks until done is closed.
type singleConnListener struct {
	conn       net.Conn
	done       <-chan struct{}
	isAccepted bool
}

func (l *singleConnListener) Accept() (net.Conn, error) {
	if !l.isAccepted {
		l.isAccepted = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *singleConnListener) Close() error { return nil }

func (l *singleConnListener) Addr() net.Addr { return l.conn.LocalAddr() }
