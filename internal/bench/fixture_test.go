package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/testbed"
)

// frontEnd is one of Berth's interfaces.
type frontEnd int

const (
	viaLibrary frontEnd = iota
	viaCLI
	viaMCP
	viaHTTP
)

var frontEnds = []frontEnd{viaLibrary, viaCLI, viaMCP, viaHTTP}

func (f frontEnd) String() string { return [...]string{"Library", "CLI", "MCP", "HTTP"}[f] }

const apiKey = "benchmark-key"

// benchFixture reaches a fixture's default sandbox, and its board, through every interface.
type benchFixture struct {
	*testbed.Fixture
	b   *testing.B
	ctx context.Context
	// Each of these starts when it is first needed.
	sandbox func() *berth.Sandbox
	mcp     *mcpServer
	gateway *exec.Cmd
	url     string
	client  http.Client
	// workerEnv is added to the MCP server's environment.
	workerEnv []string
	// onCLI, if set, is told of each berth command that has started.
	onCLI func(pid int)
}

func newBenchFixture(b *testing.B, fixture *testbed.Fixture) *benchFixture {
	r := &benchFixture{Fixture: fixture, b: b, ctx: b.Context(), sandbox: sync.OnceValue(func() *berth.Sandbox { return fixture.Open("") })}
	r.client.Transport = &http.Transport{MaxIdleConnsPerHost: 64}
	fixture.Set("kanban.dispatch_in_gateway", "false")
	if fixture.Target.Name == "ssh" { // whose home is shared, and outlasts the fixture
		testbed.Must(b, os.Chmod(fixture.Dir, 0o777))
		fixture.Set("cwd", fixture.Dir)
	}
	b.Cleanup(r.stopServers)
	return r
}

// serve starts an interface's server if need be, and returns the process that does its work.
func (r *benchFixture) serve(via frontEnd) (pid int) {
	switch via {
	case viaMCP:
		if r.mcp == nil {
			r.mcp = startMCP(r.b, r.Fixture, r.workerEnv...)
		}
		return r.mcp.cmd.Process.Pid
	case viaHTTP:
		if r.gateway == nil {
			r.gateway = r.Command("gateway", "run")
			r.gateway.Env = append(r.gateway.Env, "API_SERVER_ENABLED=true", "API_SERVER_PORT=0", "API_SERVER_KEY="+apiKey)
			testbed.Must(r.b, r.gateway.Start())
			testbed.WaitUntil(r.b, "the API", func() bool {
				state, _ := gateway.ReadState(config.Home{Root: r.Home, Profile: config.DefaultProfile})
				r.url = state.Platforms["api_server"].Address
				return r.url != "" && state.PID == r.gateway.Process.Pid
			})
		}
		return r.gateway.Process.Pid
	}
	return os.Getpid()
}

func (r *benchFixture) stopServers() {
	if r.mcp != nil {
		r.mcp.end()
	}
	if r.gateway != nil {
		_, _ = r.gateway.Process.Signal(syscall.SIGTERM), r.gateway.Wait()
	}
	r.mcp, r.gateway = nil, nil
}

// measure gives the time of some work, and the peak memory of the process that first did
// it on the host, in a new server. For the library, that is the benchmark's own.
func (r *benchFixture) measure(via frontEnd, w workload) string {
	elapsed, peak := r.measureOnce(via, w)
	if elapsed < slow {
		elapsed = sampleMedian(w)
	}
	return fmt.Sprintf("%s, %.0f MiB", withUnit(elapsed), peak)
}

// measureOnce is measure for a single run. It returns milliseconds and MiB.
func (r *benchFixture) measureOnce(via frontEnd, w workload) (elapsed, peak float64) {
	r.stopServers()
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // forgets the peak so far
	var watchers sync.WaitGroup
	var mu sync.Mutex
	pid := r.serve(via)
	// The peak that wait reports includes the parent's memory, so a command is watched instead.
	r.onCLI = func(pid int) {
		watchers.Go(func() {
			for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
				time.Sleep(pause)
				seen := readMemoryMiB(pid, "VmHWM")
				if seen == 0 {
					return
				}
				mu.Lock()
				peak = max(peak, seen)
				mu.Unlock()
			}
		})
	}
	elapsed = w.measureOnce()
	watchers.Wait()
	if r.onCLI = nil; via != viaCLI {
		peak = readMemoryMiB(pid, "VmHWM")
	}
	return elapsed, peak
}

