package egress

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/wire"
)

// clientListener yields the HTTP clients of a sandbox's proxy socket, and serves its attachment. It allows
// wire.MaxProxied connections at once, and closes them when ctx ends, hijacked ones included.
type clientListener struct {
	net.Listener
	ctx        context.Context
	proxy      *Proxy
	slots      chan struct{}
	clients    chan net.Conn
	isAttached atomic.Bool
}

func newClientListener(ctx context.Context, proxy *Proxy, listener net.Listener) *clientListener {
	ctx, cancel := context.WithCancel(ctx)
	l := &clientListener{Listener: listener, ctx: ctx, proxy: proxy, slots: make(chan struct{}, wire.MaxProxied), clients: make(chan net.Conn)}
	go func() {
		defer cancel()
		l.acceptConns()
	}()
	return l
}

func (l *clientListener) Accept() (net.Conn, error) {
	select {
	case client := <-l.clients:
		return client, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *clientListener) acceptConns() {
	for {
		conn, err := wire.Accept(l.Listener)
		if err != nil {
			return
		}
		select {
		case l.slots <- struct{}{}:
			go l.dispatchConn(conn)
		case <-l.ctx.Done():
			_ = conn.Close()
			return
		}
	}
}

// dispatchConn tells by the descriptors of conn's first message whether it is a client, passes one, or is an attachment.
func (l *clientListener) dispatchConn(conn net.Conn) {
	release := sync.OnceFunc(func() { <-l.slots })
	cancelClose := context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	message, files, err := receiveFirstMessage(conn)
	client := &clientConn{Conn: bufferedConn{Conn: conn, reader: io.MultiReader(bytes.NewReader(message), conn)}}
	if len(files) > 0 && getPeerPID(conn) != l.proxy.GuestPID {
		closeFiles(files)
		files = nil
		err = unix.EPERM
	}
	if len(files) == 1 {
		client.noticeConn = conn
		client.Conn, err = adoptConn[*net.TCPConn](files[0])
	}
	if err == nil && len(files) <= 1 {
		cancelClose()
		l.deliverClient(client, release)
		return
	}
	defer cancelClose()
	defer func() { _ = conn.Close() }()
	release()
	if len(files) == wire.AttachmentDescriptorCount && l.isAttached.CompareAndSwap(false, true) {
		defer l.isAttached.Store(false)
		l.serveAttachment(conn, message, files)
	}
	closeFiles(files)
}

func (l *clientListener) deliverClient(client *clientConn, releaseSlot func()) {
	cancelClose := context.AfterFunc(l.ctx, func() { _ = client.closeConns() })
	client.release = func() {
		cancelClose()
		releaseSlot()
	}
	select {
	case l.clients <- client:
	case <-l.ctx.Done():
	}
}

// receiveFirstMessage reads from conn once, if it is a unix socket.
func receiveFirstMessage(conn net.Conn) (message []byte, files []*os.File, err error) {
	socket, isSocket := conn.(*net.UnixConn)
	if !isSocket {
		return nil, nil, nil
	}
	message = make([]byte, wire.MaxAttachmentSize)
	_ = socket.SetReadDeadline(time.Now().Add(headerTimeout))
	length, files, err := control.ReceiveFiles(socket, message, wire.AttachmentDescriptorCount)
	if err != nil {
		return nil, nil, err
	}
	return message[:length], files, socket.SetReadDeadline(time.Time{})
}

// getPeerPID returns the process at the other end of conn, or 0 if it is outside this PID namespace.
func getPeerPID(conn net.Conn) (pid int) {
	const peerCredentialsOption = 17 // SO_PEERCRED, whose first field is the PID
	if socket, isSocket := conn.(*net.UnixConn); isSocket {
		_ = controlSocket(socket, func(descriptor int) (err error) { // pid stays 0
			pid, err = unix.GetsockoptInt(descriptor, unix.SOL_SOCKET, peerCredentialsOption)
			return err
		})
	}
	return pid
}

// adoptConn turns file into a connection of type T, and closes file. The sandbox may have sent anything.
func adoptConn[T net.Conn](file *os.File) (typed T, err error) {
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return typed, err
	}
	typed, isExpectedType := conn.(T)
	if !isExpectedType {
		_ = conn.Close()
		return typed, unix.EPROTOTYPE
	}
	return typed, nil
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be closed already
	}
}

// clientConn is a connection from the sandbox. The guest expects one line before
// the HTTP response: a notice for the sandbox's caller, or an empty line.
type clientConn struct {
	net.Conn
	// noticeConn takes that line if the guest has passed the client's own socket. Otherwise it is nil.
	noticeConn net.Conn
	release    func()
	noticeOnce sync.Once
}

// writeNotice sends the first line, unless it has been sent.
func (c *clientConn) writeNotice(notice string) {
	c.noticeOnce.Do(func() {
		if c.noticeConn == nil {
			_, _ = io.WriteString(c.Conn, notice+"\n") // the write that follows reports a failure
			return
		}
		if notice != "" { // the guest closes its end once it has the notice, which must precede the command's exit
			_ = c.noticeConn.SetDeadline(time.Now().Add(noticeTimeout))
			_, _ = io.WriteString(c.noticeConn, notice+"\n")
			_, _ = c.noticeConn.Read(make([]byte, 1))
		}
		_ = c.noticeConn.Close()
	})
}

func (c *clientConn) Write(data []byte) (int, error) {
	c.writeNotice("")
	return c.Conn.Write(data)
}

func (c *clientConn) CloseWrite() error { return c.Conn.(wire.Duplex).CloseWrite() }

// Close first discards what the client is still sending. Unread data would reset the
// connection, and the client would lose the response.
func (c *clientConn) Close() error {
	defer c.release()
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.Conn)
	return c.closeConns()
}

func (c *clientConn) closeConns() error {
	if c.noticeConn != nil {
		_ = c.noticeConn.Close()
	}
	return c.Conn.Close()
}

// bufferedConn is a connection whose first bytes have been read into reader.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }

func (c bufferedConn) CloseWrite() error { return c.Conn.(wire.Duplex).CloseWrite() }
