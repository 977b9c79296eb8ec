package conformance

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/wire"
)

func hasRedirect(target testbed.Target) bool {
	return isNative(target) || target.Name == "docker" || strings.HasPrefix(target.Name, "podman") || target.Name == "singularity"
}

// startTCPServer listens on the host's loopback, and returns its port.
func startTCPServer(t *testing.T, handle func(*net.TCPConn)) int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go wire.ServeProxied(listener, func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		handle(conn.(*net.TCPConn))
	})
	return listener.Addr().(*net.TCPAddr).Port
}

// runPython runs a program with an empty environment. It prints the name of an OSError, in place of a traceback.
func runPython(t *testing.T, sandbox *berth.Sandbox, format string, args ...any) (output, notices string) {
	t.Helper()
	program := "from socket import *\nimport sys\nsys.excepthook = lambda kind, *_: print(kind.__name__)\n" +
		"HOST = 'host.berth.internal'\n" + fmt.Sprintf(format, args...)
	result, err := sandbox.Run(t.Context(), "env -i /usr/bin/python3 -S -c "+shellword.Quote(program))
	testbed.Must(t, err)
	return strings.TrimSpace(result.Stdout.Text + result.Stderr.Text), strings.Join(result.Notices, "\n")
}

func TestTransparentTCP(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, hasRedirect, func(t *testing.T, fixture *testbed.Fixture) {
		countingPort := startTCPServer(t, func(conn *net.TCPConn) {
			_, _ = io.WriteString(conn, "hello ")
			byteCount, _ := io.Copy(io.Discard, conn)
			_, _ = fmt.Fprint(conn, byteCount)
		})
		resettingPort := startTCPServer(t, func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = io.WriteString(conn, "partial")
			_ = conn.SetLinger(0)
		})
		unlisted := newWebServer(t)
		fixture.Set("network", "allowlist", "network_allow",
			fmt.Sprintf(`["host.berth.internal:%d", "host.berth.internal:%d"]`, countingPort, resettingPort))
		sandbox := fixture.Open("")
		assertOutput := func(expected, format string, args ...any) {
			t.Helper()
			output, notices := runPython(t, sandbox, format, args...)
			testbed.Equal(t, output+notices, expected)
		}

		// The server speaks first, and answers after the client's half-close.
		const exchange = "c = create_connection((%s, %d)); greeting = c.recv(6); c.sendall(bytes(3000000)); c.shutdown(SHUT_WR)\n" +
			"print((greeting + c.makefile('rb').read()).decode())"
		assertOutput("hello 3000000", exchange, "HOST", countingPort)

		const readUntilReset = "c.send(b'x'); print(c.recv(7).decode()); c.recv(1)"
		assertOutput("partial\nConnectionResetError", "c = create_connection((HOST, %d)); %s", resettingPort, readUntilReset)
		assertOutput("partial\nConnectionResetError", "c = create_connection(('127.0.0.1', 61080))\n"+
			"c.send(b'CONNECT host.berth.internal:%d HTTP/1.1\\r\\n\\r\\n'); c.recv(99); %s", resettingPort, readUntilReset)

		for _, refusal := range []struct{ destination, exception, notice string }{
			{fmt.Sprint("HOST, ", unlisted.port), "ConnectionRefusedError", "may not connect to " + unlisted.host()},
			{"'unlisted.test', 22", "gaierror", "may not connect to unlisted.test,"},
			{"'203.0.113.9', 22", "ConnectionRefusedError", "may not connect to 203.0.113.9:22"},
			{"'198.19.0.7', 22", "ConnectionRefusedError", "no name has that address"},
		} {
			output, notices := runPython(t, sandbox, "create_connection((%s))", refusal.destination)
			testbed.Equal(t, output, refusal.exception)
			testbed.Contains(t, notices, refusal.notice)
		}
		testbed.Equal(t, unlisted.hits.Load(), 0)
		assertOutput("PermissionError", "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('203.0.113.9', 123))")
		assertOutput("PermissionError", "socket(AF_INET, SOCK_RAW, IPPROTO_RAW)")

		// Only the guest may pass the proxy a descriptor.
		assertOutput("ConnectionResetError", "s = create_server(('127.0.0.1', 0)); c = create_connection(s.getsockname()); a = s.accept()[0]\n"+
			"c.send(b'GET / HTTP/1.0\\r\\n\\r\\n'); a.recv(1, MSG_PEEK); u = socket(AF_UNIX); u.connect('/.berth/run/proxy.sock')\n"+
			"send_fds(u, [b'x'], [a.fileno()]); a.close(); c.recv(1)")

		// The first message has one question, for the A record of "localhost".
		assertOutput("127.0.0.1", "c = create_connection(('203.0.113.9', 53))\n"+
			"c.send(bytes.fromhex('001b000101000001000000000000') + b'\\x09localhost\\0\\0\\1\\0\\1'); print(inet_ntoa(c.recv(512)[-4:]))")

		// A client that reads the proxy variables reaches the sandbox by its own host name.
		testbed.Equal(t, testbed.Sh(t, sandbox, `python3 -c 'import http.server as h, socket, threading, urllib.request as u
threading.Thread(target=h.HTTPServer(("", 8123), h.SimpleHTTPRequestHandler).handle_request, daemon=True).start()
print(u.urlopen(f"http://{socket.gethostname()}:8123/").status)' 2>/dev/null`), "200\n")

		// An address that a client has cached keeps its name when the proxy is replaced.
		address, _ := runPython(t, sandbox, "print(repr(gethostbyname(HOST)))")
		pids := listProxyPIDs(fixture)
		testbed.Equal(t, len(pids), 1)
		testbed.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
		testbed.WaitUntil(t, "the proxy to end", func() bool {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0]))
			return len(listProxyPIDs(fixture)) == 0 && len(threads) <= 1
		})
		assertOutput("hello 3000000", exchange, address, countingPort)
	})
}

func TestOpenContainerReachesOnlyListedHostPorts(t *testing.T) {
	t.Parallel()
	isContainer := func(target testbed.Target) bool { return hasRedirect(target) && !isNative(target) }
	testbed.EachIf(t, isContainer, func(t *testing.T, fixture *testbed.Fixture) {
		listed, unlisted := newWebServer(t), newWebServer(t)
		fixture.Set("network_allow", `["`+listed.host()+`"]`)
		sandbox := fixture.Open("")
		output, notices := runPython(t, sandbox, "create_connection((HOST, %d)); print('connected')", listed.port)
		testbed.Equal(t, output+notices, "connected")
		output, notices = runPython(t, sandbox, "create_connection((HOST, %d))", unlisted.port)
		testbed.Equal(t, output, "ConnectionRefusedError")
		testbed.Contains(t, notices, "the host itself")
		output, _ = runPython(t, sandbox, "create_connection(('127.0.0.1', %d))", unlisted.port)
		testbed.Equal(t, output, "ConnectionRefusedError")
	})
}

func TestConnectReportsAClosedPort(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	// A socket that is bound and does not listen keeps other tests off the port.
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	testbed.Must(t, err)
	defer func() { _ = syscall.Close(socket) }()
	testbed.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	testbed.Must(t, err)
	fixture.Set("network_allow", `["host.berth.internal"]`)
	output, notices := runPython(t, fixture.Open(""), "create_connection((HOST, %d))", address.(*syscall.SockaddrInet4).Port)
	testbed.Equal(t, output+notices, "ConnectionRefusedError")
	testbed.Contains(t, fixture.Berth("doctor", "--backend", "native").Stdout, "redirects TCP and DNS")
}
