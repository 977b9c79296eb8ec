package serve_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func (s *server) kill() {
	testbed.Must(s.t, s.process.Process.Kill())
	_ = s.process.Wait() // it reports the signal
}

func TestNextServerPurgesTheEphemeralSandboxesOfAKilledOne(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	running := startServer(t, fixture)
	running.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "in-use", "ephemeral": true})
	killed := startServer(t, fixture)
	killed.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "orphan", "ephemeral": true})
	killed.expectStatus(http.StatusCreated, "POST /sandboxes/orphan/forks", object{"task": "orphan", "count": 2, "ephemeral": true})
	killed.kill()

	next := startServer(t, fixture)
	testbed.WaitUntil(t, "the orphans are purged", func() bool { return !strings.Contains(fixture.Berth("ls").Stdout, "orphan") })
	next.stop()
	running.expectStatus(http.StatusOK, "GET /sandboxes/in-use", nil)
	running.stop()
	owners, err := os.ReadDir(filepath.Join(fixture.Home, "serve", "owners"))
	testbed.Must(t, err)
	testbed.Equal(t, len(owners), 0)
}

func TestEphemeralSandboxesSurviveTheirServerWhileItsClientRuns(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	killed, socketPath := startPrivateServer(t, fixture)
	killed.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a", "ephemeral": true})
	killed.kill()
	testbed.Must(t, os.Remove(socketPath))
	startServer(t, fixture).stop()

	next, _ := startPrivateServer(t, fixture)
	next.expectStatus(http.StatusOK, "POST /sandboxes/a/exec", object{"command": "true"})
	next.stop()
	testbed.Equal(t, strings.TrimSpace(fixture.OK("ls", "--json")), "[]")
}

func TestEphemeralSandboxDeletesNothingPersistent(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "a", "echo kept >file")
	fixture.OK("rm", "--task", "a", "--yes")
	s := startServer(t, fixture)
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a", "ephemeral": true, "ttl_seconds": 600})
	persistent := s.expectStatus(http.StatusCreated, "POST /sandboxes/a/fork", object{"task": "persistent"})
	testbed.Equal(t, persistent.fields["expires_at"], nil)
	ephemeral := s.expectStatus(http.StatusCreated, "POST /sandboxes/a/fork", object{"task": "b", "ephemeral": true})
	testbed.Equal(t, ephemeral.fields["expires_at"] != nil, true)
	s.stop()
	testbed.Equal(t, fixture.OK("exec", "--task", "a.kept-1", "cat file"), "kept\n")
}

func TestPrivateEphemeralSandboxLeavesTheFilesOfItsTask(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("docker_persist_across_processes", "false")
	s := startServer(t, fixture)
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a", "ephemeral": true})
	s.expectStatus(http.StatusOK, "POST /sandboxes/a/exec", object{"command": "touch temporary"})
	s.expectStatus(http.StatusNoContent, "DELETE /sandboxes/a", nil)
	fixture.OK("exec", "--task", "a", "echo kept >file")
	s.stop()
	testbed.Equal(t, fixture.OK("exec", "--task", "a", "cat file"), "kept\n")
}
