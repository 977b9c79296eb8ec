package docker_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func getOwner(t *testing.T, path string) int {
	info, err := os.Stat(path)
	testbed.Must(t, err)
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

func TestVolumes(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Write(`pro:je,c"ts/a`, "from the host\n")
	fixture.Write("docs/b", "read me\n")
	fixture.Write(filepath.Join(fixture.Home, "token.json"), "credential\n")
	fixture.Set("credential_files", `["token.json"]`)
	assertRejected(t, fixture.Berth("create", "--volume", "./missing:/data"), "missing")
	fixture.OK("create", "--volume", `./pro:je,c"ts:/workspace/projects`, "--volume", "./docs:/docs:ro")
	testbed.Equal(t, fixture.OK("exec", `echo kept >own; echo new >projects/c; cat projects/a /docs/b ~/.berth/token.json
		for f in /docs/b ~/.berth/token.json; do touch $f 2>/dev/null || echo read-only; done`),
		"from the host\nread me\ncredential\nread-only\nread-only\n")
	fixture.OK("reset", "--yes")
	testbed.Equal(t, fixture.OK("exec", `cat own projects/c`), "kept\nnew\n")
	fixture.OK("rm", "--purge", "--yes")
	if _, err := os.Stat(filepath.Join(fixture.Dir, `pro:je,c"ts/c`)); err != nil {
		t.Errorf("purging deleted the user's file: %v", err)
	}
}

func TestVolumeAtWorkspaceWins(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Write("volume/a", "")
	fixture.OK("create", "--mount-cwd", "--volume", "./volume:/workspace")
	testbed.Equal(t, fixture.OK("exec", "ls"), "a\n")
}

func TestStateRootsWithLongOrSpecialNames(t *testing.T) {
	for _, name := range []string{strings.Repeat("long", 30), "with space", `a:b,c"d`} {
		t.Run(name[:7], func(t *testing.T) {
			fixture := newDockerFixture(t)
			home := filepath.Join(filepath.Dir(fixture.Home), name)
			testbed.Must(t, os.Rename(fixture.Home, home))
			fixture.Home = home
			fixture.OK("exec", "echo hi >f")
			wrapCLI(t, fixture, "exit 1") // so only the socket can serve
			testbed.Equal(t, fixture.OK("exec", "cat f"), "hi\n")
			fixture.Env = nil
		})
	}
}

func TestCwdMountAsUnprivilegedUser(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.AsUser()
	fixture.Write("repo/sub/file", "one\n")
	inRepo := func(dir string, cmd *exec.Cmd) testbed.Outcome {
		cmd.Dir = filepath.Join(fixture.Dir, "repo", dir)
		return testbed.Run(t, cmd)
	}
	host := func(script string) string {
		cmd := fixture.Command()
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", script}
		return inRepo("", cmd).Stdout
	}
	host(`git init -q; git config --global user.name 'A Name'; git config --global user.email a@example.com`)

	out := inRepo("", fixture.Command("exec", "--mount-cwd", `echo two >>sub/file; echo new >made; git add . && git commit -qm work; echo $?
		mv .git aside || echo guarded`))
	testbed.Equal(t, out.Stdout, "0\nguarded\n")
	testbed.Equal(t, host(`git log --format='%an %ae %s'`), "A Name a@example.com work\n")
	testbed.Equal(t, getOwner(t, filepath.Join(fixture.Dir, "repo/made")), testbed.Unprivileged)

	// The sandbox is found from below its directory, and not from elsewhere.
	testbed.Equal(t, inRepo("sub", fixture.Command("exec", "cat made")).Stdout, "new\n")
	testbed.Equal(t, fixture.OK("exec", "ls"), "")
	fixture.Write("repo/second/only", "")
	testbed.Equal(t, inRepo("second", fixture.Command("exec", "--mount-cwd", "ls")).Stdout, "only\n")
}

func TestCwdMountRefusesHomes(t *testing.T) {
	fixture := newDockerFixture(t)
	cmd := fixture.Command("exec", "--mount-cwd", "true")
	cmd.Dir = filepath.Dir(fixture.Home)
	assertRejected(t, testbed.Run(t, cmd), "BERTH_HOME")
	cmd = fixture.Command("exec", "--mount-cwd", "true")
	cmd.Env = append(cmd.Env, "HOME="+fixture.Dir)
	assertRejected(t, testbed.Run(t, cmd), "home directory")
}

func TestUnprivilegedUserPurgesRootsFiles(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.AsUser()
	testbed.Equal(t, fixture.OK("exec", `mkdir -p a/b ~/c && touch a/b/f ~/c/f && chmod 0 a/b && id -u`), "0\n")
	fixture.OK("rm", "--yes")
	fixture.OK("rm", "--purge", "--yes")
	if left, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "*", "*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	testbed.Equal(t, len(fixture.Containers()), 0)
}

func TestRunAsHostUser(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.AsUser()
	fixture.Set("docker_run_as_host_user", "true")
	testbed.Equal(t, fixture.OK("exec", `touch a ~/b /run/c && stat -c %u a /proc/1 ~/.bashrc; grep CapBnd /proc/self/status`), "4321\n4321\n4321\nCapBnd:\t000000000000000b\n")
}
