package bench

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkColdNative(b *testing.B) {
	testbed.Need(b, "docker")
	compareWorkloads(0.07, 20, 1, coldStart(b, "native"), newDockerRunWorkload(b))
	compareWorkloads(0.07, 20, 1, coldStart(b, testbed.NativeImage), newDockerRunWorkload(b))

	// With no settings at all.
	fixture := testbed.NewFixture(b)
	compareWorkloads(0.07, 20, 1, workload{"CLI, cold start, native by auto",
		func() { expectOutput(b, fixture.Command("exec", "echo hi"), "hi\n") }, func() {
			fixture.OK("rm", "--purge", "--yes")
		}}, newDockerRunWorkload(b))
}
