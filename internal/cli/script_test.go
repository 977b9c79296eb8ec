package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// TestScripts runs the transcripts in testdata/TARGET on that target, and those
// in testdata itself with no settings.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	more, _ := filepath.Glob("testdata/*/*.txtar")
	testbed.Must(t, err)
	for _, script := range append(scripts, more...) {
		t.Run(filepath.Base(script), func(t *testing.T) {
			t.Parallel()
			var fixture *testbed.Fixture
			if target := filepath.Base(filepath.Dir(script)); target == "testdata" {
				fixture = testbed.NewFixture(t)
			} else {
				fixture = testbed.On(t, target)
			}
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": expectExitCode},
				Setup: func(env *testscript.Env) error {
					for _, pair := range fixture.Command().Env {
						if name, value, _ := strings.Cut(pair, "="); name != "PWD" {
							env.Setenv(name, value)
						}
					}
					env.Setenv("PATH", filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
					return nil
				},
			})
		})
	}
}

// expectExitCode runs a program that must end with a code: exits CODE PROGRAM ARG...
func expectExitCode(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, expected %s", code, args[0])
	}
}
