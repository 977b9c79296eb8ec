package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox/maintenance"
	"github.com/berth/berth/internal/testbed"
)

// supportsParking is true of the targets that make a sandbox again with its packages, one of each kind.
func supportsParking(target testbed.Target) bool {
	return isNative(target) || target.InContainer() && !strings.HasPrefix(target.Name, "docker-")
}

// packageFile is where a package would go: with an image, outside the persistent directories.
func packageFile(fixture *testbed.Fixture) string {
	if fixture.Target.InContainer() || fixture.Target.Name == testbed.NativeImage {
		return "/opt/package"
	}
	return "/root/package"
}

// formatSeedCommand gives a sandbox one of everything that it should keep, and showAll prints them.
func formatSeedCommand(fixture *testbed.Fixture, text string) string {
	return `for f in /workspace/file ~/dot /tmp/scratch ` + packageFile(fixture) + `; do echo ` + text + ` >$f; done; cd /tmp; V=` + text
}

func showAll(fixture *testbed.Fixture) string {
	return `echo $(cat /workspace/file ~/dot scratch ` + packageFile(fixture) + `) $V`
}

func repeatFiveTimes(text string) string {
	return strings.TrimSpace(strings.Repeat(text+" ", 5)) + "\n"
}

func inspectSandbox(t *testing.T, sandbox *berth.Sandbox) berth.Info {
	t.Helper()
	info, err := sandbox.Inspect(t.Context())
	testbed.Must(t, err)
	return info
}

// runWithNotice runs a command that must succeed with one notice, and returns its stdout.
func runWithNotice(t *testing.T, sandbox *berth.Sandbox, text string, notice ...string) string {
	t.Helper()
	res, err := sandbox.Run(t.Context(), text)
	if err != nil || res.ExitCode != 0 || len(res.Notices) != 1 {
		t.Fatalf("%s: %+v, %v", text, res, err)
	}
	testbed.Contains(t, res.Notices[0], notice...)
	return res.Stdout.Text
}

// assertDriftError checks that a call is refused for its settings, and did not run.
func assertDriftError(t *testing.T, sandbox *berth.Sandbox, parts ...string) {
	t.Helper()
	_, err := sandbox.Run(t.Context(), "true")
	if !errors.Is(err, berth.ErrDrift) {
		t.Fatalf("got %v", err)
	}
	testbed.Contains(t, err.Error(), append(parts, "berth recreate")...)
}

func assertNothingLeft(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "[^.]*", "*")); len(left) > 0 {
		below, _ := filepath.Glob(filepath.Join(left[0], "*"))
		t.Errorf("left behind: %q %q", left, below)
	}
	if fixture.Target.InContainer() {
		testbed.Equal(t, len(fixture.Containers()), 0)
		testbed.Equal(t, len(fixture.Images()), 0)
	}
}

func TestChangedSettings(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		data := filepath.Dir(fixture.Write("data/file", "data\n"))
		fixture.Set("docker_volumes", `["`+data+`:/data"]`)
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, formatSeedCommand(fixture, "kept"))
		job, err := sandbox.StartJob(t.Context(), berth.JobSpec{Text: "sleep 600"})
		testbed.Must(t, err)

		if inspectSandbox(t, sandbox).Limits.MemoryMB > 0 { // a user without root may have no cgroup
			const limit = `cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null; :`
			fixture.Set("container_memory", "512")
			testbed.Equal(t, runWithNotice(t, sandbox, limit, "container_memory"), "536870912\n")
			fixture.Set("container_memory", "5120") // the default is a change too
			testbed.Equal(t, runWithNotice(t, sandbox, limit, "container_memory"), "5368709120\n")
			fixture.Set("container_memory", "600")
			testbed.Equal(t, fixture.OK("exec", limit), "629145600\n")
			defer func() {
				fixture.OK("stop")
				testbed.Equal(t, fixture.OK("exec", limit), "629145600\n")
			}()
		}

		fixture.Set("docker_volumes", `["`+data+`:/data:ro"]`, "network", "none")
		assertDriftError(t, sandbox, "docker_volumes", "terminal.network", "running")
		testbed.Contains(t, fixture.OK("jobs", "ls"), "running")
		fixture.OK("jobs", "kill", job.ID)
		testbed.Equal(t, runWithNotice(t, sandbox, showAll(fixture), "made again", "docker_volumes", "terminal.network"), repeatFiveTimes("kept"))
		testbed.Equal(t, testbed.Sh(t, sandbox, `cat /data/file; touch /data/new || echo read-only`), "data\nread-only\n")
		assertNoRoute(t, sandbox)

		// Only the user loosens it.
		fixture.Set("docker_volumes", `["`+data+`:/data"]`)
		assertDriftError(t, sandbox, "docker_volumes", "loosen")
		fixture.Set("network", "open")
		assertDriftError(t, sandbox, "terminal.network", "loosen")
		fixture.OK("recreate")
		testbed.Equal(t, fixture.OK("exec", `touch /data/new && `+showAll(fixture)), repeatFiveTimes("kept"))
		testbed.Equal(t, inspectSandbox(t, sandbox).Network, "open")

		// A change that cannot be made ends nothing.
		fixture.OK("exec", "sleep 600 & echo $! >pid")
		if out := fixture.Berth("recreate", "--volume", data+"/missing:/missing"); out.Code != 125 || !strings.Contains(out.Stderr, "missing") {
			t.Errorf("a missing volume: %+v", out)
		}
		testbed.Equal(t, fixture.OK("exec", buildCountAliveScript("pid")), "1\n")
	})
}

