package conformance

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// findSandboxDir returns the directory of the default task's sandbox.
func findSandboxDir(t *testing.T, fixture *testbed.Fixture) string {
	t.Helper()
	dirs, err := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "*", "default-*"))
	if err != nil || len(dirs) != 1 {
		t.Fatalf("sandbox directories: %q, %v", dirs, err)
	}
	return dirs[0]
}

// assertNoStagedFiles fails the test if a restore has left staged or replaced files on the host.
func assertNoStagedFiles(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	for _, pattern := range []string{"*.staged", "*.replaced"} {
		if paths, _ := filepath.Glob(filepath.Join(findSandboxDir(t, fixture), pattern)); len(paths) > 0 {
			t.Errorf("the restore left %q", paths)
		}
	}
}

func TestRestoreAcceptsEveryFileType(t *testing.T) {
	t.Parallel()
	const create = `cd $1
		ln -s ../../shared/x relative; ln -s /etc/shadow absolute; ln -s loop loop; ln relative relative-link
		mkfifo fifo; ln fifo fifo-link
		for d in a z; do mkdir -p $d/inner; echo $d >$d/inner/file; done
		ln a/inner/file z/link; ln z/inner/file a/link
		echo secret >unreadable; chmod 000 unreadable a/inner z/inner a z
		mkdir $'not\xffutf8'; touch $'not\xffutf8/new\nline'; chmod 500 $'not\xffutf8'
		mkdir deep; cd deep; for i in {1..15}; do mkdir $(printf %0250d $i); cd $_; done; echo deep >file`
	const describe = `cd $1; stat -c '%N %a %F' *; chmod u+rX {a,z} {a,z}/inner unreadable
		stat -c '%n %h' {a,z}/link; cat {a,z}/link unreadable
		find deep -type f -execdir cat {} +`
	inEachDir := func(script string) string {
		return `PATH=/usr/bin:/bin; for dir in /workspace ~/tree /tmp/tree; do (set -e -- $dir; mkdir -p $1; ` + script + `); done`
	}
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", inEachDir(create))
		fixture.OK("snapshot", "save", "one")
		fixture.OK("fork", "copy")
		expected := fixture.OK("exec", inEachDir(describe))
		testbed.Contains(t, expected, "../../shared/x", "fifo", "secret\ndeep\n")
		fixture.OK("exec", "touch /workspace/later; chmod 000 /workspace/a")

		fixture.OK("snapshot", "restore", "one", "--yes")
		testbed.Equal(t, fixture.OK("exec", inEachDir(describe)), expected)
		testbed.Equal(t, fixture.OK("exec", "--task", "copy", inEachDir(describe)), expected)
		assertNoStagedFiles(t, fixture)
	})
}

func TestRestoreOfEngineVolumes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	fixture.Set("docker_extra_args", `["-v", "/data"]`)
	fixture.OK("exec", "ln -s ../../../shared/x /data/link")
	fixture.OK("snapshot", "save", "one")
	fixture.OK("exec", "touch /data/later")
	fixture.OK("snapshot", "restore", "one", "--yes")
	testbed.Equal(t, fixture.OK("exec", "ls /data; readlink /data/link"), "link\n../../../shared/x\n")
}

func TestRestoreThatDoesNotFitChangesNothing(t *testing.T) {
	for name, limit := range map[string]string{"disk space": "size=26m", "inodes": "nr_inodes=3000"} {
		t.Run(name, func(t *testing.T) {
			onSmallDisk(t, func(t *testing.T, fixture *testbed.Fixture) {
				dir := "many"
				if isNative(fixture.Target) { // whose restore copies only the guest's state
					dir = "/.berth/state/many"
				}
				fixture.OK("exec", "mkdir "+dir+"; for i in {1..5000}; do echo $i >"+dir+"/$i; done")
				fixture.OK("snapshot", "save", "one")
				fixture.OK("exec", "rm -r "+dir+"; echo current >file; sleep 600 & echo $! >/tmp/pid")
				testbed.Must(t, syscall.Mount("none", fixture.Home, "", syscall.MS_REMOUNT, limit))

				assertDiskFull(fixture, "snapshot", "restore", "one", "--yes")
				assertDiskFull(fixture, "fork", "copy", "--snapshot", "one")
				testbed.Equal(t, fixture.OK("exec", "ls; cat file; "+buildCountAliveScript("/tmp/pid")), "file\ncurrent\n1\n")
				assertNoStagedFiles(t, fixture)

				testbed.Must(t, syscall.Mount("none", fixture.Home, "", syscall.MS_REMOUNT, "size=48m,nr_inodes=20000"))
				fixture.OK("snapshot", "restore", "one", "--yes")
				testbed.Equal(t, fixture.OK("exec", "test ! -e file && ls "+dir+" | wc -l"), "5000\n")
			})
		})
	}
}

