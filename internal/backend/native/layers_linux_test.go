package native_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/testbed"
)

// commitCommand commits the working directory's files to a new repository.
const commitCommand = "git init -q; git add -A; git -c user.name=test -c user.email=test@localhost commit -qm first"

// onEachDriver runs a test under the overlay and the copy snapshot driver.
func onEachDriver(t *testing.T, test func(*testing.T, *testbed.Fixture)) {
	t.Parallel()
	t.Run("overlay", func(t *testing.T) { test(t, newFixture(t)) })
	t.Run("copy", func(t *testing.T) {
		fixture := newFixture(t)
		fixture.MountOverlayHome()
		test(t, fixture)
	})
}

func inspectTask(t *testing.T, fixture *testbed.Fixture, task string) (info berth.Info) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("inspect", "--json", "--task", task)), &info))
	return info
}

func openStore(fixture *testbed.Fixture) *layer.Store {
	return layer.Open(filepath.Join(fixture.Home, "sandboxes"), nil)
}

func measureStore(t *testing.T, fixture *testbed.Fixture) int64 {
	t.Helper()
	ids, err := openStore(fixture).ListLayers()
	testbed.Must(t, err)
	return openStore(fixture).Size(ids)
}

// waitUntilStoreIsEmpty waits until nothing is left of any sandbox, layer, session or discarded directory.
func waitUntilStoreIsEmpty(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	var remainingPaths []string
	defer func() {
		if len(remainingPaths) > 0 {
			t.Logf("remaining: %q", remainingPaths)
		}
	}()
	testbed.WaitUntil(t, "an empty layer store", func() bool {
		inStore, _ := filepath.Glob(filepath.Join(openStore(fixture).Dir(), "*", "*"))
		inProfiles, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "[^.]*", "*"))
		remainingPaths = slices.Concat(inStore, inProfiles)
		return len(remainingPaths) == 0
	})
}

func assertMiB(t *testing.T, description string, byteCount, expectedMiB int64) {
	t.Helper()
	if byteCount>>20 != expectedMiB {
		t.Errorf("%s has %d bytes, expected at least %d MiB and less than 1 MiB more", description, byteCount, expectedMiB)
	}
}

func measureSandbox(t *testing.T, fixture *testbed.Fixture, task string) int64 {
	t.Helper()
	size, err := fixture.Open(task).DiskUsage(t.Context())
	testbed.Must(t, err)
	return size
}

func TestForksAndSnapshotsShareLayers(t *testing.T) {
	fixture := newFixture(t)
	checksum := fixture.OK("exec", "head -c 4M /dev/urandom >large; cksum large")
	fixture.OK("snapshot", "save", "first")
	fixture.OK("exec", "echo later >small")
	fixture.OK("snapshot", "save", "second")
	fixture.OK("fork", "one", "--snapshot", "first")
	fixture.OK("fork", "two")
	assertMiB(t, "the store", measureStore(t, fixture), 4)
	assertMiB(t, "the parent", measureSandbox(t, fixture, "default"), 8)
	assertMiB(t, "a fork", measureSandbox(t, fixture, "one"), 0)
	snapshots, err := fixture.Open("").Snapshots(t.Context())
	testbed.Must(t, err)
	assertMiB(t, "the first snapshot", snapshots[0].Size, 4)
	assertMiB(t, "the second snapshot", snapshots[1].Size, 0)

	_, err = os.Stat(filepath.Join(inspectSandbox(t, fixture).Dir, "workspace", "large"))
	testbed.Must(t, err)
	fixture.OK("snapshot", "restore", "first", "--yes")
	for _, task := range []string{"default", "one"} {
		for _, name := range []string{"workspace", "home"} {
			if _, err := os.Lstat(filepath.Join(inspectTask(t, fixture, task).Dir, name)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the layered task %s has something at %s: %v", task, name, err)
			}
		}
	}

	fixture.OK("rm", "--purge", "--yes")
	fixture.OK("reap")
	assertMiB(t, "both forks", measureSandbox(t, fixture, "one")+measureSandbox(t, fixture, "two"), 4)
	fixture.OK("rm", "--yes", "--task", "one")
	fixture.OK("stop", "--task", "two")
	testbed.Equal(t, fixture.OK("exec", "--task", "one", "cksum *"), checksum)
	testbed.Equal(t, fixture.OK("exec", "--task", "two", "cksum large; cat small"), checksum+"later\n")
	fixture.OK("prune", "--older-than", "0s", "--yes")
	waitUntilStoreIsEmpty(t, fixture)
}

