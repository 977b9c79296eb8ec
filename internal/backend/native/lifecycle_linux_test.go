package native_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestAuto(t *testing.T) {
	fixture := newFixture(t)
	fixture.Set("backend", "auto")
	testbed.Equal(t, fixture.OK("exec", "pwd"), "/workspace\n")
	testbed.Equal(t, inspectSandbox(t, fixture).Backend, "native")
	testbed.Equal(t, inspectSandbox(t, fixture).Image, "")

	fixture.Env = append(fixture.Env, "BERTH_DOCKER_BINARY="+fixture.Write("docker", "#!/bin/sh\necho no daemon >&2; exit 1\n"))
	testbed.Must(t, os.Chmod(filepath.Join(fixture.Dir, "docker"), 0o755))
	assertRejected(t, fixture.Berth("exec", "--task", "image", "--image", "any", "true"), "no daemon")
	const forbid, hint = "echo 0 >/proc/sys/user/max_user_namespaces", "sysctl -w user.max_user_namespaces="
	assertRejected(t, runAfterScript(fixture, forbid, "exec", "--task", "neither", "true"), hint, "no daemon")
	assertRejected(t, runAfterScript(fixture, forbid, "exec", "--task", "named", "--backend", "native", "true"), hint)
	testbed.Equal(t, strings.Count(fixture.OK("ls", "--json"), `"task"`), 1)
}

func TestPromptAndLoginShell(t *testing.T) {
	testbed.Equal(t, newFixture(t).OK("exec", `echo "$PS1|$SHELL"`), `\u@\h:\w\$ |/bin/bash`+"\n")
}

func TestShellsAgreeWithAndWithoutLoginFiles(t *testing.T) {
	fixture := newFixture(t)
	const describe = `export -p; umask; shopt -s; echo "$PS1|$PS4|$IFS|$-"`
	withoutFiles := fixture.OK("exec", describe)
	fixture.OK("exec", "echo source=profile >~/.profile")
	testbed.Equal(t, fixture.OK("exec", "--shell", "profile", describe+"; echo $source"), withoutFiles+"profile\n")
	fixture.OK("exec", ": >~/.bash_profile") // which replaces .profile, although it is empty
	testbed.Equal(t, fixture.OK("exec", "--shell", "empty", describe+"; echo $source"), withoutFiles+"\n")
}

func TestAutoFallsBackToDocker(t *testing.T) {
	testbed.Need(t, "docker")
	fixture := newFixture(t)
	fixture.Set("backend", "auto")
	// The default image cannot be pulled here, so the engine's CLI stops at the first word of it.
	engine := fixture.Write("docker", "#!/bin/sh\ncase \"$*\" in *nikolaik*) echo reached the image >&2; exit 1;; esac\nexec docker \"$@\"\n")
	testbed.Must(t, os.Chmod(engine, 0o755))
	fixture.Env = append(fixture.Env, "BERTH_DOCKER_BINARY="+engine)
	assertRejected(t, runAfterScript(fixture, "echo 0 >/proc/sys/user/max_user_namespaces", "exec", "true"), "reached the image")

	// So does a sandbox whose creator was killed while it tried native.
	fixture.OK("create")
	record := filepath.Join(inspectSandbox(t, fixture).Dir, "sandbox.json")
	fixture.OK("stop")
	created, err := os.ReadFile(record)
	testbed.Must(t, err)
	fixture.Write(record, strings.Replace(string(created), `"phase": "made"`, `"phase": "making"`, 1))
	assertRejected(t, runAfterScript(fixture, "echo 0 >/proc/sys/user/max_user_namespaces", "exec", "true"), "reached the image")
}

func TestRefusedSettings(t *testing.T) {
	fixture := newFixture(t)
	for variable, key := range map[string]string{
		`TERMINAL_DOCKER_EXTRA_ARGS=["--gpus=all"]`: "docker_extra_args", "TERMINAL_DOCKER_KEEP_ENTRYPOINT=true": "docker_keep_entrypoint",
		"TERMINAL_CONTAINER_DISK=100": "container_disk", `TERMINAL_DOCKER_VOLUMES=["named:/data"]`: "docker_volumes",
		`TERMINAL_DOCKER_VOLUMES=["./missing:/data"]`: "docker_volumes", `TERMINAL_DOCKER_VOLUMES=["/usr:/proc"]`: "docker_volumes",
		`TERMINAL_DOCKER_VOLUMES=["/tmp:/usr/no/such/place"]`: "docker_volumes",
	} {
		fixture.Env = []string{variable}
		assertRejected(t, fixture.Berth("exec", "true"), "terminal."+key)
	}
	fixture.Env = []string{"TERMINAL_DOCKER_IMAGE=for-containers"}
	assertRejected(t, fixture.Berth("exec", "--backend", "local", "--image", "any", "true"), "terminal.docker_image", "--image")
	left, _ := filepath.Glob(fixture.Home + "/sandboxes/*/*")
	testbed.Equal(t, fmt.Sprint(left), "[]")
	fixture.OK("exec", "true")
}

func TestGuestStaysReachableAfterDestructiveCommands(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "X=kept; sleep 600 & until pgrep -x sleep; do :; done")
	fixture.OK("exec", "rm -rf /.berth 2>/dev/null; chmod 0 /.berth/run 2>/dev/null; true")
	testbed.Equal(t, fixture.OK("exec", "echo $X; pgrep -c sleep; ls /.berth/run"), "kept\n1\nguest.sock\nproxy.sock\n")
	fixture.OK("exec", "chmod 0 /.berth/state")
	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", "touch /.berth/state/file; echo $?"), "0\n")
}

