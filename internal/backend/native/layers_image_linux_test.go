package native_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestImageRootIsSavedForkedAndRestored(t *testing.T) {
	onEachDriver(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("image", "import", testbed.GetRootfsPath(t, "busybox.tar"), testbed.Busybox)
		fixture.OK("exec", "echo kept >file")
		fixture.OK("snapshot", "save", "no-image")
		fixture.OK("rm", "--yes")
		fixture.OK("exec", "--image", testbed.Busybox, "mkdir -p /opt/data; echo saved >/opt/data/file; rm /bin/vi")
		fixture.OK("snapshot", "save", "image")
		fixture.OK("exec", "echo later >/opt/data/file; rm /bin/awk")
		fixture.OK("fork", "copy")

		const show = "cat file /opt/data/file; ls /bin/awk /bin/vi 2>/dev/null; :"
		fixture.OK("snapshot", "restore", "image", "--yes")
		testbed.Equal(t, fixture.OK("exec", show), "kept\nsaved\n/bin/awk\n")
		fixture.OK("snapshot", "restore", "no-image", "--yes")
		testbed.Equal(t, fixture.OK("exec", "cat file; id -un"), "kept\nberth\n")
		leftovers, _ := filepath.Glob(filepath.Join(inspectSandbox(t, fixture).Dir, "root*"))
		testbed.Equal(t, len(leftovers), 0)

		fixture.OK("rm", "--purge", "--yes")
		fixture.OK("reap")
		fixture.OK("recreate", "--task", "copy")
		testbed.Equal(t, fixture.OK("exec", "--task", "copy", show), "kept\nlater\n")
	})
}

func TestImageFilesOfSubordinateIDs(t *testing.T) {
	fixture := newFixture(t)
	skipWithoutSubordinateIDs(t)
	fixture.AddImage(testbed.Debian)
	const createFiles = "mkdir -m 700 private; cd private; head -c 2M /dev/zero >ignored; echo ignored >.gitignore; "
	fixture.OK("exec", "--image", testbed.Debian, createFiles+commitCommand+"; chown -R 70:70 .")
	assertMiB(t, "the sandbox", measureSandbox(t, fixture, "default"), 2)
	fixture.OK("fork", "copy")
	testbed.Equal(t, fixture.OK("exec", "--task", "copy", "stat -c '%u %g %a' . ignored"), "70 70 700\n70 70 644\n")

	for _, task := range []string{"default", "copy"} {
		dir := inspectTask(t, fixture, task).Dir
		fixture.OK("rm", "--yes", "--task", task)
		testbed.Contains(t, fixture.Berth("prune", "--older-than", "0s", "--yes", "--task", task).Stderr, "/workspace/private: unsaved commits")
		fixture.OK("prune", "--older-than", "0s", "--yes", "--discard-unsaved", "--task", task)
		if _, err := os.Lstat(dir); err == nil {
			t.Errorf("prune has left %s", dir)
		}
	}
}
