package conformance

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/testbed"
)

// waitUntilProfileIsEmpty does not run Berth. The expirer deletes its index last, and then exits.
func waitUntilProfileIsEmpty(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	testbed.WaitUntil(t, "the expiry of every sandbox", func() bool {
		entries, err := os.ReadDir(filepath.Join(fixture.Home, "sandboxes", "default"))
		return err == nil && len(entries) == 0
	})
	assertNothingLeft(t, fixture)
}

// isOneOf returns a predicate that selects the named targets.
func isOneOf(names ...string) func(testbed.Target) bool {
	return func(target testbed.Target) bool { return slices.Contains(names, target.Name) }
}

func TestTTLNeedsNoClient(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("native", "docker", "ssh"), func(t *testing.T, fixture *testbed.Fixture) {
		testbed.Equal(t, fixture.OK("create", "--task", "parent", "--ttl", "1h"), "parent\n")
		fixture.OK("exec", "--task", "parent", "echo data >file; sleep 600 &")
		fixture.OK("create", "--task", "stopped", "--ttl", "1h")
		fixture.OK("stop", "stopped")
		fixture.OK("update", "--task", "parent", "--ttl", "100ms")
		fixture.OK("update", "--task", "stopped", "--ttl", "100ms")
		waitUntilProfileIsEmpty(t, fixture)
	})
}

func TestTTLInAProgramThatImportsTheLibrary(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	options := fixture.Options()
	options.TTL = time.Hour
	sandbox, err := berth.Open(t.Context(), options)
	testbed.Must(t, err)
	defer func() { testbed.Must(t, sandbox.Close()) }()
	testbed.Must(t, sandbox.Update(t.Context(), berth.UpdateOptions{TTL: time.Millisecond, OnExpiry: berth.ExpiryPause}))
	testbed.WaitUntil(t, "the pause at the TTL", func() bool { return inspectSandbox(t, sandbox).State == berth.Paused })
	testbed.Must(t, sandbox.Update(t.Context(), berth.UpdateOptions{TTL: time.Millisecond, OnExpiry: berth.ExpiryRemove}))
	waitUntilProfileIsEmpty(t, fixture)
	_, err = sandbox.Run(t.Context(), "true")
	testbed.Equal(t, errors.Is(err, berth.ErrNoSandbox), true)
}

func TestNextUseRestartsTheExpirer(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create")
	// A record that is saved directly has a deadline and no expirer, as after a reboot.
	records, err := store.ListRecords(fixture.LoadProfile(fixture.Options()).Config)
	testbed.Must(t, err)
	records[0].Expiry.Deadline = time.Now()
	testbed.Must(t, records[0].Save())
	testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
	waitUntilProfileIsEmpty(t, fixture)
}

// counterScript starts a process that counts without end, one that the user has stopped, and a shell
// with job control, which would run its next command if it saw its child stop.
const counterScript = `(n=0; while :; do n=$((n+1)); echo $n >count.new; mv count.new count; sleep 0.01; done) >/dev/null 2>&1 &
bash -c 'set -m; sleep 600; touch saw-stop' >/dev/null 2>&1 &
sleep 600 & echo $! >stopped.pid; kill -STOP $!
until [ -s count ] && grep -q '^State:.T' /proc/$!/status; do sleep 0.01; done`