func TestSettingsThatACallerLacks(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "native" }, func(t *testing.T, fixture *testbed.Fixture) {
		data := filepath.Dir(fixture.Write("data/file", "data\n"))
		fixture.Env = []string{"TERMINAL_DOCKER_NETWORK=false", `TERMINAL_DOCKER_VOLUMES=["` + data + `:/data:ro"]`}
		fixture.OK("exec", "true")
		fixture.Env = nil
		fixture.Set("network", "open")
		testbed.Equal(t, fixture.Berth("exec", "cat /data/file"), testbed.Outcome{Stdout: "data\n"})
		fixture.OK("recreate")
		testbed.Contains(t, fixture.OK("inspect", "--json"), `"network": "none"`, ":/data:ro")

		// Later flags are stored as the first were.
		fixture.OK("create", "--task", "flags", "--env", "A=1", "--volume", data+":/one")
		fixture.OK("create", "--task", "flags", "--env", "B=2", "--volume", data+":/two", "--network", "none")
		testbed.Equal(t, fixture.Berth("exec", "--task", "flags", "echo $A $B; cat /one/file /two/file"), testbed.Outcome{Stdout: "1 2\ndata\ndata\n"})
		testbed.Contains(t, fixture.Berth("create", "--task", "flags", "--network", "open").Stderr, "berth recreate")
		fixture.OK("recreate", "--task", "flags", "--network", "open")
		testbed.Contains(t, fixture.OK("inspect", "--task", "flags", "--json"), `"network": "open"`)

		// A config that has since become tighter wins over them, and one that already was does not.
		fixture.Set("network", "none")
		fixture.OK("create", "--task", "exception", "--network", "open")
		for task, network := range map[string]string{"flags": "none", "exception": "open"} {
			fixture.OK("exec", "--task", task, "true")
			testbed.Contains(t, fixture.OK("inspect", "--task", task, "--json"), `"network": "`+network+`"`)
		}
	})
}

// A backend that cannot keep packages still recreates, and keeps the rest.
func TestRecreateKeepsFiles(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return !target.InContainer() }, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, `echo kept >file; V=kept; sleep 600 &`)
		testbed.Must(t, sandbox.Recreate(t.Context()))
		testbed.Equal(t, testbed.Sh(t, sandbox, `cat file; echo $V`), "kept\nkept\n")
		usage, err := sandbox.Usage(t.Context())
		if err != nil || usage.Busy {
			t.Errorf("after a recreation: %+v, %v", usage, err)
		}
		if _, err := sandbox.Snapshot(t.Context(), "one"); (fixture.Target.Name == "local") != errors.Is(err, berth.ErrUnsupported) {
			t.Errorf("a snapshot: %v", err)
		}
	})
}

