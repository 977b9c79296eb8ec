package e2b_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestDockerSandboxAllowsSetuidPrograms(t *testing.T) {
	t.Parallel()
	plane := &controlPlane{t: t, fixture: testbed.On(t, "docker")}
	plane.fixture.AddImage(testbed.Busybox)
	plane.fixture.Set("e2b.base_image", testbed.Busybox)
	plane.start()
	id := plane.createSandbox().SandboxID
	testbed.Equal(t, plane.fixture.OK("exec", "--task", id, "grep NoNewPrivs /proc/self/status"), "NoNewPrivs:\t0\n")
}
