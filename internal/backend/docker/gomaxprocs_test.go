package docker_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestGuestRestartsWithGOMAXPROCSThatCommandsDoNotInherit(t *testing.T) {
	fixture := testbed.On(t, "docker")
	testbed.Equal(t, fixture.OK("exec", "env | sed -n /GOMAXPROCS/p"), "")

	if runtime.NumCPU() > 1 && os.Geteuid() == 0 {
		pid := testbed.Docker(t, "inspect", "--format={{.State.Pid}}", fixture.Containers()[0])
		initialEnv, err := os.ReadFile("/proc/" + pid + "/environ")
		testbed.Must(t, err)
		testbed.Contains(t, string(initialEnv), "GOMAXPROCS=1\x00")
	}
}

func TestCommandsInheritTheImagesGOMAXPROCS(t *testing.T) {
	fixture := testbed.On(t, "docker")
	fixture.Set("docker_image", testbed.BuildImage(t, "FROM "+testbed.Debian, "ENV GOMAXPROCS=3"))
	testbed.Equal(t, fixture.OK("exec", "env | sed -n /GOMAXPROCS/p"), "GOMAXPROCS=3\n")
}
