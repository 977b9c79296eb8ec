package native_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestUnprivileged(t *testing.T) {
	t.Parallel()
	testbed.Contains(t, testbed.RerunUnprivileged(t), "--- PASS: TestHidden ", "--- PASS: TestProcessLimit ",
		"--- PASS: TestMemoryLimitEndsTheCommand ")
}

// TestSubordinateIDs repeats the tests of images as an unprivileged user who has subordinate ids.
func TestSubordinateIDs(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	const pattern = "Image|Apt|Hidden|Descriptors|InAVolume|Mask|HostUser|ProcessLimit|MemoryLimitEnds"
	testbed.Contains(t, testbed.RerunWithSubordinateIDs(t, "-test.run", pattern),
		"--- PASS: TestHidden/"+testbed.NativeImage+" ", "--- PASS: TestAptInstallsThroughSudo ")
}

func newFixture(t *testing.T) *testbed.Fixture {
	t.Parallel()
	return testbed.On(t, "native")
}

func inspectSandbox(t *testing.T, fixture *testbed.Fixture) (info berth.Info) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("inspect", "--json")), &info))
	return info
}

func guestPID(t *testing.T, fixture *testbed.Fixture) int {
	t.Helper()
	pid, err := strconv.Atoi(inspectSandbox(t, fixture).ID)
	testbed.Must(t, err)
	return pid
}

// Causes for assertFails.
const (
	// causeFalse is a test or a search that finds nothing, and prints no error.
	causeFalse        = ""
	causeNotFound     = "No such file or directory"
	causeReadOnly     = "Read-only file system"
	causeBusy         = "Device or resource busy"
	causeRefused      = "Connection refused"
	causeNotPermitted = "Operation not permitted"
)

// assertFails checks that each command fails in the fixture's sandbox, with cause in its stderr.
func assertFails(t *testing.T, fixture *testbed.Fixture, cause string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		out := fixture.Berth("exec", "("+command+")")
		hasCause := (out.Code == 1 || out.Code == 2) && strings.Contains(out.Stderr, cause)
		if cause == causeFalse {
			hasCause = out.Code == 1 && out.Stderr == ""
		}
		if !hasCause {
			t.Errorf("%s: got %+v, expected a failure with the cause %q", command, out, cause)
		}
	}
}

// assertRejected checks that Berth itself fails, with a message that has all the parts.
func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	testbed.Equal(t, out.Code, 125)
	testbed.Contains(t, out.Stderr, parts...)
}

// runAfterScript runs the CLI once a script has changed its view of the machine. The
// script is root of user and mount namespaces of its own, in the fixture's Dir.
func runAfterScript(fixture *testbed.Fixture, script string, args ...string) testbed.Outcome {
	berth := fixture.Command(args...)
	cmd := exec.Command("sh", append([]string{"-ec", script + "\nexec \"$@\"", "sh"}, berth.Args...)...)
	cmd.Dir, cmd.Env = berth.Dir, berth.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return testbed.Run(fixture.T(), cmd)
}
