package serve_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// upgradedConn is a connection after a 101.
type upgradedConn struct {
	*net.TCPConn
	t      *testing.T
	reader *bufio.Reader
	header http.Header
}

func (s *server) upgrade(route, protocol string) upgradedConn {
	s.t.Helper()
	request := s.newRequest("GET "+route, nil, "Connection", "Upgrade", "Upgrade", protocol)
	conn, err := net.Dial("tcp", request.Host)
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(s.t, request.Write(conn))
	reader := bufio.NewReader(conn)
	received, err := http.ReadResponse(reader, request) //nolint:bodyclose // a 101 has no body
	testbed.Must(s.t, err)
	if received.StatusCode != http.StatusSwitchingProtocols {
		s.t.Fatalf("%s: got %s, expected 101", route, received.Status)
	}
	return upgradedConn{conn.(*net.TCPConn), s.t, reader, received.Header}
}

func (c upgradedConn) writeFrame(kind byte, payload string) {
	_, err := c.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...)) //nolint:gosec // it is short
	testbed.Must(c.t, err)
}

// readUntil returns the frames' payloads once they contain expected.
func (c upgradedConn) readUntil(expected string) string {
	c.t.Helper()
	var output strings.Builder
	for !strings.Contains(output.String(), expected) {
		var header [5]byte
		_, err := io.ReadFull(c.reader, header[:])
		if err == nil {
			_, err = io.CopyN(&output, c.reader, int64(binary.BigEndian.Uint32(header[1:])))
		}
		if err != nil {
			c.t.Fatalf("got %q and then %v, expected %q", &output, err, expected)
		}
	}
	return output.String()
}

func TestTerminalWithAnAPIKey(t *testing.T) {
	t.Parallel()
	s := startServer(t, testbed.On(t, "native"))
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a"})
	const route, protocol = "/sandboxes/a/terminal", "berth-terminal"
	env := "env=" + url.QueryEscape(`{"GREETING": "hello"}`)
	s.expectStatus(http.StatusBadRequest, "GET "+route, nil)
	s.expectStatus(http.StatusNotFound, "GET "+route+"?workdir=/absent", nil, "Connection", "Upgrade", "Upgrade", protocol)

	terminal := s.upgrade(route+"?"+env, protocol)
	terminal.writeFrame(1, `{"rows": 31, "cols": 101}`)
	terminal.writeFrame(0, "echo $GREETING $(stty size); exit 7\n")
	testbed.Contains(t, terminal.readUntil(`{"exit_code":7}`), "hello 31 101")
	testbed.Contains(t, s.expectStatus(http.StatusOK, "GET /sandboxes/a/audit", nil).text, `"action":"terminal"`, `"exit_code":7`)

	terminal = s.upgrade(route, protocol)
	terminal.writeFrame(9, "")
	terminal.readUntil(`"code":"invalid"`)

	terminal = s.upgrade(route+"?job=true&"+env+"&command="+url.QueryEscape("echo $GREETING; read name; echo bye $name"), protocol)
	terminal.readUntil("hello")
	testbed.Must(t, terminal.Close())
	terminal = s.upgrade("/sandboxes/a/jobs/"+terminal.header.Get("Berth-Job")+"/terminal", protocol)
	terminal.writeFrame(0, "world\n")
	testbed.Contains(t, terminal.readUntil(`{"exit_code":0}`), "hello", "bye world")
}

// countingServer prints its port, and answers one connection with the length of its whole input.
const countingServer = `python3 -c '
import os, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], end="", flush=True)
if os.fork():
    os._exit(0)
connection, _ = server.accept()
connection.sendall(b"%d bytes" % len(connection.makefile("rb").read()))
'`

func TestPortListAndTunnel(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return target.Name == "native" || target.Name == "local" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		testbed.NeedPrograms(t, "python3")
		s := startServer(t, fixture)
		s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a"})
		const noPorts = "{\"ports\":[]}\n"
		testbed.Equal(t, s.expectStatus(http.StatusOK, "GET /sandboxes/a/ports", nil).text, noPorts)
		port := s.expectStatus(http.StatusOK, "POST /sandboxes/a/exec", object{"command": countingServer}).fields["stdout"].(string)
		listed := s.expectStatus(http.StatusOK, "GET /sandboxes/a/ports", nil)
		testbed.Contains(t, listed.text, `[{"port":`+port+`,"address":"127.0.0.1","pid":`, `"command":"python3"}]`)
		testbed.Contains(t, fixture.OK("ports", "--task", "a"), port, "python3")

		tunnel := s.upgrade("/sandboxes/a/ports/"+port+"/tunnel", "tcp")
		_, err := tunnel.Write(make([]byte, 3<<20))
		testbed.Must(t, err)
		testbed.Must(t, tunnel.CloseWrite())
		reply, err := io.ReadAll(tunnel.reader)
		testbed.Must(t, err)
		testbed.Equal(t, string(reply), "3145728 bytes")
		s.expectStatus(http.StatusBadRequest, "GET /sandboxes/a/ports/0/tunnel", nil, "Connection", "Upgrade", "Upgrade", "tcp")

		s.expectStatus(http.StatusNoContent, "POST /sandboxes/a/stop", nil)
		testbed.Equal(t, s.expectStatus(http.StatusOK, "GET /sandboxes/a/ports", nil).text, noPorts)
		testbed.Equal(t, s.expectStatus(http.StatusOK, "GET /sandboxes/a", nil).fields["state"], "stopped")
	})
}
