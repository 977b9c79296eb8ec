package sharedconn

import (
	"context"
	"io"
	"net"
	"os"
	"time"

	"github.com/berth/berth/internal/wire"
)

const (
	// maxAge bounds how long a connection takes new clients, and so how long a revoked credential goes unnoticed.
	maxAge = 15 * time.Minute
	// hangupPollInterval is how often a client is checked for an exit that the master cannot read, since the guest takes no data.
	hangupPollInterval = 5 * time.Second
	// temporarySocketName is the socket's name while the master dials.
	temporarySocketName = socketName + ".new"
)

// Master serves the clients of one connection.
type Master struct {
	Dir Dir
	// Lock is from Dir.TryLock. It is closed if the master retires, and is otherwise held until the process exits.
	Lock        *os.File
	Fingerprint Fingerprint
	// IdleTimeout is how long the master waits for a client while it has none.
	IdleTimeout time.Duration
	// ResponseTimeout is how long the guest may stay silent after a client has connected.
	ResponseTimeout time.Duration
	// Connect returns a connection on which the guest has answered.
	Connect func() (*wire.Conn, error)
}

// Run returns when the connection has ended, or has had no client for IdleTimeout. It changes the working directory.
//
// A master retires at maxAge, when the guest is silent, or when a client has another fingerprint.
// It then makes way for a new master, and returns when its last client has left.
func (m Master) Run() error {
	listener, err := wire.ListenUnix(m.Dir.getPath(temporarySocketName))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	socketInfo, err := os.Lstat(m.Dir.getPath(temporarySocketName))
	if err != nil {
		return err
	}
	defer m.removeSocket(socketInfo)
	conn, err := m.Connect()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := os.Rename(m.Dir.getPath(temporarySocketName), m.Dir.getPath(socketName)); err != nil {
		return err
	}
	m.serve(conn, listener, func() {
		m.removeSocket(socketInfo)
		_ = listener.Close()
		_ = m.Lock.Close()
	})
	return nil
}

// removeSocket deletes the master's own socket, and spares that of a later master.
func (m Master) removeSocket(socketInfo os.FileInfo) {
	for _, name := range []string{temporarySocketName, socketName} {
		if info, err := os.Lstat(m.Dir.getPath(name)); err == nil && os.SameFile(info, socketInfo) {
			_ = os.Remove(m.Dir.getPath(name)) // or clients find that nothing listens
		}
	}
}

func (m Master) serve(conn *wire.Conn, listener *net.UnixListener, stopListening func()) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	accepting, retire := context.WithTimeout(ctx, maxAge)
	defer retire()
	clientCountChanges := make(chan int)
	changeClientCount := func(change int) {
		select {
		case clientCountChanges <- change:
		case <-ctx.Done():
		}
	}
	go func() {
		for {
			client, err := wire.Accept(listener)
			if err != nil {
				return
			}
			changeClientCount(1)
			go func() {
				defer changeClientCount(-1)
				m.serveClient(conn, client.(*net.UnixConn), retire)
			}()
		}
	}()

	idleTimer := time.NewTimer(m.IdleTimeout)
	retirement := accepting.Done() // nil once the master has retired
	for clientCount := 0; retirement != nil || clientCount > 0; {
		select {
		case change := <-clientCountChanges:
			clientCount += change
			idleTimer.Reset(m.IdleTimeout)
		case <-idleTimer.C:
			if clientCount == 0 {
				return
			}
		case <-retirement:
			retirement = nil
			stopListening()
		case <-conn.Done():
			for drainTimeout := time.After(m.ResponseTimeout); clientCount > 0; { // the guest's last results may be on their way
				select {
				case change := <-clientCountChanges:
					clientCount += change
				case <-drainTimeout:
					return
				}
			}
			return
		}
	}
}

// serveClient returns when the client has left, or the guest has ended its connection.
func (m Master) serveClient(conn *wire.Conn, client *net.UnixConn, retire func()) {
	defer func() { _ = client.Close() }()
	var fingerprint Fingerprint
	if _, err := io.ReadFull(client, fingerprint[:]); err != nil {
		return
	}
	if fingerprint != m.Fingerprint {
		retire()
		return
	}
	receivedCount := conn.Received()
	time.AfterFunc(m.ResponseTimeout, func() {
		if conn.Received() == receivedCount {
			retire()
		}
	})
	_ = client.SetWriteBuffer(socketBufferSize) // a smaller one is only slower
	done := make(chan struct{})
	go func() {
		defer close(done)
		relayClient(conn, client)
	}()
	hangupPolling := time.NewTicker(hangupPollInterval)
	defer hangupPolling.Stop()
	for {
		select {
		case <-done:
			return
		case <-hangupPolling.C:
			if _, err := client.Write(nil); err != nil {
				return
			}
		}
	}
}

// relayClient copies in both directions. When the client leaves it abandons the call, and the guest cancels the client's calls.
func relayClient(conn *wire.Conn, client *net.UnixConn) {
	call, err := wire.Multiplex.Start(conn, wire.None{})
	if err != nil {
		return
	}
	defer func() { _ = call.Close() }()
	go func() {
		_ = call.SendFrom(client, nil) // any error ends the call
		_ = call.Close()
	}()
	for {
		_, data, err := call.Recv()
		if err == nil {
			_, err = client.Write(data)
		}
		if err != nil {
			return
		}
	}
}
