package berth_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestFormat1OpensOnDocker(t *testing.T) {
	for _, state := range []string{"running", "stopped", "parked"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			fixture := testbed.On(t, "docker-busybox")
			fixture.Env = []string{"BERTH_TASK=stored"}
			createCommand := exec.Command("testdata/docker-format-1.sh", state,
				filepath.Join(filepath.Dir(testbed.Binary()), "berth-guest-linux-"+runtime.GOARCH))
			createCommand.Env = append(createCommand.Environ(), "BERTH_HOME="+fixture.Home)
			if out := testbed.Run(t, createCommand); out.Code != 0 {
				t.Fatalf("%+v", out)
			}
			containers := strings.Join(fixture.Containers(), " ")
			testbed.Contains(t, fixture.OK("ls"), state)

			const show = "cat file /etc/package ~/file; echo $X"
			testbed.Equal(t, fixture.OK("exec", show), "second\nsecond\nhome\n1\n")
			if state != "parked" { // it was taken as it was, and not made again
				testbed.Equal(t, strings.Join(fixture.Containers(), " "), containers)
			}
			fixture.OK("snapshot", "restore", "first", "--yes")
			testbed.Equal(t, fixture.OK("exec", show+"; cat /tmp/m"), "first\nfirst\nhome\n1\nmem\n")
			fixture.OK("rm", "--purge", "--yes")
			testbed.Equal(t, len(fixture.Containers())+len(fixture.Images()), 0)
		})
	}
}

func TestANewerContainerIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker-busybox")
	fixture.OK("create")
	created := fixture.Containers()[0]
	args := strings.Fields(fixture.Engine("inspect", "--format",
		"--name {{slice .Name 1}}{{range $k, $v := .Config.Labels}} --label {{$k}}={{$v}}{{end}}", created))
	fixture.Engine("rm", "--force", created)
	id := fixture.Engine(slices.Concat([]string{"create"}, args, []string{"--label", "berth-format=2", testbed.Busybox, "true"})...)
	t.Cleanup(func() { fixture.Engine("rm", "--force", id) })
	for _, command := range []string{"exec true", "reset --yes", "rm --purge --yes"} {
		if out := fixture.Berth(strings.Fields(command)...); out.Code == 0 || !strings.Contains(out.Stderr, "format 2, which needs a newer Berth") {
			t.Errorf("berth %s: %+v", command, out)
		}
	}
	fixture.Berth("reap", "--older-than", "1ms")
	testbed.Equal(t, fixture.Engine("inspect", "--format", "{{.State.Status}}", id), "created")
}
