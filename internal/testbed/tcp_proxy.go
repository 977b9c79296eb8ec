package testbed

import (
	"io"
	"net"
	"os"
	"regexp"
	"sync"
)

// TCPProxy carries connections to a test server on the loopback, and can be cut.
type TCPProxy struct {
	// Path is a copy of the client's configuration that goes by way of the line.
	Path string

	mu    sync.Mutex
	conns []net.Conn
}

// NewLine takes the ssh config or the kubeconfig of a test server.
func (s *Fixture) NewLine(config string) *TCPProxy {
	text, err := os.ReadFile(config)
	Must(s.t, err)
	port := regexp.MustCompile(`(Port |127\.0\.0\.1:)(\d+)`)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(s.t, err)
	_, own, _ := net.SplitHostPort(listener.Addr().String())
	l := &TCPProxy{Path: s.Write("line-"+own, port.ReplaceAllString(string(text), "${1}"+own))}
	go l.serve(listener, "127.0.0.1:"+port.FindStringSubmatch(string(text))[2])
	s.t.Cleanup(func() {
		s.purge() // while the line is still there
		_ = listener.Close()
		l.ResetConnections()
	})
	return l
}

func (l *TCPProxy) serve(listener net.Listener, server string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			_ = client.Close()
			continue
		}
		l.mu.Lock()
		l.conns = append(l.conns, client, upstream)
		l.mu.Unlock()
		for _, direction := range [][2]net.Conn{{client, upstream}, {upstream, client}} {
			go func() {
				_, _ = io.Copy(direction[0], direction[1])
				_ = direction[0].Close()
			}()
		}
	}
}

// ResetConnections resets every connection made since the last cut, and returns their number. New ones work.
func (l *TCPProxy) ResetConnections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
	connectionCount := len(l.conns) / 2
	l.conns = nil
	return connectionCount
}