// call is one use of a verb.
type call struct {
	*benchFixture
	args []string
	in   io.Reader
	out  io.Writer
	// accept is the Accept header of an HTTP request, if any.
	accept string
}

// verb is how each interface is asked for one thing. It has nil for one that does not offer it.
type verb [4]func(call) error

func (v verb) frontEnds() []frontEnd {
	return slices.DeleteFunc(slices.Clone(frontEnds), func(via frontEnd) bool { return v[via] == nil })
}

// stream may be called from any goroutine, once the interface is served.
func (r *benchFixture) stream(via frontEnd, v verb, in io.Reader, out io.Writer, args ...string) error {
	r.serve(via)
	if err := v[via](call{benchFixture: r, args: args, in: in, out: out}); err != nil {
		return fmt.Errorf("%v %.200q: %w", via, args, err)
	}
	return nil
}

// expectResponse returns the answer, which must hold expected.
func (r *benchFixture) expectResponse(via frontEnd, v verb, expected string, args ...string) string {
	r.b.Helper()
	var out strings.Builder
	testbed.Must(r.b, r.stream(via, v, nil, &out, args...))
	if !strings.Contains(out.String(), expected) {
		r.b.Fatalf("%v %.200q: %.1000q lacks %q", via, args, out.String(), expected)
	}
	return out.String()
}

// sh runs text that must succeed, through the library.
func (r *benchFixture) sh(format string, args ...any) string {
	r.b.Helper()
	return testbed.Sh(r.b, r.sandbox(), fmt.Sprintf(format, args...))
}

// fill puts the arguments in place of $0, $1 and so on.
func (c call) fill(template string, quote func(string) string) string {
	return os.Expand(template, func(name string) string {
		i, _ := strconv.Atoi(name)
		return quote(c.args[i])
	})
}

func plain(text string) string { return text }

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

// lib makes a call to the library, and prints what it returns.
func lib(fn func(call, *berth.Sandbox) (any, error)) func(call) error {
	return func(c call) error {
		got, err := fn(c, c.sandbox())
		if got != nil {
			_, _ = fmt.Fprint(c.out, got)
		}
		return err
	}
}

// cli runs berth with the template's words.
func cli(template string) func(call) error {
	return func(c call) error {
		words := strings.Fields(template)
		for i, word := range words {
			words[i] = c.fill(word, plain)
		}
		var stderr strings.Builder
		cmd := c.Command(words...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = c.in, c.out, &stderr
		if err := cmd.Start(); err != nil {
			return err
		}
		if c.onCLI != nil {
			c.onCLI(cmd.Process.Pid)
		}
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
}

// tool calls an MCP tool with the template's JSON.
func tool(name, template string) func(call) error {
	return func(c call) error {
		answer, err := c.mcp.request("tools/call", `{"name":"`+name+`","arguments":`+c.fill(template, quoted)+"}")
		if err == nil && bytes.Contains(answer, []byte(`"isError":true`)) {
			err = errors.New(string(answer))
		}
		_, _ = c.out.Write(answer)
		return err
	}
}

// route sends the template "METHOD PATH JSON". A path that starts with ~ is the
// sandbox's. Without JSON, the body is the call's input.
func route(template string) func(call) error {
	parts := strings.SplitN(strings.Replace(template, "~", "/sandboxes/default", 1), " ", 3)
	return func(c call) error {
		if len(parts) == 3 {
			c.in = strings.NewReader(c.fill(parts[2], quoted))
		}
		req, err := http.NewRequestWithContext(c.ctx, parts[0], c.url+"/api/v1"+c.fill(parts[1], plain), c.in)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+apiKey)
		if c.accept != "" {
			req.Header.Set("Accept", c.accept)
		}
		res, err := c.client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = res.Body.Close() }()
		if res.StatusCode >= http.StatusBadRequest {
			text, _ := io.ReadAll(res.Body)
			return fmt.Errorf("%s: %s", res.Status, text)
		}
		_, err = io.Copy(c.out, res.Body)
		return err
	}
}
