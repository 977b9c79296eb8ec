package native_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/testbed"
)

// canary is in everything that a sandbox must not see.
const canary = "BERTH-TEST-CANARY"

// buildCanarySearch prints the files under some paths that hold the canary.
func buildCanarySearch(paths ...string) string {
	return "grep -rls " + canary + " " + strings.Join(paths, " ") + "; true"
}

func startListener(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// TestHidden shows each canary to a local sandbox too, so that no probe passes by being wrong.
func TestHidden(t *testing.T) { runOnEachNative(t, assertHidden) }

func assertHidden(t *testing.T, fixture *testbed.Fixture) {
	home := filepath.Join(fixture.Dir, "home")
	key := fixture.Write(filepath.Join(home, ".ssh/id_ed25519"), canary)
	fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER="+canary+"\n")
	fixture.Env = append(fixture.Env, "HOME="+home, "PLAIN="+canary)
	fixture.OK("exec", "--task", "neighbour", "echo "+canary+" >/workspace/file")

	mark := fmt.Sprint("86400.", os.Getpid(), "0", len(t.Name())) // the targets run in parallel
	sleeper := exec.Command("sleep", mark)
	testbed.Must(t, sleeper.Start())
	t.Cleanup(func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() })
	segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o600)
	testbed.Must(t, err)
	t.Cleanup(func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) })
	shm, err := os.CreateTemp("/dev/shm", "berth-test-")
	testbed.Must(t, errors.Join(err, shm.Close()))
	t.Cleanup(func() { _ = os.Remove(shm.Name()) })
	_, port, _ := net.SplitHostPort(startListener(t, "tcp", "127.0.0.1:0"))
	connect := `python3 -Sc 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace("@", "\0"))' `
	hostname, err := os.Hostname()
	testbed.Must(t, err)

	var shadow unix.Stat_t
	testbed.Must(t, unix.Stat("/etc/shadow", &shadow))

	fixture.OK("create", "--task", "control", "--backend", "local")
	for _, probe := range []struct{ name, cause, command string }{
		{"the home directory", causeNotFound, "grep " + canary + " " + key},
		{"BERTH_HOME", causeNotFound, "grep " + canary + " " + fixture.Home + "/.env"},
		{"another sandbox's files", causeNotFound, "grep " + canary + " " + fixture.Home + "/sandboxes/*/neighbour-*/workspace/file"},
		{"the current directory and /tmp", causeFalse, "test -d " + fixture.Dir},
		{"/dev/shm", causeFalse, "test -e " + shm.Name()},
		{"the environment", causeFalse, "env | grep " + canary},
		{"processes", causeFalse, "pgrep -xf 'sleep " + mark + "'"},
		{"a socket file", causeNotFound, connect + startListener(t, "unix", filepath.Join(fixture.Dir, "socket"))},
		{"an abstract socket", causeRefused, connect + startListener(t, "unix", "@berth-test-"+mark)},
		{"a service on loopback", causeRefused, ": </dev/tcp/127.0.0.1/" + port},
		{"System V shared memory", causeFalse, fmt.Sprintf(`awk '$2 == %d' /proc/sysvipc/shm | grep .`, segment)},
		{"the host name", causeFalse, "test $(uname -n) = " + hostname},
		{"/etc/shadow", causeFalse, fmt.Sprintf(`test "$(stat -c %%d:%%i /etc/shadow 2>/dev/null)" = %d:%d`, shadow.Dev, shadow.Ino)},
	} {
		t.Run(probe.name, func(t *testing.T) {
			if out := fixture.Berth("exec", "--task", "control", "--backend", "local", "("+probe.command+")"); out.Code != 0 {
				t.Fatalf("the probe finds nothing even on local: %+v", out)
			}
			assertFails(t, fixture, probe.cause, probe.command)
		})
	}
	testbed.Equal(t, fixture.OK("exec", buildCanarySearch("/.berth/run /.berth/state /etc /run /tmp /var /workspace /proc/[0-9]*/environ")),
		"")
}

