package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// OwnDocker returns a fixture on an engine of the testbed's version that no other test uses, and a function
// that restarts the engine. Only the CLI is pointed at it, not the library.
func OwnDocker(t *testing.T) (fixture *Fixture, restart func()) {
	t.Helper()
	Need(t, "docker")
	NeedRoot(t)
	dir, err := os.MkdirTemp("/var/tmp", "berth-engine-")
	Must(t, err)
	moduleFile, err := exec.Command("go", "env", "GOMOD").Output()
	Must(t, err)
	scriptPath := filepath.Join(filepath.Dir(strings.TrimSpace(string(moduleFile))), "testbed/docker.sh")
	script := func(verb string) string {
		cmd := exec.Command(scriptPath, verb, dir)
		cmd.Env = append(cmd.Environ(), "BERTH_TESTBED_IMAGES=busybox", "BERTH_TESTBED_DOCKER_BIN="+os.Getenv("BERTH_TEST_DOCKER_BIN"))
		out := Run(t, cmd)
		if out.Code != 0 {
			t.Errorf("docker.sh %s: %s", verb, out.Stderr)
		}
		return out.Stdout
	}
	t.Cleanup(func() {
		script("down")
		Must(t, os.RemoveAll(dir))
	})
	address, _, _ := strings.Cut(strings.TrimPrefix(script("up"), "export "), "\n")
	if !strings.HasPrefix(address, "DOCKER_HOST=") {
		t.FailNow()
	}
	fixture = On(t, "docker-busybox")
	fixture.Env = append(fixture.Env, address)
	return fixture, func() { script("restart") }
}