func TestIdle(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool {
		return supportsParking(target) || oneOf("local", "ssh", "singularity")(target)
	}, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("idle_stop_seconds", "1", "lifetime_seconds", "1")
		open := func(task, key string) *berth.Sandbox {
			o := fixture.Options()
			o.Task, o.Settings = task, map[string]string{key: "false"}
			sandbox, err := berth.Open(t.Context(), o)
			testbed.Must(t, err)
			t.Cleanup(func() { testbed.Must(t, sandbox.Close()) })
			return sandbox
		}
		ends := func(sandbox *berth.Sandbox) {
			testbed.WaitUntil(t, "the sandbox to end", func() bool { return inspectSandbox(t, sandbox).State != berth.Running })
		}
		busy := fixture.Open("busy")
		testbed.Sh(t, busy, `sleep 600 & pid=$!`)
		retained := []*berth.Sandbox{busy}
		if fixture.Target.Confined {
			retained = append(retained, open("memory", "container_persistent"))
		}

		idle := fixture.Open("idle")
		testbed.Equal(t, testbed.Sh(t, idle, `V=kept; sleep 2; echo outlasted`), "outlasted\n")
		ends(idle)
		testbed.Equal(t, runWithNotice(t, idle, `echo $V`, "started again"), "kept\n")

		private := open("private", "docker_persist_across_processes")
		testbed.Sh(t, private, `V=lost`)
		ends(private)
		testbed.Equal(t, runWithNotice(t, private, `echo "[$V]"`, "lifetime_seconds"), "[]\n")
		testbed.Must(t, private.Close())

		for _, sandbox := range retained {
			testbed.Equal(t, inspectSandbox(t, sandbox).State, berth.Running)
		}
		testbed.Sh(t, busy, `kill $pid`)
		ends(busy)
		testbed.Must(t, maintenance.PurgeAll(t.Context(), fixture.LoadProfile(fixture.Options())))
		assertNothingLeft(t, fixture)
	})
}

func TestUsageAndPrune(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		busy := fixture.Open("busy")
		testbed.Sh(t, busy, `head -c 3000000 /dev/urandom >`+packageFile(fixture)+`; sleep 600 &`)
		usage, err := busy.Usage(t.Context())
		if err != nil || !usage.Busy || usage.Processes != 1 || usage.MemoryBytes < 1<<20 {
			t.Errorf("usage: %+v, %v", usage, err)
		}
		if size, err := busy.DiskUsage(t.Context()); err != nil || size < 3e6 || size > 4e6 {
			t.Errorf("disk: %d, %v", size, err)
		}

		fixture.OK("exec", "--task", "idle", "head -c 2100000 /dev/urandom >file")
		fixture.OK("exec", "--task", "removed", "touch file")
		fixture.OK("rm", "--task", "removed", "--yes")
		testbed.Equal(t, fixture.OK("prune", "--older-than", "1h", "--json"), "[]\n")
		pruneResult := fixture.Berth("prune", "--older-than", "0", "--discard-unsaved") // a remote engine's files cannot be checked
		testbed.Contains(t, pruneResult.Stdout, "idle", " MiB", "removed")
		testbed.Contains(t, pruneResult.Stderr, "2 sandboxes", "--yes")

		unused, err := maintenance.ListUnused(t.Context(), fixture.LoadProfile(fixture.Options()), time.Nanosecond)
		testbed.Must(t, err)
		fixture.OK("exec", "--task", "idle", "ls file")
		pruned, err := maintenance.Prune(t.Context(), fixture.LoadProfile(fixture.Options()), unused)
		if err != nil || len(pruned) != 1 || pruned[0].Task != "removed" {
			t.Fatalf("one was used since it was listed: %+v, %v", pruned, err)
		}
		fixture.OK("prune", "--older-than", "0", "--yes")
		testbed.Sh(t, busy, `ls `+packageFile(fixture))
		testbed.Must(t, busy.Remove(t.Context(), berth.RemoveOptions{Purge: true}))
		assertNothingLeft(t, fixture)
	})
}

func TestMoveToAnotherProfile(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "docker" || target.Name == "native" }, func(t *testing.T, fixture *testbed.Fixture) {
		old, renamed := filepath.Join(fixture.Home, "profiles", "old"), filepath.Join(fixture.Home, "profiles", "new")
		settings, err := os.ReadFile(filepath.Join(fixture.Home, "config.yaml"))
		testbed.Must(t, err)
		fixture.Write(filepath.Join(old, "config.yaml"), string(settings))
		fixture.OK("-p", "old", "exec", formatSeedCommand(fixture, "saved"))
		fixture.OK("-p", "old", "snapshot", "save", "one")
		fixture.OK("-p", "old", "exec", formatSeedCommand(fixture, "moved"))

		o := fixture.Options()
		o.Profile = "old"
		testbed.Must(t, maintenance.MoveAll(t.Context(), fixture.LoadProfile(o), "new"))
		testbed.Must(t, os.Rename(old, renamed))
		testbed.Equal(t, fixture.OK("-p", "new", "exec", showAll(fixture)), repeatFiveTimes("moved"))
		fixture.OK("-p", "new", "snapshot", "restore", "one", "--yes")
		testbed.Equal(t, fixture.OK("-p", "new", "exec", showAll(fixture)), repeatFiveTimes("saved"))
		o.Profile = "new"
		testbed.Must(t, maintenance.PurgeAll(t.Context(), fixture.LoadProfile(o)))
		assertNothingLeft(t, fixture)
	})
}
