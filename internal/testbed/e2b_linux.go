package testbed

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// E2BServer is a `berth serve` whose templates `base` and `code-interpreter-v1` are the image E2BTemplate.
type E2BServer struct {
	fixture *Fixture
	// env holds the variables that the server has printed.
	env []string
}

// StartE2BServer runs `berth serve` with args until the test ends, and copies scripts to the fixture's directory.
// The caller must be in a network namespace that has only a loopback, so that no SDK can reach E2B itself.
func (s *Fixture) StartE2BServer(scripts fs.FS, args ...string) *E2BServer {
	s.t.Helper()
	Need(s.t, "e2b")
	s.AddImage(E2BTemplate)
	s.Set("e2b.base_image", E2BTemplate, "e2b.interpreter_image", E2BTemplate)
	Must(s.t, os.CopyFS(s.Dir, scripts))
	Must(s.t, os.Symlink(os.Getenv("BERTH_TEST_E2B"), filepath.Join(s.Dir, "node_modules")))
	s.Write("package.json", `{"type": "module"}`)

	process := s.Command(append([]string{"serve", "--port", "0", "--json"}, args...)...)
	var stderr bytes.Buffer
	process.Stderr = &stderr
	stdout, err := process.StdoutPipe()
	Must(s.t, err)
	Must(s.t, process.Start())
	s.t.Cleanup(func() {
		_ = process.Process.Signal(syscall.SIGTERM) // it may have exited, which Wait reports
		if err := process.Wait(); err != nil || s.t.Failed() || strings.Contains(stderr.String(), "panic") {
			s.t.Errorf("the server ended with the error %v, and its stderr is:\n%s", err, &stderr)
		}
		// Only Berth can delete the files of subordinate ids in the templates that were built.
		s.OK("rm", "--all", "--purge", "--yes")
		s.OK("image", "prune", "--all", "--yes")
	})
	var variables map[string]string
	Must(s.t, json.NewDecoder(stdout).Decode(&variables))
	server := &E2BServer{fixture: s}
	for name, value := range variables {
		server.env = append(server.env, name+"="+value)
	}
	return server
}

// NewNodeCommand returns Node.js with args, in the directory of the scripts. It has only the server's variables, PATH and env.
func (s *E2BServer) NewNodeCommand(env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.fixture.t.Context(), "node", args...)
	cmd.Dir = s.fixture.Dir
	cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, s.env, env)
	return cmd
}

// RerunE2BWithSubordinateIDs is RerunWithSubordinateIDs for a test that calls StartE2BServer.
// It reruns the test in a network namespace that has only a loopback, and with BERTH_TEST_IS_ISOLATED set.
func RerunE2BWithSubordinateIDs(t *testing.T, args ...string) string {
	t.Helper()
	Need(t, "e2b")
	IsolateNetwork(t)
	env := []string{"BERTH_TEST_IS_ISOLATED=1", "BERTH_TEST_E2B=" + os.Getenv("BERTH_TEST_E2B"), formatRootfsVariable()}
	return rerunAsRootlessUser(t, env, args...)
}
