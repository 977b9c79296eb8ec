package native_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestProcessLimit(t *testing.T) { runOnEachNative(t, assertProcessLimit) }

func assertProcessLimit(t *testing.T, fixture *testbed.Fixture) {
	fixture.Set("container_pids", "60")
	if out := fixture.Berth("create"); out.Code != 0 {
		testbed.Skip(t, out.Stderr)
	}
	testbed.Equal(t, inspectSandbox(t, fixture).Limits.PIDs, 60)
	// The loop is bounded, in case the limit is not.
	testbed.Equal(t, fixture.OK("exec", `python3 -Sc 'import os, time
try:
    for n in range(100): os.fork() or (time.sleep(600), os._exit(0))
except BlockingIOError: print(20 < n < 60)'`), "True\n")
	testbed.Equal(t, fixture.OK("exec", "kill -9 -1; echo alive"), "alive\n")
}

func TestCgroupLimits(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("create")
	if inspectSandbox(t, fixture).Limits.CPU == 0 {
		// The defaults are best effort, and what the user chose is not.
		testbed.Equal(t, inspectSandbox(t, fixture).Limits.MemoryMB, 5120)
		assertRejected(t, fixture.Berth("create", "--task", "small", "--cpu", "0.5"), "terminal.container_cpu", "cannot be enforced")
		return
	}
	fixture.OK("rm", "--purge", "--yes")
	fixture.OK("create", "--memory", "100", "--cpu", "0.5")
	info := inspectSandbox(t, fixture)
	testbed.Equal(t, info.Limits, berth.Limits{CPU: 0.5, MemoryMB: 100, PIDs: 2048})
	testbed.Contains(t, fixture.OK("exec", "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null; X=1"), "50000")

	out := fixture.Berth("exec", `python3 -Sc 'b"x" * (300 << 20)'`)
	testbed.Equal(t, out.Code, 137)
	testbed.Contains(t, out.Stderr, "container_memory")
	testbed.Equal(t, fixture.OK("exec", "echo $X"), "1\n")

	fixture.OK("stop")
	for _, pattern := range []string{"/sys/fs/cgroup/", "/sys/fs/cgroup/*/"} {
		if left, _ := filepath.Glob(pattern + info.Name); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAnIdleGuestGivesMemoryBack(t *testing.T) {
	fixture := newFixture(t)
	sandbox := fixture.Open("")
	status := "/proc/" + inspectSandbox(t, fixture).ID + "/status"
	private := func() (kB int) {
		text, err := os.ReadFile(status)
		testbed.Must(t, err)
		_, rest, _ := strings.Cut(string(text), "RssAnon:")
		_, err = fmt.Sscan(rest, &kB)
		testbed.Must(t, err)
		return kB
	}
	testbed.Sh(t, sandbox, ": "+strings.Repeat("x", 4<<20))
	// The call leaves 15 MiB or more. The guest needs 2, and the runtime may overlook a chunk of 4.
	testbed.WaitUntil(t, "the guest to shrink", func() bool { return private() < 11<<10 })
}