func TestInheritedDescriptorsAreClosed(t *testing.T) {
	runOnEachNative(t, assertInheritedDescriptorsAreClosed)
}

func assertInheritedDescriptorsAreClosed(t *testing.T, fixture *testbed.Fixture) {
	dir, err := os.Open(fixture.Dir)
	testbed.Must(t, err)
	defer func() { _ = dir.Close() }()
	cmd := fixture.Command("exec", `for fd in /proc/$$/fd/*; do test ! -d $fd || echo $fd; done`)
	cmd.ExtraFiles = []*os.File{dir, dir, 40: dir}
	testbed.Equal(t, testbed.Run(t, cmd), testbed.Outcome{})
}

func TestSecretsInSystemDirectories(t *testing.T) {
	fixture := newFixture(t)
	for _, name := range []string{"etc/app.conf", "etc/environment", "etc/profile.d/app.sh", "etc/ssh/ssh_host_key", "etc/ssl/private/site.key"} {
		fixture.Write(name, canary)
	}
	for _, name := range []string{"etc/ssl/certs/site.key", "local/app/secret"} {
		testbed.Must(t, os.Chmod(fixture.Write(name, canary), 0o600))
	}
	fixture.Write("etc/pip.conf", "index-url = https://me:"+canary+"@pypi.test/simple")
	fixture.Write("local/npmrc", "//npm.test/:_authToken="+canary)
	fixture.Write("etc/npmrc", "registry=https://npm.test\n")
	fixture.Write("etc/ssl/certs/site.pem", "certificate\n")
	out := runAfterScript(fixture, "mount --bind etc /etc; mount --bind local /usr/local/etc", "exec",
		buildCanarySearch("/etc", "/usr/local/etc")+"; cat /etc/npmrc /etc/ssl/certs/site.pem")
	testbed.Equal(t, out.Stdout, "registry=https://npm.test\ncertificate\n")
	testbed.Equal(t, out.Code, 0)
}

func TestSecretsAddedToSystemSettingsLater(t *testing.T) {
	fixture := newFixture(t)
	fixture.Write("local/npmrc", "registry=https://npm.test\n")
	fixture.Write("local/app/settings", "shown\n")
	testbed.Must(t, os.Chmod(fixture.Write("local/replaced", "old secret"), 0o600))
	testbed.Equal(t, runAfterScript(fixture, "mount --bind local /usr/local/etc", "create").Code, 0)
	fixture.Write("local/npmrc", "//npm.test/:_authToken="+canary)
	fixture.Write("local/added", canary)
	testbed.Must(t, os.Rename(fixture.Write("replacement", canary), filepath.Join(fixture.Dir, "local/replaced")))
	testbed.Equal(t, fixture.OK("exec", buildCanarySearch("/usr/local/etc")+"; cd /usr/local/etc; cat npmrc app/settings"),
		"registry=https://npm.test\nshown\n")
}

func TestStateAndHomeInASystemDirectory(t *testing.T) {
	fixture := newFixture(t)
	fixture.Write("src/seen", "seen\n")
	fixture.Write("src/me/.netrc", canary)
	fixture.Write("src/berth/.env", "OTHER="+canary)
	const script = "mount --bind src /usr/src; export HOME=/usr/src/me BERTH_HOME=/usr/src/berth"
	t.Cleanup(func() { testbed.Equal(t, runAfterScript(fixture, script, "rm", "--purge", "--yes").Code, 0) })
	out := runAfterScript(fixture, script, "exec", buildCanarySearch("/usr/src")+"; cat /usr/src/seen; ls -A /usr/src/berth")
	testbed.Equal(t, out, testbed.Outcome{Stdout: "seen\n"})
}

func TestStateInAVolume(t *testing.T) { runOnEachNative(t, assertStateInAVolume) }

