package bench

import (
	"context"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkForkMany(b *testing.B) {
	testbed.Need(b, "docker")
	fixture := newLayerFixture(b, 1)
	fixture.OK("snapshot", "save", "files")
	serviceID := strings.TrimSpace(fixture.OK("jobs", "start", "--restart", "echo ready; exec sleep 600"))
	fixture.OK("snapshot", "save", "service")

	forkSnapshot := func(name, snapshotName string, checkLastFork func()) workload {
		var tasks []string
		run := func() {
			tasks = strings.Fields(fixture.OK("fork", "--snapshot", snapshotName, "--count", "100", "try"))
		}
		return workload{name, run, func() {
			testbed.Equal(b, len(tasks), 100)
			checkLastFork()
			for _, task := range tasks {
				testbed.Must(b, berth.Purge(context.Background(), berth.Options{Home: fixture.Home, Task: task}))
			}
		}}
	}
	checkFiles := func() {
		expectOutput(b, fixture.Command("exec", "--task", "try-100", "ls tree0/go.mod"), "tree0/go.mod\n")
	}
	checkService := func() {
		expectOutput(b, fixture.Command("jobs", "wait", "--task", "try-100", "--for", "ready", serviceID), "ready\n")
	}
	compareWorkloads(5, 5, 1, forkSnapshot("CLI, fork --count 100 of tree", "files", checkFiles), newDockerRunWorkload(b))
	compareWorkloads(0, 3, 1, forkSnapshot("CLI, fork --count 100, each with a service", "service", checkService), newDockerRunWorkload(b))
}
