package docker_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestForkEngineCallsAndFailures(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	fixture.OK("exec", "mkdir -p a/b; seq 10000 >a/b/file")
	fixture.OK("snapshot", "save", "ready")
	logPath := filepath.Join(fixture.Dir, "calls")
	wrapCLI(t, fixture, `echo "$1" >>`+logPath)
	testbed.Equal(t, fixture.OK("fork", "--snapshot", "ready", "whole"), "whole\n")
	log, err := os.ReadFile(logPath)
	testbed.Must(t, err)
	// A slow query is accompanied by a `version`. The queries for containers are not counted.
	calls := slices.DeleteFunc(strings.Fields(string(log)), func(verb string) bool { return verb == "ps" || verb == "version" })
	slices.Sort(calls)
	testbed.Equal(t, strings.Join(calls, " "), "create images run start system tag volume")
	name, err := fixture.Open("whole").ReadName()
	testbed.Must(t, err)
	testbed.Equal(t, testbed.Docker(t, "exec", name, "tail", "-n", "1", "/workspace/a/b/file"), "10000")
	fixture.OK("rm", "--task", "whole", "--purge", "--yes")

	archives, err := filepath.Glob(filepath.Join(fixture.Home, "sandboxes/*/*/snapshots/*/workspace.tar"))
	testbed.Must(t, err)
	testbed.Equal(t, len(archives), 1)
	snapshotImage := "localhost/berth-snapshot:" + filepath.Base(filepath.Dir(archives[0]))
	expectFailure := func(expectedMessage string) {
		t.Helper()
		result := testbed.Run(t, fixture.Command("fork", "--snapshot", "ready", "broken"))
		if result.Code == 0 || !strings.Contains(result.Stderr, expectedMessage) {
			t.Errorf("expected an error with %q, got %+v", expectedMessage, result)
		}
		testbed.Equal(t, strings.Contains(fixture.OK("ls"), "broken"), false)
		testbed.Equal(t, len(fixture.Containers()), 1)
	}
	testbed.Must(t, os.Truncate(archives[0], 20<<10))
	expectFailure("unexpected EOF")
	testbed.Docker(t, "rmi", snapshotImage)
	testbed.Equal(t, len(fixture.Images()), 0) // the failed fork has left no tag
	expectFailure("no longer has its image")
}

func TestForkStartsItsContainerDuringTheExtraction(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	fixture.OK("exec", "mkdir data; echo saved >data/file")
	fixture.OK("jobs", "start", "--restart", "cat data/file >>copies; exec sleep 600")
	fixture.OK("exec", "until [ -s copies ]; do sleep 0.01; done")
	fixture.OK("snapshot", "save", "ready")
	// The helper starts only once the fork's container runs. The fork's service must find its files nevertheless.
	wrapCLI(t, fixture, `case $1 in
		run) $real "$@"; code=$?; : >running; exit $code;;
		start) timeout 60 sh -c 'until [ -e running ]; do sleep 0.05; done' || exit;;
		esac`)
	fixture.OK("fork", "--snapshot", "ready", "try")
	const readCopies = `until [ $(wc -l <copies) = 2 ]; do sleep 0.01; done; cat copies`
	testbed.Equal(t, fixture.OK("exec", "--task", "try", readCopies), "saved\nsaved\n")
}

func TestForkWithAMountWaitsForTheExtraction(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	volume := filepath.Dir(fixture.Write("shared/file", "mounted\n")) + ":/workspace/data/shared"
	fixture.Set("docker_volumes", `["`+volume+`"]`)
	fixture.OK("exec", "echo saved >data/file")
	fixture.OK("snapshot", "save", "ready")
	wrapCLI(t, fixture, `case $1 in
		start) echo start >>calls;;
		run) echo run "$(cat "$BERTH_HOME"/sandboxes/*/*try*/workspace/data/file)" >>calls;;
		esac`)
	fixture.OK("fork", "--snapshot", "ready", "try")
	calls, err := os.ReadFile(filepath.Join(fixture.Dir, "calls"))
	testbed.Must(t, err)
	testbed.Equal(t, string(calls), "start\nrun saved\n")
	testbed.Equal(t, fixture.OK("exec", "--task", "try", "cat data/file data/shared/file"), "saved\nmounted\n")
}

func TestForkDoesNotWaitForItsHelperToExit(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	fixture.OK("exec", "echo saved >file")
	// The helper's client exits only once the fork is complete.
	wrapCLI(t, fixture, `case $1 in
		create) case $* in *" extract "*) : >extracting;; esac;;
		start) [ ! -e extracting ] || { $real "$@"; exec timeout 60 sh -c 'while [ -e extracting ]; do sleep 0.05; done; : >released'; };;
		esac`)
	fixture.OK("fork", "try")
	testbed.Equal(t, fixture.OK("exec", "--task", "try", "cat file"), "saved\n")
	testbed.Must(t, os.Remove(filepath.Join(fixture.Dir, "extracting")))
	testbed.WaitUntil(t, "the helper and its client to exit", func() bool {
		_, err := os.Stat(filepath.Join(fixture.Dir, "released"))
		return err == nil && len(fixture.Containers()) == 2
	})
}
