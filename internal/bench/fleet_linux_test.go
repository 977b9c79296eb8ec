package bench

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkFleetList(b *testing.B) {
	fixture := testbed.On(b, "native")
	fixture.OK("create", "--label", "role=base")
	fixture.OK("fork", "--count", "1000", "--label", "role=attempt", "--ttl", "1h", "try")
	defer fixture.OK("rm", "--all", "--purge", "--yes")
	newListWorkload := func(name string, expectedRowCount int, flags ...string) workload {
		var output string
		run := func() { output = fixture.OK(append([]string{"ls"}, flags...)...) }
		return workload{name, run, func() { testbed.Equal(b, strings.Count(output, "\n"), expectedRowCount+1) }}
	}
	baseline := newListWorkload("ls", 1001)
	compareWorkloads(0, 10, 1, newListWorkload("CLI, ls --limit 100 of 1,001 sandboxes", 100, "--limit", "100"), baseline)
	compareWorkloads(0, 10, 1, newListWorkload("CLI, ls --label of one of them", 1, "--label", "role=base"), baseline)
}
