package berth

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// portConn gives a call deadlines, with one pipe for each direction.
type portConn struct {
	in, out net.Conn
	port    int
	// failure is why in has ended, if the server did not end it.
	failure atomic.Pointer[error]
	release func()
}

func newPortConn(call portCall, port int) *portConn {
	in, received := net.Pipe()
	out, written := net.Pipe()
	c := &portConn{in: in, out: out, port: port}
	closed := make(chan struct{})
	sent := make(chan struct{})
	c.release = sync.OnceFunc(func() { close(closed) })
	go func() {
		if _, err := io.Copy(received, call); err != nil {
			c.failure.Store(&err)
		}
		_ = received.Close()
	}()
	go func() {
		if _, err := io.Copy(call, written); err == nil {
			_ = call.CloseWrite()
		}
		_ = written.Close()
		close(sent)
	}()
	go func() {
		<-closed
		select { // what was written before Close still goes out
		case <-sent:
		case <-time.After(time.Minute):
		}
		_ = call.Close()
	}()
	return c
}

func (c *portConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if failure := c.failure.Load(); failure != nil && errors.Is(err, io.EOF) {
		err = *failure
	}
	return n, err
}

func (c *portConn) Write(p []byte) (int, error) { return c.out.Write(p) }

// CloseWrite sends EOF to the server, whose output remains readable.
func (c *portConn) CloseWrite() error { return c.out.Close() }

func (c *portConn) Close() error {
	defer c.release()
	return errors.Join(c.in.Close(), c.out.Close())
}

func (c *portConn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (c *portConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: c.port}
}

func (c *portConn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t) // fails only for a direction that has ended, which cannot block
	return nil
}

func (c *portConn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t)
	return nil
}

func (c *portConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