func TestRestoreThatFailsMidwayChangesNothing(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", formatSeedCommand(fixture, "saved"))
		fixture.OK("snapshot", "save", "one")
		fixture.OK("exec", formatSeedCommand(fixture, "later")+"; sleep 600 & echo $! >/tmp/pid")
		// A well-formed archive that cannot be extracted: a hard link to a file that it lacks.
		archives, _ := filepath.Glob(filepath.Join(findSandboxDir(t, fixture), "snapshots", "*", "state.tar"))
		writeDanglingHardLink(t, archives[0])

		testbed.Equal(t, fixture.Berth("snapshot", "restore", "one", "--yes").Code, 125)
		assertNoStagedFiles(t, fixture)
		testbed.Equal(t, fixture.OK("exec", showAll(fixture)+"; "+buildCountAliveScript("/tmp/pid")), repeatFiveTimes("later")+"1\n")
	})
}

func writeDanglingHardLink(t *testing.T, path string) {
	t.Helper()
	var content bytes.Buffer
	w := tar.NewWriter(&content)
	testbed.Must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "home/", Mode: 0o755}))
	testbed.Must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: "home/link", Linkname: "home/missing"}))
	testbed.Must(t, w.Close())
	testbed.Must(t, os.WriteFile(path, content.Bytes(), 0o600))
}

func TestKilledRestoreLeavesOneWholeState(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", "mkdir many; for i in {1..1000}; do echo $i >many/$i; done; "+formatSeedCommand(fixture, "saved"))
		fixture.OK("snapshot", "save", "one")
		for _, trigger := range []string{"workspace.staged", "workspace.replaced"} {
			fixture.OK("exec", formatSeedCommand(fixture, "later"))
			cmd := fixture.Command("snapshot", "restore", "one", "--yes")
			testbed.Must(t, cmd.Start())
			exited := make(chan error, 1)
			go func() { exited <- cmd.Wait() }()
			path := filepath.Join(findSandboxDir(t, fixture), trigger)
			testbed.WaitUntil(t, trigger, func() bool {
				_, err := os.Lstat(path)
				return err == nil || len(exited) > 0
			})
			_ = cmd.Process.Kill() // it may have finished
			<-exited               //nolint:errcheck // the restore may end before the kill or after it

			state := fixture.OK("exec", "ls /workspace/many | wc -l; "+showAll(fixture))
			if state != "1000\n"+repeatFiveTimes("saved") && state != "1000\n"+repeatFiveTimes("later") {
				t.Errorf("killed once %s existed, the sandbox has %q", trigger, state)
			}
			assertNoStagedFiles(t, fixture)
		}
	})
}

// Berth 1.0 deleted the workspace first, so a failed restore left this record beside partial files.
func TestRestoreInterruptedInVersion1IsCompleted(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", "ln -s ../../shared/x link; "+formatSeedCommand(fixture, "saved"))
		fixture.OK("snapshot", "save", "one")
		fixture.OK("exec", "rm /workspace/*; touch /workspace/partial")
		fixture.OK("stop")
		dir := findSandboxDir(t, fixture)
		snapshots, err := os.ReadDir(filepath.Join(dir, "snapshots"))
		testbed.Must(t, err)
		data, err := os.ReadFile(filepath.Join(dir, "sandbox.json"))
		testbed.Must(t, err)
		var record map[string]any
		testbed.Must(t, json.Unmarshal(data, &record))
		record["phase"] = "restoring"
		record["restoring"] = snapshots[0].Name()
		data, err = json.Marshal(record)
		testbed.Must(t, err)
		fixture.Write(filepath.Join(dir, "sandbox.json"), string(data))

		testbed.Equal(t, fixture.OK("exec", "ls /workspace; readlink /workspace/link; "+showAll(fixture)),
			"file\nlink\n../../shared/x\n"+repeatFiveTimes("saved"))
	})
}

func TestRestoreThatDoesNotFitInMemoryChangesNothing(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("container_persistent", "false", "container_memory", "256")
		fixture.OK("exec", "head -c 56M /dev/zero >big")
		fixture.OK("snapshot", "save", "one")
		fixture.OK("exec", "rm big; echo current >file")
		fixture.Set("container_memory", "64")
		fixture.OK("recreate")

		out := fixture.Berth("snapshot", "restore", "one", "--yes")
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, "container_memory")
		testbed.Equal(t, fixture.OK("exec", "ls"), "file\n")
	})
}
