package image_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/testbed"
)

// tag names the image under test: the Dockerfile's runtime stage, with this run's binary.
var tag = "berth-test/service:" + strings.ToLower(rand.Text()[:10])

var buildImage = sync.OnceValue(func() error {
	cmd := exec.Command("docker", "build", "--quiet", "--network", "none", "--tag", tag, "--file", "-", filepath.Dir(testbed.Binary()))
	cmd.Stdin = strings.NewReader("FROM berth-test/runtime\nCOPY berth berth-*-linux-* /usr/local/bin/\n" +
		"ENV BERTH_GUEST=/usr/local/bin")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

func TestMain(m *testing.M) {
	code := testbed.Main(m)
	if testbed.HasEngine("image") {
		_ = exec.Command("docker", "image", "rm", tag).Run()
	}
	os.Exit(code)
}

func needImage(t *testing.T) {
	t.Helper()
	testbed.Need(t, "image")
	t.Parallel()
	testbed.Must(t, buildImage())
}

func runDocker(t *testing.T, args ...string) testbed.Outcome {
	return testbed.Run(t, exec.Command("docker", args...))
}

// runArgs are those of `docker run`, with flags before the image and a command after it.
func runArgs(flags []string, command ...string) []string {
	return slices.Concat([]string{"run", "--network", "none", "--pids-limit", "1024"}, flags, []string{tag}, command)
}

// runToCompletion runs a container to its end.
func runToCompletion(t *testing.T, flags []string, command ...string) testbed.Outcome {
	return runDocker(t, runArgs(append([]string{"--rm"}, flags...), command...)...)
}

// newVolumeFlags returns the flags that mount a new volume as the state root.
func newVolumeFlags(t *testing.T) []string {
	name := testbed.Docker(t, "volume", "create")
	t.Cleanup(func() { testbed.Docker(t, "volume", "rm", name) })
	return []string{"--volume", name + ":/opt/data"}
}

type container struct {
	t  *testing.T
	id string
	// user runs the test's commands.
	user string
}

func bootContainer(t *testing.T, flags []string, command ...string) container {
	t.Helper()
	c := container{t, testbed.Docker(t, runArgs(append([]string{"--detach"}, flags...), command...)...), "berth"}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the container's output:\n%s", c.output())
		}
		testbed.Docker(t, "rm", "--force", "--volumes", c.id)
	})
	return c
}

func (c container) withUser(user string) container { c.user = user; return c }

func (c container) in(t *testing.T) container { c.t = t; return c }

func (c container) runScript(script string) testbed.Outcome {
	return runDocker(c.t, "exec", "--user", c.user, c.id, "sh", "-ec", script)
}

// sh runs a script, which must succeed, and returns its stdout without the last newline.
func (c container) sh(script string) string {
	c.t.Helper()
	return testbed.Docker(c.t, "exec", "--user", c.user, c.id, "sh", "-ec", script)
}

func (c container) output() string {
	out := runDocker(c.t, "logs", c.id)
	return out.Stdout + out.Stderr
}

func (c container) getStatus(profile string) (s service.Status) {
	c.t.Helper()
	testbed.Must(c.t, json.Unmarshal([]byte(c.sh("berth gateway status --json -p "+profile)), &s))
	return s
}

func (c container) waitForState(profile, state string) (s service.Status) {
	c.t.Helper()
	testbed.WaitUntil(c.t, "the gateway of "+profile+" to be "+state, func() bool { s = c.getStatus(profile); return s.State == state })
	return s
}

// killGateway kills a gateway, and waits for the next.
func (c container) killGateway(profile string) {
	c.t.Helper()
	old := c.waitForState(profile, "running").PID
	c.sh(fmt.Sprint("kill -9 ", old))
	testbed.WaitUntil(c.t, "another gateway", func() bool { s := c.getStatus(profile); return s.State == "running" && s.PID != old })
}
