package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func onSmallDisk(t *testing.T, test func(*testing.T, *testbed.Fixture)) {
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "native" || target.Name == "docker" }, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.SmallDisk(48)
		test(t, fixture)
	})
}

// assertDiskFull checks that Berth itself failed, and that its last line blames the disk.
func assertDiskFull(fixture *testbed.Fixture, args ...string) {
	fixture.T().Helper()
	out := fixture.Berth(args...)
	lines := strings.Split(strings.TrimSpace(out.Stderr), "\n")
	if last := lines[len(lines)-1]; out.Code != 125 || !strings.Contains(last, "no space left") && !strings.Contains(last, "is full") {
		fixture.T().Errorf("berth %q: %+v", args, out)
	}
}

func TestAFullDiskRefusesAndLosesNothing(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, fixture *testbed.Fixture) {
		ctx, large := t.Context(), strings.Repeat("large\n", 200_000)
		fixture.OK("exec", "head -c 8M /dev/urandom >gone; echo one >a; echo two >b")
		fixture.OK("snapshot", "save", "first")
		fixture.OK("exec", "rm gone; head -c 1M /dev/urandom >kept; export EARLY=1")
		task := strings.TrimSpace(fixture.OK("kanban", "create", "early"))
		job := strings.TrimSpace(fixture.OK("jobs", "start", "echo early; read; head -c 3M /dev/zero; exit 7"))
		fixture.OK("jobs", "wait", job, "--for", "early")
		const state = "ls -A; cat a b; cksum kept; echo $EARLY"
		before, settings := fixture.OK("exec", state), fixture.OK("config", "show")
		sandbox, upload := fixture.Open(""), filepath.Dir(fixture.Write("tree/large", large))
		free := fixture.FillDisk()

		d := &fileFixture{Files: sandbox.Files(berth.FileOptions{}), t: t}
		d.assertRejected(sandbox.WriteFile(ctx, "a", []byte(large)), berth.ErrTooLarge, "/workspace/a", "no space left")
		d.assertRejected(getError(d.Edit(ctx, berth.Edit{Path: "a", Old: "one", New: large})), berth.ErrTooLarge, "no space left")
		d.assertRejected(getError(d.Patch(ctx, "*** Begin Patch\n*** Delete File: b\n*** Add File: new/c\n+"+strings.Repeat("x",
			len(large))+"\n*** End Patch")),
			berth.ErrTooLarge, "no file was changed", "no space left")
		for _, args := range [][]string{
			{"cp", upload + "/large", ":a"}, {"cp", upload, ":tree"}, {"config", "set", "timeout", "7"}, {"kanban", "create", "late"}, {"kanban", "comment", task, "late"},
			{"snapshot", "save", "second"}, {"fork", "other"}, {"fork", "other", "--snapshot", "first"}, {"snapshot", "restore", "first", "--yes"},
			{"create", "--task", "new"}, {"jobs", "start", "touch ran"},
		} {
			fixture.FillDisk()
			assertDiskFull(fixture, args...)
		}
		testbed.Contains(t, fixture.OK("kanban", "list"), "early")

		// Work goes on, and says what the disk has not taken.
		fixture.FillDisk()
		testbed.Contains(t, fixture.Berth("exec", "export LATE=1 # "+strings.Repeat("x", 8000)).Stderr, "missing from the audit record")
		testbed.WaitUntil(t, "a notice of the checkpoint", func() bool { return strings.Contains(fixture.Berth("exec", "true").Stderr, "state is not saved") })
		fixture.OK("jobs", "write", job, "go")
		testbed.Equal(t, fixture.Berth("jobs", "wait", job).Code, 7)
		testbed.Contains(t, fixture.Berth("jobs", "log", job).Stderr, "disk")
		fixture.OK("stop")

		free()
		testbed.Equal(t, fixture.OK("exec", "rmdir tree 2>/dev/null;"+state+"; echo $LATE"), before+"1\n")
		testbed.Equal(t, fixture.OK("config", "show"), settings)
		testbed.Equal(t, fixture.Berth("jobs", "wait", job).Code, 7)
		testbed.Contains(t, fixture.OK("jobs", "log", job), "early\n")
		testbed.Contains(t, fixture.OK("audit"), "export EARLY=1", "echo $LATE")
		fixture.OK("kanban", "check")
		for _, args := range [][]string{{"ls"}, {"snapshot", "ls"}, {"jobs", "ls"}, {"kanban", "list"}} {
			if listed := strings.TrimPrefix(fixture.OK(args...), "ID"); strings.Count(listed, "\n") > 2 || strings.Contains(listed, "late") {
				t.Errorf("berth %s has what was refused:\n%s", args, listed)
			}
		}
		fixture.OK("snapshot", "restore", "first", "--yes")
		testbed.Equal(t, fixture.OK("exec", "ls"), "a\nb\ngone\n")
	})
}

func TestAFullDiskCanBeCleared(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, fixture *testbed.Fixture) {
		const big = "head -c 4M /dev/urandom >big"
		frees := func(args ...string) {
			t.Helper()
			fixture.FillDisk()
			fixture.OK(args...)
			if err := os.WriteFile(filepath.Join(fixture.Home, "probe"), make([]byte, 1<<20), 0o600); err != nil {
				t.Errorf("after berth %q: %v", args, err)
			}
			fixture.FillDisk()()
			testbed.Must(t, os.Remove(filepath.Join(fixture.Home, "probe")))
		}
		fixture.OK("exec", big)
		fixture.OK("snapshot", "save", "s")
		frees("exec", "rm big")
		frees("snapshot", "rm", "s", "--yes")
		fixture.OK("exec", big)
		fixture.FillDisk()
		fixture.OK("stop")
		frees("exec", "rm big") // which starts it
		fixture.OK("exec", big)
		frees("reset", "--purge", "--yes")
		fixture.OK("exec", big)
		fixture.FillDisk()
		fixture.OK("reset", "--yes")
		fixture.FillDisk()
		fixture.OK("rm", "--yes")
		frees("rm", "--purge", "--yes")
		fixture.OK("exec", big)
		frees("prune", "--older-than", "0s", "--yes")

		fixture.OK("kanban", "create", "large", "--command", big, "--assignee", "default")
		testbed.WaitUntil(t, "the task", func() bool {
			fixture.OK("kanban", "dispatch")
			return fixture.Berth("kanban", "wait", "--timeout", "200ms").Code == 0
		})
		frees("kanban", "gc", "--yes")
	})
}