func TestDoctorNamesTheSnapshotDriver(t *testing.T) {
	onEachDriver(t, func(t *testing.T, fixture *testbed.Fixture) {
		testbed.Contains(t, fixture.Berth("doctor").Stdout, "snapshot driver: "+filepath.Base(t.Name()), "id mapping: ")
	})
}

func TestForkWorksAsAPlainDisk(t *testing.T) {
	const openDatabase = `import os, sqlite3, subprocess
db = sqlite3.connect("/workspace/test.db", isolation_level=None); db.execute("pragma journal_mode=wal"); `
	onEachDriver(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", "chmod 750 /workspace; mkdir -p repository/old; cd repository; echo text >old/file; "+commitCommand)
		// Exiting without a checkpoint leaves the row only in the write-ahead log.
		fixture.OK("exec", "python3 -c '"+openDatabase+`db.execute("create table t as select 1 n"); os._exit(0)'; test -s ../test.db-wal`)
		fixture.OK("fork", "copy")
		testbed.Equal(t, fixture.OK("exec", "--task", "copy", "stat -c %a /workspace; git mv old new; git status --short"),
			"750\nR  old/file -> new/file\n")

		// A reader that has the files open sees what another process writes.
		const sum = `print(db.execute("select sum(n) from t").fetchone()[0])`
		writer := "python3 -c '" + openDatabase + `db.execute("insert into t values (2)")'`
		reader := "python3 -c '" + openDatabase + sum + `; subprocess.run(os.environ["WRITER"], shell=True, check=True); ` + sum + "'"
		testbed.Equal(t, fixture.OK("exec", "--task", "copy", "read -rd '' WRITER <<'END'\n"+writer+"\nEND\nexport WRITER; "+reader), "1\n3\n")
		testbed.Equal(t, fixture.OK("exec", "python3 -c '"+openDatabase+sum+"'"), "1\n")
	})
}

func TestOverlayPathsNeedNoEscaping(t *testing.T) {
	fixture := newFixture(t)
	fixture.Set("sandbox_dir", filepath.Join(fixture.Home, `a:b, c\=`+strings.Repeat("d", 200)))
	fixture.OK("exec", "echo data >file")
	fixture.OK("fork", "copy")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", "cat file; stat -fc %T ."), "data\noverlayfs\n")
}

func TestChainOfForks(t *testing.T) {
	fixture := newFixture(t)
	forkCount := readIntVariable("BERTH_TEST_FORKS", layer.MaxChainLength+3)
	parent := fixture.Open("fork-0")
	for index := 1; index <= forkCount; index++ {
		testbed.Sh(t, parent, fmt.Sprintf("echo %d >>log; touch kept-%[1]d; rm -rf dir; mkdir dir; touch dir/%[1]d", index))
		fork, err := parent.Fork(t.Context(), fmt.Sprint("fork-", index), berth.ForkOptions{})
		testbed.Must(t, err)
		testbed.Must(t, errors.Join(parent.Remove(t.Context(), berth.RemoveOptions{Purge: true}), parent.Close()))
		parent = fork
	}
	actual := testbed.Sh(t, parent, fmt.Sprintf("seq %d | cmp - log; ls kept-* | wc -l; ls dir", forkCount))
	testbed.Equal(t, actual, fmt.Sprintf("%d\n%[1]d\n", forkCount))
	testbed.Must(t, errors.Join(parent.Remove(t.Context(), berth.RemoveOptions{Purge: true}), parent.Close()))
	waitUntilStoreIsEmpty(t, fixture)
}

func TestPruneSeesUnsavedWorkInLayers(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "for d in ~/.cache/tool /workspace/project; do mkdir -p $d; (cd $d; echo text >file; "+commitCommand+"); done")
	for task, command := range map[string]string{
		"running": "true", "stopped": "mv project ~", "removed": "true", "clean": "rm -rf project; touch .wh.name",
	} {
		fixture.OK("fork", task)
		fixture.OK("exec", "--task", task, command)
	}
	fixture.OK("rm", "--purge", "--yes")
	fixture.OK("stop", "--task", "stopped")
	fixture.OK("rm", "--yes", "--task", "removed")

	out := fixture.Berth("prune", "--older-than", "0s", "--yes")
	testbed.Equal(t, strings.Count(out.Stdout+out.Stderr, "/workspace/project: unsaved commits"), 2)
	testbed.Contains(t, out.Stdout+out.Stderr, "/root/project: unsaved commits")
	testbed.Equal(t, fixture.Berth("inspect", "--task", "clean").Code, 125)
	testbed.Equal(t, fixture.OK("exec", "--task", "removed", "cat project/file"), "text\n")
}