// readCount reads the counter's file from the host.
func readCount(t *testing.T, fixture *testbed.Fixture) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "default", "default-*", "workspace", "count"))
	testbed.Must(t, err)
	return hostFile(t, paths[0])
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("native", "docker", "singularity"), func(t *testing.T, fixture *testbed.Fixture) {
		if fixture.Target.Name == "native" && os.Geteuid() == 0 {
			fixture.AsUser()
		}
		fixture.OK("exec", counterScript)
		fixture.OK("pause")
		pausedCount := readCount(t, fixture)
		fixture.OK("pause")
		testbed.Contains(t, fixture.Berth("exec", "true").Stderr, "paused", "berth resume")
		testbed.Equal(t, fixture.OK("fork", "later"), "later\n")
		testbed.Equal(t, fixture.OK("exec", "--task", "later", "cat count"), pausedCount)
		testbed.Equal(t, readCount(t, fixture), pausedCount)
		testbed.Contains(t, fixture.OK("ls", "--state", "paused"), "default  default")

		fixture.OK("resume")
		const waitForCount = `first=$(cat count); until [ "$(cat count)" != "$first" ]; do sleep 0.01; done; `
		testbed.Contains(t, fixture.OK("exec", waitForCount+"[ ! -e saw-stop ] && grep State /proc/$(cat stopped.pid)/status"), "stopped")
		fixture.OK("pause")
		fixture.OK("stop")
		testbed.Contains(t, fixture.Berth("exec", "true").Stderr, "started again")
		fixture.OK("pause")
		fixture.OK("rm", "--all", "--purge", "--yes")
		assertNothingLeft(t, fixture)
	})
}

func TestCallsToAPausedSandbox(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("native", "docker"), func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		inFlight := make(chan error, 1)
		go func() {
			_, err := sandbox.Run(t.Context(), "touch started; until [ -e finish ]; do sleep 0.01; done")
			inFlight <- err
		}()
		testbed.WaitUntil(t, "the command's start", func() bool {
			_, err := sandbox.ReadFile(t.Context(), "/workspace/started")
			return err == nil
		})
		fixture.OK("pause") // by another process, while this client has a session
		_, err := sandbox.ReadFile(t.Context(), "/workspace/started")
		testbed.Equal(t, errors.Is(err, berth.ErrPaused), true)
		fixture.OK("update", "--auto-resume")
		testbed.Must(t, sandbox.WriteFile(t.Context(), "/workspace/finish", nil))
		testbed.Must(t, <-inFlight)
		testbed.Equal(t, inspectSandbox(t, sandbox).State, berth.Running)
	})
}

func TestPauseIsRefusedByName(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "ssh")
	testbed.Contains(t, fixture.Berth("create", "--ttl", "1h", "--on-expiry", "pause").Stderr, "the ssh backend cannot pause")
	fixture.OK("create")
	testbed.Contains(t, fixture.Berth("pause").Stderr, "the ssh backend cannot pause")
}

func TestKeptFilesDoNotBlockAFork(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("native", "ssh"), func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", "echo parent >file")
		fixture.OK("exec", "--task", "try", "echo kept >file")
		testbed.Equal(t, fixture.OK("rm", "--yes", "try"), "removed try\n")
		testbed.Contains(t, fixture.OK("ls"), "try", "removed")
		testbed.Contains(t, fixture.Berth("fork", "try").Stderr, `"try.kept-1"`)
		testbed.Equal(t, fixture.OK("exec", "--task", "try", "cat file"), "parent\n")
		fixture.OK("rm", "--purge", "--yes", "try")
		testbed.Equal(t, fixture.OK("exec", "--task", "try.kept-1", "cat file"), "kept\n")
	})
}

func TestBulkRemoval(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create")
	fixture.OK("fork", "--count", "3", "--label", "run=a b,c=d", "try")
	testbed.Contains(t, fixture.Berth("rm", "--label", "run=a b,c=d").Stderr, `remove 3 sandboxes: "try-1", "try-2", "try-3"`, "deletes:")
	for _, selector := range []string{"--label=", "--all=false", "--label=run"} {
		testbed.Equal(t, fixture.Berth("rm", "--yes", selector).Code, 125)
	}
	partial := fixture.Berth("stop", "--json", "try-1", "missing")
	var results []struct{ Task, Error string }
	testbed.Must(t, json.Unmarshal([]byte(partial.Stdout), &results))
	testbed.Equal(t, partial.Code, 125)
	testbed.Equal(t, results[0].Error, "")
	testbed.Contains(t, results[1].Error, "no such sandbox")
	testbed.Equal(t, fixture.OK("rm", "--purge", "--yes", "--label", "run=a b,c=d"), "purged try-1\npurged try-2\npurged try-3\n")
	testbed.Equal(t, strings.Count(fixture.OK("ls"), "\n"), 2)
}
