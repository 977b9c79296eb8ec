package launcher

import (
	"bufio"
	"net"

	"github.com/berth/berth/internal/backend"
)

// Dial connects to the running proxy, as a program in the sandbox does at wire.ProxyAddress.
func (p Proxy) Dial() (net.Conn, error) {
	conn, err := backend.DialUnix(p.getPath(boundSocket))
	if err != nil {
		return nil, err
	}
	return &proxyConn{Conn: conn, reader: bufio.NewReader(conn)}, nil
}

// proxyConn omits the notice line that precedes the proxy's HTTP response, which repeats it.
type proxyConn struct {
	net.Conn
	reader          *bufio.Reader
	isNoticeSkipped bool
}

func (c *proxyConn) Read(buffer []byte) (int, error) {
	if !c.isNoticeSkipped {
		if _, err := c.reader.ReadBytes('\n'); err != nil {
			return 0, err
		}
		c.isNoticeSkipped = true
	}
	return c.reader.Read(buffer)
}
