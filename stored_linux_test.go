package berth_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// The archive is a BERTH_HOME with a stopped native sandbox, its shell, a job, a
// snapshot and an audit record, all in format 1. It must never be made again.
func TestFormat1OpensWhole(t *testing.T) {
	fixture := extractHome(t, "testdata/home-format-1.tar.gz")
	fixture.Env = []string{"BERTH_TASK=stored", "TOKEN=today's-secret"}

	const show = `cat file ~/file; echo $PWD $X $GIVEN $URL ${M[k]}; f; a; umask`
	const rest = "home\n/workspace/sub 1 given https://today's-secret@host v\nF\nA\n0027\n"
	testbed.Equal(t, fixture.OK("exec", show), "second\n"+rest)
	testbed.Contains(t, strings.Join(strings.Fields(fixture.OK("inspect")), " "), "network none")
	testbed.Equal(t, fixture.OK("jobs", "log", "proc_6fd0d068eeee"), "logged\n")
	testbed.Equal(t, fixture.Berth("jobs", "wait", "proc_6fd0d068eeee").Code, 7)
	testbed.Contains(t, fixture.OK("audit"), "echo second >file")
	fixture.OK("snapshot", "restore", "first", "--yes")
	testbed.Equal(t, fixture.OK("exec", show), "first\n"+rest)
}

func extractHome(t *testing.T, archivePath string) *testbed.Fixture {
	t.Helper()
	fixture := testbed.On(t, "native")
	extract := exec.Command("tar", "-xzf", archivePath, "--no-same-owner", "--xattrs", "--xattrs-include=user.*", "-C", fixture.Home)
	testbed.Equal(t, testbed.Run(t, extract), testbed.Outcome{})
	return fixture
}

func TestFormat1ForksAndIsUpgradedOnceLayered(t *testing.T) {
	fixture := extractHome(t, "testdata/home-format-1.tar.gz")
	fixture.Env = []string{"BERTH_TASK=stored"}
	assertFormat := func(task, expected string) {
		t.Helper()
		paths, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "default", task+"-*", "sandbox.json"))
		record, err := os.ReadFile(paths[0])
		testbed.Must(t, err)
		testbed.Contains(t, string(record), `"format": `+expected)
	}
	fixture.OK("fork", "archived", "--snapshot", "first")
	fixture.OK("fork", "live")
	testbed.Equal(t, fixture.OK("exec", "--task", "archived", "cat file")+fixture.OK("exec", "--task", "live", "cat file"), "first\nsecond\n")
	assertFormat("live", "2")
	fixture.OK("snapshot", "save", "layered")
	assertFormat("stored", "1")

	for _, restore := range [][2]string{{"layered", "second\n"}, {"first", "first\n"}, {"layered", "second\n"}} {
		fixture.OK("snapshot", "restore", restore[0], "--yes")
		testbed.Equal(t, fixture.OK("exec", "cat file"), restore[1])
		assertFormat("stored", "2")
	}
}

// The archive is a BERTH_HOME with a native sandbox, its two snapshots and a fork, all in format 2.
// Their layers have whiteouts and opaque directories. It must never be made again.
func TestFormat2OpensWhole(t *testing.T) {
	fixture := extractHome(t, "testdata/home-format-2.tar.gz")
	const show = `echo * opaque/* $(cat file ~/file 2>/dev/null) $X`
	testbed.Equal(t, fixture.OK("exec", "--task", "layered", show), "file opaque opaque/upper third 3\n")
	for name, expected := range map[string]string{
		"first": "deleted file opaque opaque/old first home 1\n", "second": "file opaque opaque/new second home 2\n",
	} {
		fixture.OK("snapshot", "restore", name, "--yes", "--task", "stored")
		testbed.Equal(t, fixture.OK("exec", "--task", "stored", show), expected)
	}
}
