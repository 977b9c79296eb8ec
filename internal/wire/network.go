package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/berth/berth/internal/backoff"
)

// A guest with BootRequest.Proxy passes the descriptor of each connection to ProxyAddress to the
// host's proxy, or else relays its data. Before its HTTP reply the proxy sends the guest one line:
// empty, or a notice for the sandbox's caller.
const (
	// ProxyAddress is above the ports that Linux hands out by itself.
	ProxyAddress = "127.0.0.1:61080"
	// MaxProxied is how many connections a proxy carries at once. Others wait.
	MaxProxied = 1024
)

// ProxyEnv sends programs to the proxy, as NAME=value pairs. They reach the loopback and directHosts without it.
func ProxyEnv(directHosts ...string) []string {
	const proxy = "=http://" + ProxyAddress
	direct := strings.Join(append([]string{"=localhost,127.0.0.1,::1,0.0.0.0"}, directHosts...), ",")
	return []string{
		"http_proxy" + proxy, "https_proxy" + proxy, "no_proxy" + direct,
		"HTTP_PROXY" + proxy, "HTTPS_PROXY" + proxy, "NO_PROXY" + direct, "NODE_USE_ENV_PROXY=1",
	}
}

// ProxyReply is the proxy's own answer to a request that it cannot carry out.
// Many clients show only the status line, so the message is there too.
func ProxyReply(status int, message string) []byte {
	body := "berth: " + message + "\n"
	return fmt.Appendf(nil, "HTTP/1.1 %d berth: %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, message, len(body), body)
}

// Accept returns the listener's next connection, and fails only once it is closed.
// While the process is out of descriptors, it waits for a client to leave.
func Accept(listener net.Listener) (conn net.Conn, err error) {
	for range (backoff.Policy{Initial: 50 * time.Millisecond}).Attempts(context.Background()) {
		if conn, err = listener.Accept(); err == nil || errors.Is(err, net.ErrClosed) {
			break
		}
	}
	return conn, err
}

// ServeProxied handles up to MaxProxied of a listener's connections at a time,
// until it is closed.
func ServeProxied(listener net.Listener, handle func(net.Conn)) {
	slots := make(chan struct{}, MaxProxied)
	for {
		conn, err := Accept(listener)
		if err != nil {
			return
		}
		slots <- struct{}{}
		go func() {
			handle(conn)
			<-slots
		}()
	}
}
