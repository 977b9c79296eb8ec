package docker_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/wire"
)

// enterEngineNetwork moves the calling goroutine, for the rest of its life, to the network namespace of the engine's host.
func enterEngineNetwork(t *testing.T) {
	testbed.NeedRoot(t)
	namespace, err := os.Open(os.Getenv("BERTH_TEST_DOCKER_NETNS"))
	testbed.Must(t, err)
	defer func() { _ = namespace.Close() }()
	runtime.LockOSThread() // the thread ends with the goroutine
	testbed.Must(t, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
}

// startBridgeServer listens on the bridge's address of the engine's host.
func startBridgeServer(t *testing.T) *net.TCPAddr {
	enterEngineNetwork(t)
	bridge, err := net.InterfaceByName("docker0")
	testbed.Must(t, err)
	addrs, err := bridge.Addrs()
	testbed.Must(t, err)
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: addrs[0].(*net.IPNet).IP})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go wire.ServeProxied(listener, func(conn net.Conn) { _ = conn.Close() })
	return listener.Addr().(*net.TCPAddr)
}

// formatProbe returns a command that prints whether TCP and UDP can be sent to address.
func formatProbe(address *net.TCPAddr) string {
	return fmt.Sprintf(`for protocol in tcp udp; do (echo >/dev/$protocol/%s/%d) 2>/dev/null && echo sent || echo refused; done`,
		address.IP, address.Port)
}

func TestOpenNetworkGuardsTheHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		extraArgs          string
		isRemote, isListed bool
		expected           string
	}{
		"local":         {extraArgs: "[]", expected: "refused\nrefused\n"},
		"remote":        {extraArgs: "[]", isRemote: true, expected: "refused\nrefused\n"},
		"remote listed": {extraArgs: "[]", isRemote: true, isListed: true, expected: "sent\nsent\n"},
		"own network":   {extraArgs: `["--network", "bridge"]`, expected: "sent\nsent\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture := testbed.On(t, "docker")
			server := startBridgeServer(t)
			fixture.Set("docker_extra_args", c.extraArgs)
			if c.isListed {
				fixture.Set("network_allow", `["`+server.String()+`"]`)
			}
			if c.isRemote {
				engine := fixture.Write("docker", "#!/bin/sh\ncase $* in *type=bind*) exit 125;; esac\nexec docker \"$@\"\n")
				testbed.Must(t, os.Chmod(engine, 0o700))
				fixture.Env = append(fixture.Env, "BERTH_DOCKER_BINARY="+engine)
			}
			testbed.Equal(t, fixture.OK("exec", formatProbe(server)), c.expected)
			testbed.Equal(t, fixture.OK("exec", "grep CapBnd /proc/self/status"), "CapBnd:\t00000000000000eb\n")
		})
	}
}

func TestOpenNetworkKeepsTheEngineNetwork(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	enterEngineNetwork(t)
	fixture.Set("docker_extra_args", `["--publish", "127.0.0.1::8000"]`)
	address := strings.TrimSpace(fixture.OK("exec", `python3 -m http.server 8000 >/dev/null 2>&1 &
		until (: >/dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done; grep "$(hostname)" /etc/hosts | cut -f1`))

	published := testbed.Run(t, exec.CommandContext(t.Context(), "docker", "port", fixture.Containers()[0], "8000")).Stdout
	conn, err := net.Dial("tcp", strings.TrimSpace(published))
	testbed.Must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	testbed.Must(t, err)
	response, err := io.ReadAll(conn)
	testbed.Must(t, err)
	testbed.Contains(t, string(response), "200 OK")

	probe := formatProbe(&net.TCPAddr{IP: net.ParseIP(address), Port: 8000})
	testbed.Equal(t, fixture.OK("exec", "--task", "other", probe), "sent\nsent\n")

	// An engine's exec has the capabilities of the setup, so the sandbox must not be able to choose its program.
	testbed.Equal(t, fixture.OK("exec", "for dir in /.berth /.berth/bin; do mountpoint -q $dir && echo mounted; done"),
		"mounted\nmounted\n")
}
