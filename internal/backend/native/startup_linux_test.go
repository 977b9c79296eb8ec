package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestProcessLimitBelowTheGuestsThreadsCreatesNoSandbox(t *testing.T) {
	fixture := newFixture(t)
	fixture.Set("container_pids", "12")
	if out := fixture.Berth("create"); out.Code == 0 {
		t.Fatal("create succeeded with container_pids 12")
	}
	assertRejected(t, fixture.Berth("inspect"), "no such sandbox")
}

func TestRestoreKeepsTheEgressProcess(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("create")
	fixture.OK("snapshot", "save", "ready")
	expected := findEgressProcess(t, fixture)
	fixture.OK("snapshot", "restore", "ready", "--yes")
	testbed.Equal(t, findEgressProcess(t, fixture), expected)
}

// findEgressProcess waits for an egress process of the fixture's state root, and returns its directory in /proc.
func findEgressProcess(t *testing.T, fixture *testbed.Fixture) (procDir string) {
	testbed.WaitUntil(t, "berth-egress runs", func() bool {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if args, _ := os.ReadFile(path); strings.HasPrefix(string(args), "berth-egress\x00"+fixture.Home+"/") {
				procDir = filepath.Dir(path)
			}
		}
		return procDir != ""
	})
	return procDir
}

func TestSnapshotOmitsAnEmptyTemporaryDirectory(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("create")
	fixture.OK("snapshot", "save", "empty")
	fixture.OK("exec", "touch /tmp/file")
	fixture.OK("snapshot", "save", "filled")
	archivePaths, err := filepath.Glob(filepath.Join(inspectSandbox(t, fixture).Dir, "snapshots", "*", "memory", "*"))
	testbed.Must(t, err)
	testbed.Equal(t, len(archivePaths), 1)

	fixture.OK("snapshot", "restore", "empty", "--yes")
	testbed.Equal(t, fixture.OK("exec", "ls /tmp; stat -c %a /tmp"), "1777\n")
	fixture.OK("snapshot", "restore", "filled", "--yes")
	testbed.Equal(t, fixture.OK("exec", "ls /tmp"), "file\n")
}