// createEditedFork makes the task "copy", in which showEditedFork prints editedForkOutput.
func createEditedFork(fixture *testbed.Fixture) {
	fixture.OK("exec", "echo lower >kept; touch deleted; echo home >~/file")
	fixture.OK("fork", "copy")
	fixture.OK("exec", "--task", "copy", "rm deleted; echo upper >added")
	fixture.OK("rm", "--purge", "--yes")
}

const showEditedFork, editedForkOutput = "ls /workspace; cat /workspace/* ~/file", "added\nkept\nupper\nlower\nhome\n"

func TestAnotherBackendGetsLayeredFiles(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	fixture.Set("backend", "native")
	createEditedFork(fixture)
	fixture.OK("rm", "--yes", "--task", "copy")
	fixture.Set("backend", "docker")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", showEditedFork), editedForkOutput)
	fixture.OK("rm", "--purge", "--yes", "--task", "copy")
	waitUntilStoreIsEmpty(t, fixture)
}

func TestPrivateSandboxGetsLayeredFiles(t *testing.T) {
	fixture := newFixture(t)
	createEditedFork(fixture)
	fixture.Set("docker_persist_across_processes", "false")
	assertRejected(t, fixture.Berth("exec", "--task", "copy", "true"), "berth stop")
	fixture.OK("stop", "--task", "copy")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", showEditedFork+"; echo private >~/file"), editedForkOutput)
	fixture.Set("docker_persist_across_processes", "true")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", "cat ~/file"), "private\n")
}

func TestLayersFollowTheirProfile(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("profile", "create", "old")
	fixture.Env = append(fixture.Env, "BERTH_PROFILE=old")
	createEditedFork(fixture)
	fixture.Env = fixture.Env[:len(fixture.Env)-1]
	fixture.OK("profile", "rename", "old", "new")
	fixture.OK("reap")
	testbed.Equal(t, fixture.OK("exec", "--profile", "new", "--task", "copy", showEditedFork), editedForkOutput)
	fixture.OK("profile", "delete", "new", "--yes")
	waitUntilStoreIsEmpty(t, fixture)
}

func TestKilledCreationKeepsLayeredFiles(t *testing.T) {
	fixture := newFixture(t)
	createEditedFork(fixture)
	recordPath := filepath.Join(inspectTask(t, fixture, "copy").Dir, "sandbox.json")
	fixture.OK("rm", "--yes", "--task", "copy")
	record, err := os.ReadFile(recordPath)
	testbed.Must(t, err)
	fixture.Write(recordPath, strings.Replace(string(record), `"phase": "removed"`, `"phase": "making"`, 1))
	fixture.OK("rm", "--yes", "--task", "copy")
	fixture.OK("reap")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", showEditedFork), editedForkOutput)
}

func TestRestoreOfAMissingLayerChangesNothing(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "echo saved >file")
	fixture.OK("snapshot", "save", "first")
	fixture.OK("exec", "echo current >file")
	ids, err := openStore(fixture).ListLayers()
	testbed.Must(t, err)
	for _, id := range ids {
		testbed.Must(t, syscall.Rename(openStore(fixture).Path(id), filepath.Join(fixture.Dir, string(id))))
	}
	assertRejected(t, fixture.Berth("snapshot", "restore", "first", "--yes"), "nothing was changed", "missing from the store")
	testbed.Equal(t, fixture.OK("exec", "cat file"), "current\n")
}

func TestSnapshotFollowsALinkedWorkspace(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "echo data >file")
	fixture.OK("stop")
	workspaceDir := filepath.Join(inspectSandbox(t, fixture).Dir, "workspace")
	movedDir := filepath.Join(fixture.Dir, "moved")
	testbed.Must(t, os.Rename(workspaceDir, movedDir))
	testbed.Must(t, os.Symlink(movedDir, workspaceDir))
	fixture.OK("fork", "copy")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", "cat file"), "data\n")
}

func TestCopyThatDoesNotFitChangesNothing(t *testing.T) {
	fixture := newFixture(t)
	fixture.SmallDisk(64)
	fixture.OK("exec", "head -c 8M /dev/urandom >large")
	fixture.OK("fork", "copy")
	fixture.OK("stop", "--task", "copy")
	fixture.Set("docker_persist_across_processes", "false")
	spacerPath := fixture.Write(filepath.Join(fixture.Home, "spacer"), strings.Repeat("x", 4<<20))
	free := fixture.FillDisk()
	testbed.Must(t, os.Remove(spacerPath))
	assertRejected(t, fixture.Berth("exec", "--task", "copy", "true"), "out of its layers", "no space left")
	free()
	fixture.Set("docker_persist_across_processes", "true")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", "cksum large"), fixture.OK("exec", "cksum large"))
}
