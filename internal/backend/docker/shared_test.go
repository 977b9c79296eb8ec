package docker_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestAnotherRecordsContainerIsSpared(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "touch /opt/package")
	fixture.Set("sandbox_dir", filepath.Join(fixture.Dir, "elsewhere"))
	assertRejected(t, fixture.Berth("exec", "true"), "earlier sandbox")
	fixture.Berth("rm", "--purge", "--yes")
	fixture.Set("sandbox_dir", filepath.Join(fixture.Home, "sandboxes"))
	testbed.Equal(t, fixture.OK("exec", "ls /opt"), "package\n")
}

func TestTwoInstallationsAtOnePath(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "touch /opt/first")
	fixture.OK("stop")
	first := fixture.Containers()[0]
	own := []string{"installation", "sandboxes"}
	for _, name := range own {
		testbed.Must(t, os.Rename(filepath.Join(fixture.Home, name), filepath.Join(fixture.Dir, name)))
	}
	testbed.Equal(t, fixture.OK("exec", "ls /opt"), "")
	testbed.Equal(t, runReap(t, fixture), "")
	testbed.Contains(t, fixture.Berth("doctor").Stdout, "another BERTH_HOME")
	fixture.OK("rm", "--purge", "--yes")
	for _, name := range own {
		testbed.Must(t, os.RemoveAll(filepath.Join(fixture.Home, name)))
		testbed.Must(t, os.Rename(filepath.Join(fixture.Dir, name), filepath.Join(fixture.Home, name)))
	}
	testbed.Equal(t, fixture.OK("exec", "ls /opt"), "first\n")
	testbed.Equal(t, fixture.Containers()[0], first)
}

func TestSandboxRemembersItsEngine(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "touch /opt/package work")
	own := fixture.Env
	// This engine has no containers until it is asked to make one.
	useOtherEngine := func() {
		wrapCLI(t, fixture, `DOCKER_HOST=${DOCKER_HOST%/}; case $1 in
			system) exit 1;;
			info) $real "$@" | sed 's/"ID":"[^"]*"/"ID":"other"/'; exit;;
			ps) [ -e made ] || exit 0;;
			run) touch made;;
		esac`)
		fixture.Env = append(fixture.Env, "DOCKER_HOST="+os.Getenv("DOCKER_HOST")+"/")
	}
	useOtherEngine()
	for _, args := range [][]string{{"stop"}, {"recreate"}, {"snapshot", "save", "s"}, {"rm", "--purge", "--yes"}} {
		assertRejected(t, fixture.Berth(args...), "switch back")
	}
	testbed.Contains(t, fixture.Berth("ls").Stdout, "unknown")
	fixture.Env = own
	fixture.OK("stop")
	useOtherEngine()
	assertRejected(t, fixture.Berth("exec", "true"), "switch back")
	fixture.Env = own
	testbed.Equal(t, fixture.OK("exec", "ls /opt; ls"), "package\nwork\n")

	fixture.Engine("rm", "--force", fixture.Containers()[0])
	useOtherEngine()
	fixture.OK("reset", "--yes")
	testbed.Equal(t, fixture.OK("exec", "ls /opt; ls"), "work\n")
}
