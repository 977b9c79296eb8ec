package testbed

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// testbed/registry.sh starts Debian's docker-registry.
func init() { Engines = append(Engines, "registry") }

// RegistryPath is one of the test registry's files: its address, its certificate ca.crt, or config.json with its login.
func RegistryPath(name string) string { return filepath.Join(os.Getenv("BERTH_TEST_REGISTRY"), name) }

// IsolateNetwork moves the calling goroutine, for the rest of its life, to a network namespace that has only a loopback.
// The listeners that it opens and the commands that it starts are there too, so they cannot reach a public registry.
func IsolateNetwork(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	runtime.LockOSThread() // the thread ends with the goroutine
	Must(t, unix.Unshare(unix.CLONE_NEWNET))
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	Must(t, err)
	defer func() { _ = unix.Close(socket) }()
	loopback, err := unix.NewIfreq("lo")
	Must(t, err)
	loopback.SetUint16(unix.IFF_UP)
	Must(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
}

// UseRegistry is IsolateNetwork with the test registry on the loopback. It gives the fixture's CLI the registry's
// certificate and login, and returns its address.
func (s *Fixture) UseRegistry() (address string) {
	s.t.Helper()
	Need(s.t, "registry")
	IsolateNetwork(s.t)
	address = readRegistryAddress(s.t)
	listener, err := net.Listen("tcp", address)
	Must(s.t, err)
	startRelay(s.t, listener, address)
	s.Env = append(s.Env, "DOCKER_CONFIG="+RegistryPath(""), "SSL_CERT_FILE="+RegistryPath("ca.crt"))
	return address
}

// ExposeRegistryToDocker lets the test's Docker engine reach the test registry at its usual address, until the test ends.
func ExposeRegistryToDocker(t testing.TB) {
	t.Helper()
	Need(t, "docker")
	Need(t, "registry")
	address := readRegistryAddress(t)
	namespace, err := os.Open(os.Getenv("BERTH_TEST_DOCKER_NETNS"))
	Must(t, err)
	defer func() { _ = namespace.Close() }()
	var listener net.Listener
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			listener, err = net.Listen("tcp", address)
		}
		result <- err
	}()
	Must(t, <-result)
	startRelay(t, listener, address)
}

func readRegistryAddress(t testing.TB) string {
	t.Helper()
	address, err := os.ReadFile(RegistryPath("address"))
	Must(t, err)
	return strings.TrimSpace(string(address))
}

// startRelay connects each client of listener to address, in the process's own network namespace, until the test ends.
func startRelay(t testing.TB, listener net.Listener, address string) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				go relayConnection(client, address)
			}
		}
	}()
}

func relayConnection(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
