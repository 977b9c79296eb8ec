package bench

import (
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/wire"
)

// BenchmarkTransparentTCP times the same client in a sandbox and on the host, against a server on the host's loopback.
func BenchmarkTransparentTCP(b *testing.B) {
	const chunkSize = 1 << 20
	chunkCount := scaleSize(1024)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(b, err)
	defer func() { _ = listener.Close() }()
	go wire.ServeProxied(listener, func(conn net.Conn) {
		chunk := make([]byte, chunkSize)
		for range chunkCount {
			_, _ = conn.Write(chunk) // the client counts the bytes
		}
		_ = conn.Close()
	})
	port := listener.Addr().(*net.TCPAddr).Port
	formatDownload := func(host string) string {
		return fmt.Sprintf(`dd bs=1M of=/dev/null </dev/tcp/%s/%d 2>&1 | awk '/bytes/ {print $1}'`, host, port)
	}
	expected := fmt.Sprintln(chunkCount * chunkSize)

	fixture := testbed.On(b, "native")
	fixture.Set("network", "allowlist", "network_allow", fmt.Sprintf(`["host.berth.internal:%d"]`, port))
	fixture.OK("create")
	compareWorkloads(2, 9, 1,
		workload{name: "1 GiB through the transparent path", run: func() {
			expectOutput(b, fixture.Command("exec", formatDownload("host.berth.internal")), expected)
		}},
		workload{name: "direct loopback", run: func() {
			expectOutput(b, exec.CommandContext(b.Context(), "bash", "-c", formatDownload("127.0.0.1")), expected)
		}})
}
