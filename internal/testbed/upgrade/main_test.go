//go:build upgrade

// Package upgrade_test creates state with the released binary, replaces that binary with the one under test, and uses the state.
// `testbed/extended.sh upgrade` builds the release from git history, and sets the build tag.
package upgrade_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

var releasedPath = flag.String("released", "", "the released `berth`, with its guest embedded and berth-modal beside it")

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// installation is a fixture whose `berth` is the released one until upgradeBinary is called.
type installation struct {
	*testbed.Fixture
	t          *testing.T
	binaryPath string
}

func installRelease(t *testing.T, fixture *testbed.Fixture) *installation {
	t.Helper()
	binDir := filepath.Join(filepath.Dir(fixture.Dir), "bin")
	i := &installation{Fixture: fixture, t: t, binaryPath: filepath.Join(binDir, "berth")}
	i.Env = append(i.Env, "PATH="+binDir+":"+os.Getenv("PATH"),
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	i.installBinary(*releasedPath, "BERTH_GUEST=", "BERTH_MODAL_BINARY="+*releasedPath+"-modal")
	t.Cleanup(i.upgradeBinary) // the fixture's cleanup needs the current guest
	return i
}

func (i *installation) installBinary(sourcePath string, variables ...string) {
	i.t.Helper()
	testbed.Equal(i.t, testbed.Run(i.t, exec.Command("install", "-D", sourcePath, i.binaryPath)), testbed.Outcome{})
	i.Env = append(i.Env, variables...)
}

func (i *installation) upgradeBinary() {
	i.installBinary(testbed.Binary(), "BERTH_GUEST="+os.Getenv("BERTH_GUEST"), "BERTH_MODAL_BINARY="+os.Getenv("BERTH_MODAL_BINARY"))
}

// forEachInstallation runs test on native and Docker, as the caller. If that is root, it also runs it as a user without subordinate ids.
func forEachInstallation(t *testing.T, test func(*testing.T, *installation)) {
	for _, target := range []string{"native", "docker"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			test(t, installRelease(t, testbed.On(t, target)))
		})
		if os.Getuid() == 0 {
			t.Run(target+"-unprivileged", func(t *testing.T) {
				t.Parallel()
				fixture := testbed.On(t, target)
				fixture.AsUser()
				test(t, installRelease(t, fixture))
			})
		}
	}
}

func TestUserWithSubordinateIDs(t *testing.T) {
	t.Parallel()
	output := testbed.RerunWithSubordinateIDs(t, "-released", *releasedPath, "-test.run=Released.*/^native$", "-test.parallel=1")
	testbed.Contains(t, output, "--- PASS: TestReleasedSandboxes/native")
}

// newCommand returns the installed `berth` with the fields of line, and then args.
func (i *installation) newCommand(line string, args ...string) *exec.Cmd {
	cmd := i.Command(slices.Concat(strings.Fields(line), args)...)
	cmd.Path = i.binaryPath
	cmd.Args[0] = i.binaryPath
	return cmd
}

// runBerth runs newCommand, which must succeed, and returns its trimmed stdout.
func (i *installation) runBerth(line string, args ...string) string {
	i.t.Helper()
	return i.requireSuccess(i.newCommand(line, args...))
}

// runOnHost runs a script in the fixture's directory, as its user.
func (i *installation) runOnHost(script string) string {
	i.t.Helper()
	cmd := i.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", script}
	return i.requireSuccess(cmd)
}

func (i *installation) requireSuccess(cmd *exec.Cmd) string {
	i.t.Helper()
	outcome := testbed.Run(i.t, cmd)
	if outcome.Code != 0 {
		i.t.Fatalf("%q: %+v", cmd.Args[1:], outcome)
	}
	return strings.TrimSpace(outcome.Stdout)
}

// assertFailure checks that Berth rejects a command with an error that has each of causes.
func (i *installation) assertFailure(cmd *exec.Cmd, causes ...string) {
	i.t.Helper()
	outcome := testbed.Run(i.t, cmd)
	if outcome.Code != 125 {
		i.t.Errorf("%q: %+v", cmd.Args[1:], outcome)
	}
	testbed.Contains(i.t, outcome.Stderr, causes...)
}

// recordJSON runs commands with --json. The function that it returns runs them again, and checks that they have only gained fields.
func (i *installation) recordJSON(lines ...string) (assertUnchanged func()) {
	i.t.Helper()
	readValues := func() (values []any) {
		for _, line := range lines {
			var documents []any
			for decoder := json.NewDecoder(strings.NewReader(i.runBerth(line, "--json"))); decoder.More(); {
				var document any
				testbed.Must(i.t, decoder.Decode(&document))
				documents = append(documents, document)
			}
			values = append(values, documents)
		}
		return values
	}
	recorded := readValues()
	return func() {
		i.t.Helper()
		for index, value := range readValues() {
			assertSuperset(i.t, lines[index], value, recorded[index])
		}
	}
}

// volatileFields change without an upgrade.
var volatileFields = []string{"last_used", "now", "oldest_ready_age_seconds"}

func assertSuperset(t *testing.T, path string, actual, expected any) {
	t.Helper()
	actualObject, isObject := actual.(map[string]any)
	actualArray, isArray := actual.([]any)
	if expectedObject, isExpected := expected.(map[string]any); isObject && isExpected {
		for key, value := range expectedObject {
			if _, hasKey := actualObject[key]; !hasKey {
				t.Errorf("%s lacks %s", path, key)
			} else if !slices.Contains(volatileFields, key) {
				assertSuperset(t, path+"."+key, actualObject[key], value)
			}
		}
	} else if expectedArray, isExpected := expected.([]any); isArray && isExpected && len(actualArray) == len(expectedArray) {
		for index, value := range expectedArray {
			assertSuperset(t, fmt.Sprintf("%s[%d]", path, index), actualArray[index], value)
		}
	} else if fmt.Sprintf("%#v", actual) != fmt.Sprintf("%#v", expected) {
		t.Errorf("%s is %v, expected %v", path, actual, expected)
	}
}
