package native_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/testbed"
)

func TestCommandsDoNotInheritTheGuestsGOMAXPROCS(t *testing.T) {
	runOnEachNative(t, func(t *testing.T, fixture *testbed.Fixture) {
		testbed.Equal(t, fixture.OK("exec", "env | sed -n /GOMAXPROCS/p"), "")

		if os.Getuid() == 0 { // the guest is not dumpable
			initialEnv, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", guestPID(t, fixture)))
			testbed.Must(t, err)
			testbed.Contains(t, string(initialEnv), "GOMAXPROCS=1\x00")
		}
	})
}

func TestCommandsInheritTheImagesGOMAXPROCS(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.Env = []string{"GOMAXPROCS=3"}
	importImage(t, fixture, "go", config)
	fixture.OK("create", "--image", "go")
	testbed.Equal(t, fixture.OK("exec", "env | sed -n /GOMAXPROCS/p"), "GOMAXPROCS=3\n")
}