func TestReboot(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "echo kept >file; echo too >~/file; touch /tmp/file; cd /usr; X=1; sleep 600 &")
	fixture.OK("exec", "true") // by which the checkpoint is written
	testbed.WaitUntil(t, "the checkpoint", func() bool {
		saved, _ := os.ReadFile(filepath.Join(inspectSandbox(t, fixture).Dir, "state/shells/default.json"))
		return len(saved) > 0
	})
	old := guestPID(t, fixture)
	testbed.Must(t, syscall.Kill(old, syscall.SIGKILL))
	testbed.WaitUntil(t, "the guest to end", func() bool { return inspectSandbox(t, fixture).State == berth.Stopped })

	// After a reboot, any process may have the guest's PID.
	other := exec.Command("sleep", "600")
	testbed.Must(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	path := filepath.Join(inspectSandbox(t, fixture).Dir, "bin/guest.json")
	recorded, err := os.ReadFile(path)
	testbed.Must(t, err)
	fixture.Write(path, strings.Replace(string(recorded), strconv.Itoa(old), strconv.Itoa(other.Process.Pid), 1))
	fixture.OK("stop")
	if pid, err := syscall.Wait4(other.Process.Pid, nil, syscall.WNOHANG, nil); pid != 0 {
		t.Errorf("stop ended an unrelated process: %v", err)
	}

	out := fixture.Berth("exec", "cat /workspace/file ~/file; echo $PWD $X; ls /tmp; pgrep sleep")
	testbed.Equal(t, out.Stdout, "kept\ntoo\n/usr 1\n")
	testbed.Contains(t, out.Stderr, "started again")
}

func TestSuspended(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", "X=1")
	testbed.Must(t, syscall.Kill(guestPID(t, fixture), syscall.SIGSTOP))
	testbed.WaitUntil(t, "the pause", func() bool { return inspectSandbox(t, fixture).State == berth.Paused })
	testbed.Equal(t, fixture.OK("exec", "echo $X"), "1\n")
}

func TestRacingCreators(t *testing.T) {
	fixture := newFixture(t)
	var racers sync.WaitGroup
	for i := range 16 {
		racers.Go(func() {
			cmd := fixture.Command("exec", "echo >>/tmp/count")
			if i == 0 && cmd.Start() == nil {
				_, _ = cmd.Process.Kill(), cmd.Wait()
			} else {
				testbed.Equal(t, testbed.Run(t, cmd).Code, 0)
			}
		})
	}
	racers.Wait()
	fixture.OK("exec", "test $(wc -l </tmp/count) -ge 15")
}

func TestMounts(t *testing.T) {
	fixture := newFixture(t)
	fixture.Write("project/.git/config", "")
	fixture.Write("data: set/file", "data\n")
	fixture.Write(filepath.Join(fixture.Home, "token"), "token\n")
	fixture.Set("credential_files", `["token"]`, "docker_volumes", fmt.Sprintf(`["%s/data: set:/workspace/data:ro", "%[1]s/data: set:/var/run/data"]`, fixture.Dir))
	fixture.Dir = filepath.Join(fixture.Dir, "project")
	testbed.Equal(t, fixture.OK("exec", "--mount-cwd", "cat data/file ~/.berth/token; touch new /run/data/new"), "data\ntoken\n")
	assertFails(t, fixture, causeReadOnly, "touch data/file", "touch ~/.berth/token", "touch .git/commondir")
	assertFails(t, fixture, causeBusy, "mv .git aside")
	info, err := os.Stat(filepath.Join(fixture.Dir, "new"))
	testbed.Must(t, err)
	testbed.Equal(t, int(info.Sys().(*syscall.Stat_t).Uid), os.Getuid())
}

func TestLinkInPlaceOfAMountPoint(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("create", "--volume", fixture.Dir+":/workspace/a/b")
	fixture.OK("exec", "mv a aside; ln -s /.berth/bin a")
	fixture.OK("stop")
	assertRejected(t, fixture.Berth("exec", "true"), "/workspace/a/b", "symbolic link")
}

func TestInMemory(t *testing.T) {
	fixture := newFixture(t)
	fixture.Set("container_persistent", "false")
	fixture.OK("exec", "touch /workspace/file /root/file /home/file")
	fixture.OK("stop")
	fixture.OK("exec", "test ! -e /workspace/file -a ! -e /root/file -a ! -e /home/file")
}

func TestLongStateRoot(t *testing.T) {
	fixture := newFixture(t)
	fixture.Env = []string{"BERTH_HOME=" + filepath.Join(fixture.Dir, "a b:c,"+strings.Repeat("d", 120))}
	testbed.Equal(t, fixture.OK("exec", "echo hi"), "hi\n")
	fixture.OK("rm", "--purge", "--yes")
}

func TestPrivate(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "native" || target.Name == "local" }, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_persist_across_processes", "false")
		fixture.OK("exec", "X=1; echo kept >file")
		mark := fmt.Sprintf("sleep 86400.%d%d", os.Getpid(), len(fixture.Target.Name))
		sleeping := func() bool { return exec.Command("pgrep", "-xf", mark).Run() == nil }
		client := fixture.Command("exec", `test -z "$X" && grep kept file && setsid `+mark+" & wait; sleep 600")
		testbed.Must(t, client.Start())
		testbed.WaitUntil(t, "the command to start", sleeping)
		testbed.Must(t, client.Process.Kill())
		if err := client.Wait(); !errors.As(err, new(*exec.ExitError)) {
			t.Fatal(err)
		}
		testbed.WaitUntil(t, "the sandbox to end with its client", func() bool { return !sleeping() && strings.TrimSpace(fixture.OK("ls", "--json")) == "[]" })
	})
}
