package conformance

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// findSnapshotPart returns the path of one archive of the default task's only snapshot.
func findSnapshotPart(t *testing.T, fixture *testbed.Fixture, part string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(findSandboxDir(t, fixture), "snapshots", "*", part+".tar"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("archives of %s: %q, %v", part, paths, err)
	}
	return paths[0]
}

func TestArchiveDriverSavesStoppedSandboxWithShellState(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("ssh", "singularity", "daytona"), func(t *testing.T, fixture *testbed.Fixture) {
		const show = `echo $V $(cat file) $(ls -A ..) $(test "$PWD" = "$SAVED_DIR" && echo same-directory)`
		fixture.OK("exec", "mkdir app; cd app; echo saved >file; V=saved; SAVED_DIR=$PWD")
		fixture.OK("stop")
		saved := fixture.Berth("snapshot", "save", "one")
		testbed.Equal(t, saved.Code, 0)
		testbed.Contains(t, saved.Stderr, "shell state, and no")
		testbed.Contains(t, fixture.OK("ls"), "stopped")

		fixture.OK("exec", "echo later >file; V=later; touch ../later; sleep 600 & PID=$!")
		fixture.OK("fork", "fork")
		testbed.Equal(t, fixture.OK("exec", "--task", "fork", show+"; echo forked >file"), "later later app later same-directory\n")
		fixture.OK("stop", "--task", "fork")
		testbed.Equal(t, fixture.OK("exec", "kill -0 $PID && cat file"), "later\n")

		fixture.OK("snapshot", "restore", "one", "--yes")
		testbed.Equal(t, fixture.OK("exec", show), "saved saved app same-directory\n")
	})
}

func TestArchiveDriverLeavesMountsUnchanged(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("singularity", "daytona"), func(t *testing.T, fixture *testbed.Fixture) {
		mounted := fixture.Write("data/file", "mounted-before\n")
		fixture.OK("create", "--volume", filepath.Dir(mounted)+":/workspace/a/data:ro")
		fixture.OK("exec", "echo saved >a/file")
		fixture.OK("snapshot", "save", "one")
		if data, err := os.ReadFile(findSnapshotPart(t, fixture, "workspace")); err != nil || bytes.Contains(data, []byte("mounted-before")) {
			t.Errorf("the snapshot has the mounted file, or is unreadable: %v", err)
		}
		fixture.Write("data/file", "mounted-after\n")
		fixture.OK("exec", "rm a/file; touch a/later")
		fixture.OK("snapshot", "restore", "one", "--yes")
		testbed.Equal(t, fixture.OK("exec", "ls -A a; cat a/file a/data/file"), "data\nfile\nsaved\nmounted-after\n")
	})
}

func TestArchiveDriverRestoresEphemeralSandbox(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("singularity", "daytona"), func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("container_persistent", "false")
		fixture.OK("exec", "echo saved >file; rm -f ~/.bashrc; V=saved")
		fixture.OK("snapshot", "save", "one")
		fixture.OK("exec", "touch later; V=later")
		fixture.OK("snapshot", "restore", "one", "--yes")
		testbed.Equal(t, fixture.OK("exec", "ls -A . ~/.bashrc; echo $V"), ".:\nfile\nsaved\n")
	})
}

func TestArchiveDriverDoesNotFollowReplacedTaskDirectory(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "ssh")
	taskDir := strings.TrimSpace(fixture.OK("exec", "pwd"))
	fixture.OK("snapshot", "save", "one")
	fixture.OK("exec", "touch own; mv "+taskDir+" "+taskDir+".own; ln -s "+taskDir+".own "+taskDir)
	testbed.Contains(t, fixture.Berth("snapshot", "restore", "one", "--yes").Stderr, "does not own")
	testbed.Equal(t, fixture.OK("exec", "rm "+taskDir+"; mv "+taskDir+".own "+taskDir+"; ls -A "+taskDir), "own\n")
}

func TestArchiveDriverLeavesOneWholeState(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "ssh")
	const show = "echo $(ls -A) $(ls many | wc -l) $(cat file) $V"
	const saved, later = "file many 1000 saved saved\n", "file many 1000 later later\n"
	fixture.OK("exec", "mkdir many; for i in {1..1000}; do echo $i >many/$i; done; echo saved >file; V=saved")
	fixture.OK("snapshot", "save", "one")
	// The first appears before staging, and the second at the commit.
	for _, trigger := range []string{"restore-ssh.staged/archives.json", "restore-ssh"} {
		fixture.OK("exec", "echo later >file; V=later")
		command := fixture.Command("snapshot", "restore", "one", "--yes")
		testbed.Must(t, command.Start())
		exited := make(chan error, 1)
		go func() { exited <- command.Wait() }()
		testbed.WaitUntil(t, trigger, func() bool {
			_, err := os.Lstat(filepath.Join(findSandboxDir(t, fixture), trigger))
			return err == nil || len(exited) > 0
		})
		_ = command.Process.Kill() // it may have finished
		<-exited                   //nolint:errcheck // the restore may end before the kill or after it
		if state := fixture.OK("exec", show); state != saved && (state != later || trigger == "restore-ssh") {
			t.Errorf("killed once %s existed, the sandbox has %q", trigger, state)
		}
	}

	fixture.OK("exec", "echo later >file; V=later; sleep 600 & PID=$!")
	writeDanglingHardLink(t, findSnapshotPart(t, fixture, "workspace"))
	testbed.Contains(t, fixture.Berth("snapshot", "restore", "one", "--yes").Stderr, "nothing was changed")
	testbed.Equal(t, fixture.OK("exec", "kill -0 $PID && "+show), later)
	assertNoStagedFiles(t, fixture)
}

func TestArchiveDriverStartsServiceInForkDirectory(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "ssh")
	fixture.OK("exec", "export OUTPUT=$PWD/started")
	fixture.OK("jobs", "start", "--restart", `echo "$PWD" >"$OUTPUT"; sleep 600`)
	fixture.OK("fork", "fork")
	forkDir := fixture.OK("exec", "--task", "fork", "pwd")
	testbed.WaitUntil(t, "the fork's service", func() bool { return fixture.Berth("exec", "--task", "fork", "cat started").Stdout == forkDir })
}

func TestForkIsRejectedUnderKubernetesShare(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "kubernetes")
	fixture.Set("kubernetes_share", filepath.Base(filepath.Dir(fixture.Home)))
	fixture.OK("create")
	testbed.Contains(t, fixture.Berth("fork", "fork").Stderr, "kubernetes_share")
}
