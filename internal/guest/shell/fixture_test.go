package shell

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/guest/capture"
	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// getProcessTable returns the test process's only table, since a table reaps every child.
var getProcessTable = sync.OnceValue(proc.NewTable)

// fixture is a Manager with real shells, behind an in-memory connection.
type fixture struct {
	t *testing.T
	// dir holds home, work and state, which outlast a restart.
	dir     string
	vars    *environ.Store
	manager *Manager
	conn    *wire.Conn
}

type execResult struct {
	wire.ExecResult
	stdout, stderr string
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	policy := backoff.Policy{Initial: time.Millisecond, Max: 20 * time.Millisecond, Timeout: time.Minute}
	if !policy.WaitUntil(context.Background(), condition) {
		t.Fatalf("timed out waiting until %s", description)
	}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	f := &fixture{t: t, dir: dir}
	for _, name := range []string{"home", "work/sub"} {
		requireNoError(t, os.MkdirAll(f.getPath(name), 0o700))
	}
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) writeFile(name, content string) {
	requireNoError(f.t, os.WriteFile(f.getPath(name), []byte(content), 0o600))
}

func (f *fixture) start() {
	scratch, err := os.MkdirTemp(f.dir, "scratch")
	requireNoError(f.t, err)
	gate := proc.NewGate()
	f.vars = &environ.Store{}
	f.manager = NewManager(Config{
		Procs: getProcessTable(), Gate: gate, Limits: proc.WatchLimits("", nil), Vars: f.vars,
		Outputs: capture.Store{Dir: f.getPath("output"), Gate: gate, Vars: f.vars},
		Scratch: scratch, Dir: f.getPath("state"), Cwd: f.getPath("work"), Bashrc: true,
		Env: []string{"PATH=/usr/bin:/bin", "HOME=" + f.getPath("home")},
	})
	handlers := wire.Handlers{}
	wire.Exec.Handle(handlers, f.manager.Exec)
	hostEnd, guestEnd := net.Pipe()
	wire.NewServer(guestEnd, func() wire.Handlers { return handlers })
	f.conn = wire.NewClient(hostEnd)
}

// stop waits for the checkpoints to be written, and kills the shells.
func (f *fixture) stop() {
	_ = f.conn.Close()
	f.manager.mu.Lock()
	defer f.manager.mu.Unlock()
	for _, sh := range f.manager.shells {
		waitUntil(f.t, "the shell is idle and saved", func() bool {
			sh.mu.Lock()
			defer sh.mu.Unlock()
			return sh.leaseCount == 0 && !sh.isSaverRunning
		})
		sh.dropFirstProcess()
	}
}

// waitForStart waits until Start or Preload has finished with the default shell, and returns that.
func (f *fixture) waitForStart() *shell {
	sh := f.manager.shells[DefaultName]
	sh.startLock <- struct{}{}
	<-sh.startLock
	return sh
}

// restart keeps only what is on disk, as a restart of the guest does.
func (f *fixture) restart() {
	f.stop()
	f.start()
}

func (f *fixture) exec(request wire.ExecRequest, text string) execResult {
	f.t.Helper()
	request.Text = []byte(text)
	var stdout, stderr strings.Builder
	result, err := wire.Exec.Stream(f.t.Context(), f.conn, request, wire.IO{Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		f.t.Fatalf("%.80q: %v", text, err)
	}
	return execResult{result, stdout.String(), stderr.String()}
}

func (f *fixture) run(text string) execResult {
	f.t.Helper()
	return f.exec(wire.ExecRequest{}, text)
}

// assertOutput runs text in the default shell. expected has no final newline.
func (f *fixture) assertOutput(text, expected string) {
	f.t.Helper()
	if result := f.run(text); strings.TrimSuffix(result.stdout, "\n") != expected {
		f.t.Errorf("%.80q printed %q, expected %q; stderr is %q", text, result.stdout, expected, result.stderr)
	}
}

func (r execResult) hasNotice(part string) bool {
	return strings.Contains(strings.Join(r.Notices, "\n"), part)
}
