package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/wire"
)

const (
	copyBufferSize = 32 << 10
	// spliceDuration is how long a copy keeps its pipe before it must fill its buffer again.
	spliceDuration = time.Second
	// flushTimeout is how long a peer has to receive the data that preceded a reset.
	flushTimeout = 30 * time.Second
)

// spliceSlots bounds the pipes of the process. Each has 1 MiB, which counts against the user's fs.pipe-user-pages-soft.
var spliceSlots = make(chan struct{}, 8)

// endpoint is one side of a tunnel.
type endpoint struct {
	wire.Duplex
	// socket is nil unless the data is that of a TCP connection.
	socket        *net.TCPConn
	isWriteClosed atomic.Bool
}

// unwrapSocket returns the TCP connection whose bytes conn passes unchanged, or nil.
func unwrapSocket(conn any) *net.TCPConn {
	switch wrapper := conn.(type) {
	case *net.TCPConn:
		return wrapper
	case *clientConn:
		return unwrapSocket(wrapper.Conn)
	case *peekedConn:
		return unwrapSocket(wrapper.Conn)
	case bufferedConn:
		return unwrapSocket(wrapper.Conn)
	}
	return nil
}

// joinConns copies each connection to the other until both directions have ended. It passes on a half-close, and a reset.
func joinConns(client, server wire.Duplex) {
	clientEnd := &endpoint{Duplex: client, socket: unwrapSocket(client)}
	serverEnd := &endpoint{Duplex: server, socket: unwrapSocket(server)}
	if clientEnd.socket == nil || serverEnd.socket == nil {
		if err := wire.JoinConnections(client, server); err != nil {
			clientEnd.reset()
			serverEnd.reset()
		}
		return
	}
	var hasFailed atomic.Bool
	copyDirection := func(destination, source *endpoint) {
		err := copyStream(destination, source)
		// A write may have consumed the error of a reset, after which a read returns EOF.
		if err != nil || hasFailed.Load() || !source.isWriteClosed.Load() && source.isDisconnected() {
			hasFailed.Store(true)
			_ = destination.socket.CloseRead() // the other direction delivers what has arrived, and ends
			_ = source.socket.SetWriteDeadline(time.Now().Add(flushTimeout))
			return
		}
		destination.isWriteClosed.Store(true)
		_ = destination.CloseWrite()
	}
	var upload sync.WaitGroup
	upload.Go(func() { copyDirection(serverEnd, clientEnd) })
	copyDirection(clientEnd, serverEnd)
	upload.Wait()
	if hasFailed.Load() {
		clientEnd.reset()
		serverEnd.reset()
	}
}

// copyStream copies until EOF. A bulk transfer stays in the kernel, and an idle connection holds no pipe.
func copyStream(destination, source *endpoint) error {
	buffer := make([]byte, copyBufferSize)
	for {
		count, err := source.Read(buffer)
		if count > 0 {
			if _, err := destination.Write(buffer[:count]); err != nil {
				return err
			}
		}
		if err == nil && count == len(buffer) { // which is more than any wrapper has buffered
			err = spliceStream(destination.socket, source.socket)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// spliceStream copies for at most spliceDuration, if a slot is free. The next read of source reports its EOF.
func spliceStream(destination, source *net.TCPConn) error {
	select {
	case spliceSlots <- struct{}{}:
		defer func() { <-spliceSlots }()
	default:
		return nil
	}
	deadline := time.Now().Add(spliceDuration)
	_ = source.SetReadDeadline(deadline)
	defer func() { _ = source.SetReadDeadline(time.Time{}) }()
	_, err := destination.ReadFrom(source)
	if errors.Is(err, os.ErrDeadlineExceeded) { // the next write reports it if it was the write deadline
		return nil
	}
	return err
}

// isDisconnected reports whether the connection has been reset, or has ended in both directions.
func (e *endpoint) isDisconnected() bool {
	return controlSocket(e.socket, func(descriptor int) error {
		_, err := unix.Getpeername(descriptor)
		return err
	}) != nil
}

// reset aborts the connection once its peer has received what was written.
func (e *endpoint) reset() {
	if e.socket == nil {
		return
	}
	polling := backoff.Policy{Initial: time.Millisecond, Max: 100 * time.Millisecond, Timeout: flushTimeout}
	polling.WaitUntil(context.Background(), func() bool {
		var queuedBytes int
		err := controlSocket(e.socket, func(descriptor int) (err error) {
			queuedBytes, err = unix.IoctlGetInt(descriptor, unix.TIOCOUTQ)
			return err
		})
		return err != nil || queuedBytes == 0 || e.isDisconnected()
	})
	wire.Hangup(e.socket, syscall.ECONNRESET)
}

// controlSocket calls action with the descriptor of conn.
func controlSocket(conn syscall.Conn, action func(descriptor int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var actionErr error
	if err := raw.Control(func(descriptor uintptr) { actionErr = action(int(descriptor)) }); err != nil {
		return err
	}
	return actionErr
}
