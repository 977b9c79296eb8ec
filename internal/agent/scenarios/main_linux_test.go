package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/testbed"
)

// isolatedVariable is set in a test process that has a network namespace with only loopback.
const isolatedVariable = "BERTH_TEST_LOOPBACK_ONLY"

// TestMain runs the tests again in such a namespace if it is root. Only those that need root start a real agent.
func TestMain(m *testing.M) {
	if os.Getuid() != 0 || os.Getenv(isolatedVariable) != "" {
		os.Exit(testbed.Main(m))
	}
	cmd := exec.Command("sh", append([]string{"-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// project is a fixture whose directory is a repository, for a user who has no agent, settings or keys.
type project struct {
	*testbed.Fixture
	t *testing.T
	// userHome is HOME on the host.
	userHome string
}

func newProject(t *testing.T, target string) *project {
	t.Parallel()
	p := &project{Fixture: testbed.On(t, target), t: t}
	p.userHome = filepath.Join(filepath.Dir(p.Dir), "home")
	p.Write(filepath.Join(p.userHome, ".gitconfig"), "[user]\nname = Tester\nemail = tester@example.com\n")
	p.Env = append(p.Env, "HOME="+p.userHome, "PATH=/usr/bin:/bin", "http_proxy=", "https_proxy=", "HTTP_PROXY=", "HTTPS_PROXY=")
	for _, preset := range agent.Presets {
		for _, name := range preset.ListVariables() {
			p.Env = append(p.Env, name+"=")
		}
	}
	p.Write("src/main.txt", "original\n")
	p.runOnHost("git init -q . && git add . && git commit -qm Start")
	return p
}

func (p *project) runOnHost(script string) string {
	p.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.Dir
	cmd.Env = p.Command().Env
	outcome := testbed.Run(p.t, cmd)
	if outcome.Code != 0 {
		p.t.Fatalf("%s: %s", script, outcome.Stderr)
	}
	return outcome.Stdout
}
