package scenarios

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// boardFixture is a fixture with a board.
type boardFixture struct {
	*testbed.Fixture
	t     *testing.T
	board *kanban.Board
}

func newTargetFixture(t *testing.T, target string, settings ...string) *boardFixture {
	t.Parallel()
	return newBoardFixture(t, testbed.On(t, target), settings...)
}

func newBoardFixture(t *testing.T, s *testbed.Fixture, settings ...string) *boardFixture {
	s.Set(append([]string{"kanban.max_in_progress", "8", "home_mode", "profile"}, settings...)...)
	board, err := kanban.Open(s.Home, kanban.DefaultBoard)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = board.Close() })
	return &boardFixture{s, t, board}
}

// createProfile makes one with the default's settings, and then these.
func (o *boardFixture) createProfile(name string, settings ...string) {
	o.t.Helper()
	o.OK("profile", "create", name, "--clone")
	for pair := range slices.Chunk(settings, 2) {
		testbed.Must(o.t, config.Set(config.Home{Root: o.Home, Profile: name}, pair[0], pair[1]))
	}
}

func (o *boardFixture) kanban(args ...string) string {
	o.t.Helper()
	return strings.TrimSpace(o.OK(append([]string{"kanban"}, args...)...))
}

// addTask makes a task for the default profile, unless a flag says otherwise.
func (o *boardFixture) addTask(flags ...string) string {
	o.t.Helper()
	return o.kanban(append([]string{"create", "a task", "--assignee=default"}, flags...)...)
}

// dispatchUntilQuiescent dispatches until the tasks have settled, and returns wait's exit code.
func (o *boardFixture) dispatchUntilQuiescent(ids ...string) int {
	o.t.Helper()
	out := o.Berth(append([]string{"kanban", "wait", "--dispatch", "--timeout=3m"}, ids...)...)
	if out.Code > 1 {
		o.t.Fatalf("wait: %+v", out)
	}
	return out.Code
}

// dispatchUntilDone dispatches until the tasks are done.
func (o *boardFixture) dispatchUntilDone(ids ...string) {
	o.t.Helper()
	if o.dispatchUntilQuiescent(ids...) != 0 {
		o.t.Fatalf("not all are done:\n%s", o.kanban("list"))
	}
}

func (o *boardFixture) tick(flags ...string) (r dispatch.Report) {
	o.t.Helper()
	testbed.Must(o.t, json.Unmarshal([]byte(o.kanban(append([]string{"dispatch", "--json"}, flags...)...)), &r))
	return r
}

func (o *boardFixture) showTask(id string) kanban.Detail {
	o.t.Helper()
	d, err := o.board.GetDetail(o.t.Context(), id)
	testbed.Must(o.t, err)
	return d
}

func (o *boardFixture) listOutcomes(id string) string {
	var all []string
	for _, run := range o.showTask(id).Runs {
		all = append(all, run.Outcome)
	}
	return strings.Join(all, " ")
}

func (o *boardFixture) listEvents(id, kind string) []kanban.Event {
	return slices.DeleteFunc(o.showTask(id).Events, func(e kanban.Event) bool { return e.Kind != kind })
}

func (o *boardFixture) waitForEvents(id, kind string, n int) {
	o.t.Helper()
	testbed.WaitUntil(o.t, kind+" events", func() bool { return len(o.listEvents(id, kind)) >= n })
}

// waitForFile returns a file in the fixture's directory, once it has a whole line.
func (o *boardFixture) waitForFile(name string) string {
	o.t.Helper()
	var text []byte
	testbed.WaitUntil(o.t, name, func() bool { text, _ = os.ReadFile(filepath.Join(o.Dir, name)); return slices.Contains(text, '\n') })
	return strings.TrimSpace(string(text))
}

func (o *boardFixture) waitForPID(name string) int {
	o.t.Helper()
	pid, err := strconv.Atoi(o.waitForFile(name))
	testbed.Must(o.t, err)
	return pid
}

// isAlive is false of a zombie, which waits only for its parent.
func isAlive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// process is a gateway that the test has started.
type process struct {
	*exec.Cmd
	logPath string
}

func (p process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p process) kill() { _, _ = p.Process.Kill(), p.Wait() }

// launchGateway starts a gateway, and does not wait for it.
func (o *boardFixture) launchGateway(profile string) process {
	o.t.Helper()
	log, err := os.CreateTemp(filepath.Dir(o.Dir), "gateway")
	testbed.Must(o.t, err)
	defer func() { _ = log.Close() }()
	p := process{o.Command("-p", profile, "gateway", "run"), log.Name()}
	p.Stderr = log
	testbed.Must(o.t, p.Start())
	o.t.Cleanup(func() {
		p.kill()
		warnings := slices.DeleteFunc(slices.Collect(strings.Lines(p.log())), func(line string) bool { return strings.Contains(line, "level=INFO") })
		if o.t.Failed() && len(warnings) > 0 {
			o.t.Logf("a gateway of %s:\n%s", profile, strings.Join(warnings, ""))
		}
	})
	return p
}

func (o *boardFixture) startGateway() process {
	o.t.Helper()
	p := o.launchGateway(config.DefaultProfile)
	testbed.WaitUntil(o.t, "the gateway", func() bool {
		return o.readGatewayState().PID == p.Process.Pid && strings.Contains(p.log(), "dispatching")
	})
	return p
}

func (o *boardFixture) readGatewayState() gateway.State {
	s, err := gateway.ReadState(config.Home{Root: o.Home, Profile: config.DefaultProfile})
	testbed.Must(o.t, err)
	return s
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return string(text)
}
