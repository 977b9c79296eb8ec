package bench

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// mcpServer is a running `berth mcp`. The protocol is spoken by hand, so that no client's own time is counted.
type mcpServer struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	answers *bufio.Reader
	id      int
}

func startMCP(b *testing.B, fixture *testbed.Fixture, env ...string) *mcpServer {
	m := &mcpServer{cmd: fixture.Command("mcp")}
	m.cmd.Env = append(m.cmd.Env, env...)
	m.in, _ = m.cmd.StdinPipe()
	out, _ := m.cmd.StdoutPipe()
	m.answers = bufio.NewReaderSize(out, 64<<10)
	testbed.Must(b, m.cmd.Start())
	answer, err := m.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	testbed.Must(b, err)
	testbed.Contains(b, string(answer), `"name":"berth"`)
	_, _ = io.WriteString(m.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	return m
}

func (m *mcpServer) request(method, params string) ([]byte, error) {
	m.id++
	_, _ = fmt.Fprintf(m.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", m.id, method, params)
	return m.answers.ReadBytes('\n')
}

func (m *mcpServer) end() { _, _ = m.in.Close(), m.cmd.Wait() }

func BenchmarkMCP(b *testing.B) {
	r := newBenchFixture(b, testbed.On(b, "docker"))
	compareWorkloads(0.35, 20, 25, workload{name: "MCP terminal, echo hi", run: func() {
		r.expectResponse(viaMCP, execute, `"output":"hi\n","exit_code":0`, "echo hi")
	}}, newBashWorkload(b, "echo hi", "hi\n"))

	var started *mcpServer
	compareWorkloads(0, 10, 5, workload{"MCP, start and initialize", func() { started = startMCP(b, r.Fixture) }, func() { started.end() }},
		newBashWorkload(b, "echo hi", "hi\n"))
}
