package hermes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestInstalledPluginRunsCommandsInASandbox(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "python")
	fixture := testbed.On(t, "native")
	root := filepath.Join(fixture.Dir, "hermes")
	home := filepath.Join(root, "profiles", "work")
	fixture.Write(filepath.Join(root, "active_profile"), "work\n")
	fixture.Write(filepath.Join(home, "plugins", "berth", "notes.txt"), "the user's own")
	program := fixture.Write(filepath.Join(fixture.Dir, "bin", "hermes"), "#!/bin/sh\necho \"$HERMES_HOME: $*\"\n")
	testbed.Must(t, os.Chmod(program, 0o700)) //nolint:gosec // it is a program
	install := func() testbed.Outcome {
		command := fixture.Command("hermes", "install", root)
		command.Env = append(command.Env, "PATH="+filepath.Dir(program))
		return testbed.Run(t, command)
	}
	testbed.Contains(t, install().Stderr, "was not written by `berth hermes install`")
	testbed.Must(t, os.RemoveAll(filepath.Join(home, "plugins")))
	for range 2 {
		testbed.Equal(t, install().Stderr, home+": plugins enable berth\n"+home+": config set terminal.backend berth\n")
	}

	script, err := filepath.Abs("testdata/drive_plugin.py")
	testbed.Must(t, err)
	driver := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("BERTH_TEST_PYTHON"), "python3"), script)
	driver.Env = fixture.Command().Env
	driver.Env = append(driver.Env, "HERMES_HOME="+home)
	if outcome := testbed.Run(t, driver); outcome.Code != 0 {
		t.Fatal(outcome.Stderr)
	}
}
