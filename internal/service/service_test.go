package service_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// newUnmanagedFixture has no manager that runs, and keeps clear of the developer's own.
func newUnmanagedFixture(t *testing.T) *testbed.Fixture {
	s := testbed.NewFixture(t)
	s.Env = append(s.Env, "PATH="+s.Dir, "HOME="+s.Dir, "XDG_CONFIG_HOME="+s.Dir, "XDG_RUNTIME_DIR="+s.Dir)
	return s
}

func readStatus(t *testing.T, s *testbed.Fixture) (status service.Status) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(s.OK("gateway", "status", "--json")), &status))
	return status
}

func TestGatewayRunByHand(t *testing.T) {
	s := newUnmanagedFixture(t)
	testbed.Contains(t, s.Berth("gateway", "start").Stderr, "no service manager", "berth gateway run")
	if got := readStatus(t, s); got.State != "stopped" || got.Manager != "none" || got.Desired != "" {
		t.Errorf("%+v", got)
	}

	follow := s.Command("logs", "--follow")
	followed, err := follow.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, follow.Start())
	defer func() { _, _ = follow.Process.Kill(), follow.Wait() }()
	run := s.Command("gateway", "run")
	testbed.Must(t, run.Start())
	defer func() { _ = run.Process.Kill() }()
	testbed.WaitUntil(t, "the gateway", func() bool { return readStatus(t, s).State == "running" })
	testbed.Contains(t, s.OK("gateway", "status"), "none (run by hand)")
	testbed.Equal(t, readStatus(t, s).PID, run.Process.Pid)

	second := s.Berth("gateway", "run")
	testbed.Equal(t, second.Code, 78)
	testbed.Equal(t, strings.Count(second.Stderr, "\n"), 1)
	testbed.Contains(t, second.Stderr+s.Berth("gateway", "restart").Stderr, "already has a gateway")

	testbed.Contains(t, s.OK("gateway", "stop"), "stopped")
	testbed.Must(t, run.Wait())
	for lines := bufio.NewScanner(followed); !strings.Contains(lines.Text(), "gateway stopped"); {
		if !lines.Scan() {
			t.Fatal("the follower ended early")
		}
	}
	testbed.Equal(t, s.OK("logs", "--level", "error"), "")
}

// A gateway in a container writes a process id that means another process here.
func TestStopSignalsNoUnrelatedProcess(t *testing.T) {
	s := newUnmanagedFixture(t)
	run, unrelatedProcess := s.Command("gateway", "run"), exec.Command("sleep", "600")
	for _, cmd := range []*exec.Cmd{run, unrelatedProcess} {
		testbed.Must(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	}
	testbed.WaitUntil(t, "the gateway", func() bool { return readStatus(t, s).State == "running" })
	s.Write(filepath.Join(s.Home, "gateway.pid"), strconv.Itoa(unrelatedProcess.Process.Pid))
	testbed.Contains(t, s.Berth("gateway", "stop").Stderr, "runs in another container")
	testbed.Must(t, unrelatedProcess.Process.Kill())
	_ = unrelatedProcess.Wait()
	testbed.Equal(t, unrelatedProcess.ProcessState.String(), "signal: killed")
}

func TestLaunchdIsToldNotToRetryBadSettings(t *testing.T) {
	s := newUnmanagedFixture(t)
	s.Write(filepath.Join(s.Home, "config.yaml"), "terminal: {timeout: soon}")
	for manager, code := range map[string]int{"launchd": 0, "systemd": 78} {
		testbed.Equal(t, s.Berth("gateway", "run", "--manager", manager).Code, code)
	}
	testbed.Contains(t, s.OK("logs"), "ERROR", "terminal.timeout")
	testbed.Contains(t, s.OK("gateway", "status"), "failed", "terminal.timeout")
}

func TestUnitFilesPassVerification(t *testing.T) {
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		testbed.Skip(t, "needs systemd-analyze")
	}
	s := newUnmanagedFixture(t)
	s.Env = append(s.Env, "PATH="+os.Getenv("PATH"), "API_KEY=secret", "BERTH_HOME="+filepath.Join(s.Dir, `it's "100%" $odd\ é`))
	s.OK("profile", "create", "coder")
	testbed.Contains(t, s.Berth("gateway", "install").Stderr, "loginctl enable-linger")
	s.OK("-p", "coder", "gateway", "install")
	units := func() []string {
		found, _ := filepath.Glob(filepath.Join(s.Dir, "systemd/user/*.service"))
		return found
	}
	testbed.Equal(t, len(units()), 2)
	verify := exec.Command(analyze, append([]string{"--user", "--man=no", "verify"}, units()...)...)
	verify.Env = append(verify.Environ(), s.Env...)
	if out := testbed.Run(t, verify); out.Code != 0 || strings.Contains(out.Stdout+out.Stderr, "berth") {
		t.Errorf("%+v", out)
	}
	if text, _ := os.ReadFile(units()[0]); strings.Contains(string(text), "secret") {
		t.Errorf("the unit holds the caller's environment:\n%s", text)
	}
	s.OK("profile", "delete", "coder", "--yes")
	s.OK("gateway", "uninstall")
	testbed.Equal(t, len(units()), 0)
}