func assertStateInAVolume(t *testing.T, fixture *testbed.Fixture) {
	fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER="+canary)
	fixture.Write(filepath.Join(fixture.Home, "shared/file"), "shared\n")
	fixture.Set("sandbox_dir", filepath.Join(fixture.Dir, "deep/sandboxes"))
	if fixture.Target.Name == testbed.NativeImage {
		fixture.AddImage(testbed.Debian)
	}
	assertRejected(t, fixture.Berth("create", "--volume", fixture.Home+":/data"), "terminal.docker_volumes", "own state")

	fixture.OK("create", "--volume", filepath.Dir(fixture.Home)+":/data", "--volume", fixture.Home+"/shared:/shared")
	testbed.Equal(t, fixture.OK("exec", "ls -A /data/state; ls -A /data/work/deep/sandboxes; cat /shared/file; touch /data/work/deep/new"), "shared\n")
	assertFails(t, fixture, causeReadOnly, "touch /data/state/config.yaml")
	assertFails(t, fixture, causeBusy, "mv /data/state /data/aside", "mv /data/work /data/aside", "mv /data/work/deep /data/work/aside")
}

func TestNoPrivileges(t *testing.T) {
	fixture := newFixture(t)
	const none = "0000000000000000"
	status := fmt.Sprintf("CapInh:\t%s\nCapPrm:\t%[1]s\nCapEff:\t%[1]s\nCapBnd:\t%[1]s\nCapAmb:\t%[1]s\nNoNewPrivs:\t1\nSeccomp:\t2\n", none)
	testbed.Equal(t, fixture.OK("exec", `grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status`), status)
	testbed.Equal(t, fixture.OK("exec", `cat /proc/1/task/*/status | grep -E '^(Cap|NoNewPrivs|Seccomp:)' | awk '!seen[$0]++'`), status)
	for _, name := range []string{"user", "mnt", "pid", "ipc", "uts", "net", "cgroup"} {
		own, err := os.Readlink("/proc/self/ns/" + name)
		testbed.Must(t, err)
		assertFails(t, fixture, causeFalse, fmt.Sprintf(`test "$(readlink /proc/self/ns/%s)" = '%s'`, name, own))
	}

	// None of these would change the host if it were let through.
	testbed.Equal(t, fixture.OK("exec", `find /proc/sys /sys/kernel /sys/fs /proc/sysrq-trigger /proc/irq -writable 2>/dev/null; find /dev -type b`), "")
	assertFails(t, fixture, causeFalse, "test -w /usr/bin", "test -w /etc", "test -w /", "test -w /.berth/bin/berth-guest",
		"test -s /proc/kcore", "grep . /proc/keys", "readlink /proc/1/fd/3")
	assertFails(t, fixture, causeReadOnly, "chmod +r /dev/null", "chmod +r /proc/cpuinfo")
	assertFails(t, fixture, causeNotPermitted, "unshare --user true")
	testbed.Equal(t, fixture.OK("exec", "touch /workspace/a /root/a /tmp/a /var/tmp/a /dev/shm/a; whoami"), "berth\n")

	// The arguments are invalid, so without the filter each call fails in another way.
	calls := fmt.Sprint(unix.SYS_KEYCTL, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_IO_URING_SETUP, unix.SYS_SETNS, unix.SYS_CLONE3, unix.SYS_SOCKET)
	testbed.Equal(t, fixture.OK("exec", `python3 -Sc 'import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in sys.argv[1:]: libc.syscall(int(call), -1, 0, 0, 0, 0); print(errno.errorcode[ctypes.get_errno()], end=" ")' `+calls),
		"EPERM EPERM EPERM EPERM EPERM ENOSYS EAFNOSUPPORT ")
}

func TestRootLeavesNoSetuidFile(t *testing.T) {
	testbed.NeedRoot(t)
	fixture := newFixture(t)
	fixture.OK("exec", "touch a && chmod 755 a")
	assertFails(t, fixture, causeNotPermitted, "chmod u+s a",
		`python3 -Sc 'import os; os.open("b", os.O_CREAT, 0o4755)'`, `python3 -Sc 'import os; os.fchmod(os.open("a", 0), 0o4755)'`)
}
