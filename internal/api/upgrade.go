package api

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// upgradedConn is a request's connection after a 101.
type upgradedConn struct {
	// Reader has what the client has sent after the request.
	*bufio.Reader
	conn net.Conn
}

func (u upgradedConn) Write(p []byte) (int, error) { return u.conn.Write(p) }

func (u upgradedConn) CloseWrite() error {
	if duplex, canHalfClose := u.conn.(wire.Duplex); canHalfClose {
		return duplex.CloseWrite()
	}
	return u.conn.Close()
}

func (c *call) requestsUpgrade(protocol string) bool {
	return strings.EqualFold(c.r.Header.Get("Upgrade"), protocol)
}

// upgradeConnection responds with 101 and the headers set so far. The connection is closed when the handler returns or the server drains.
func (c *call) upgradeConnection(protocol string) (upgradedConn, error) {
	c.w.Header().Set("Connection", "Upgrade")
	c.w.Header().Set("Upgrade", protocol)
	c.w.WriteHeader(http.StatusSwitchingProtocols)
	c.hasResponseStarted = true
	conn, buffered, err := http.NewResponseController(c.w).Hijack() // which sends the headers
	if err != nil {
		return upgradedConn{}, fmt.Errorf("upgrade the connection to %s: %w", protocol, err)
	}
	// The request's own context ends at a half-close, after which the other direction must continue.
	stop := context.AfterFunc(c.closing, func() { _ = conn.Close() })
	c.cleanups = append(c.cleanups, func() {
		stop()
		_ = conn.Close()
	})
	return upgradedConn{buffered.Reader, conn}, nil
}
