package ssh_test

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

// configureClient gives the fixture a client configuration and a known_hosts of its own,
// and with them a new connection. Lines that come first win.
func configureClient(fixture *testbed.Fixture, lines ...string) (knownHosts string) {
	knownHosts = filepath.Join(fixture.Dir, "known_hosts")
	text := strings.Join(append(lines, "UserKnownHostsFile "+knownHosts, "Include "+testbed.SSHPath("config")), "\n")
	fixture.Set("ssh_config", fixture.Write("config-"+rand.Text(), text))
	return knownHosts
}

func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	if out.Code != 125 || strings.Count(out.Stderr, "\n") != 1 {
		t.Errorf("expected one line and code 125, got %+v", out)
	}
	testbed.Contains(t, out.Stderr, parts...)
}

func TestHostKeys(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	configureClient(fixture, "StrictHostKeyChecking yes")
	assertRejected(t, fixture.Berth("exec", "true"), "Host key verification failed")

	knownHosts := configureClient(fixture, "HashKnownHosts no")
	testbed.Equal(t, fixture.OK("exec", "echo accepted"), "accepted\n")
	good := readFile(t, knownHosts)

	fixture.Write(knownHosts, strings.Fields(good)[0]+" "+readFile(t, testbed.SSHPath("client_key.pub")))
	configureClient(fixture, "StrictHostKeyChecking no")
	assertRejected(t, fixture.Berth("exec", "true"), "host key of testbed has changed", knownHosts+":1")
	fixture.Write(knownHosts, good)
}

func TestNeverPrompts(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	locked := fixture.Write("locked", readFile(t, testbed.SSHPath("client_key")))
	testbed.Must(t, os.Chmod(locked, 0o600))
	testbed.Must(t, exec.Command("ssh-keygen", "-q", "-p", "-N", "a passphrase", "-f", locked).Run())
	askpass := fixture.Write("askpass", "#!/bin/sh\ntouch \"$0.asked\"; echo a passphrase\n")
	testbed.Must(t, os.Chmod(askpass, 0o755))
	fixture.Env = []string{"SSH_ASKPASS=" + askpass, "SSH_ASKPASS_REQUIRE=force"}
	config := strings.Replace(readFile(t, testbed.SSHPath("config")), testbed.SSHPath("client_key"), locked, 1)
	for i, text := range []string{config, "Host inner\nProxyJump testbed\n" + config} {
		fixture.Set("ssh_config", fixture.Write("config"+strconv.Itoa(i), text), "ssh_host", []string{"testbed", "inner"}[i])
		assertRejected(t, fixture.Berth("exec", "true"), "without asking anything")
	}
	if _, err := os.Stat(askpass + ".asked"); err == nil {
		t.Error("a passphrase was asked for")
	}
}

func TestJumpHostAndKeys(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	config := readFile(t, testbed.SSHPath("config"))
	inner := "Host 127.0.0.1\nProxyJump testbed\nIdentityAgent none\nIdentitiesOnly yes\nRequestTTY force\nRemoteCommand false\nUserKnownHostsFile " + testbed.SSHPath("known_hosts") + "\n"
	fixture.Set("ssh_config", fixture.Write("config", inner+config), "ssh_host", "127.0.0.1", "ssh_user", "berth",
		"ssh_port", regexp.MustCompile(`Port (\d+)`).FindStringSubmatch(config)[1], "ssh_key", testbed.SSHPath("client_key"))
	testbed.Equal(t, fixture.OK("exec", "whoami"), "berth\n")
}

func TestOneConnectionAndOneUpload(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	line := fixture.NewLine(testbed.SSHPath("config"))
	fixture.Set("ssh_config", line.Path)
	const where = `pwd; stat -c %i ../../sandboxes/${PWD##*/}/bin/berth-guest`
	a, b := strings.Fields(fixture.OK("exec", "--task", "x/y", "touch mine; "+where)), strings.Fields(fixture.OK("exec", "--task", "x_y", "ls; "+where))
	if len(b) != 2 || a[0] == b[0] || a[1] != b[1] {
		t.Errorf("want two directories and one guest, got %q and %q", a, b)
	}
	testbed.Equal(t, line.ResetConnections(), 1)

	fixture.OK("rm", "--task", "x/y", "--purge", "--yes")
	if left, _ := filepath.Glob(testbed.SSHPath("home/.berth-remote/*/" + filepath.Base(a[0]))); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestAKilledGuestComesBack(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	fixture.OK("exec", "export KEPT=1")
	fixture.OK("stop")
	fixture.Berth("exec", "kill -9 $PPID")
	out := fixture.Berth("exec", "echo $KEPT")
	testbed.Equal(t, out.Stdout, "1\n")
	testbed.Contains(t, out.Stderr, "started again")
}

func TestLostFilesAreNotCalledKept(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	name := strings.TrimSpace(fixture.OK("exec", `echo "${PWD##*/}"`))
	if !strings.HasPrefix(name, "berth-") {
		t.Fatalf("the workspace is %q", name)
	}
	for _, c := range [][2]string{{"sandboxes", "are kept"}, {"workspaces", "its files and processes are gone"}} {
		fixture.OK("stop")
		for _, dir := range []string{"sandboxes", c[0]} {
			testbed.Must(t, os.RemoveAll(testbed.SSHPath(filepath.Join("home/.berth-remote", dir, name))))
		}
		testbed.Contains(t, fixture.Berth("exec", "true").Stderr, c[1])
	}
}

func TestTheAccountsOwnFilesAreSafe(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	name := "own-" + rand.Text()
	fixture.OK("exec", "--task", "other", "mkdir -p ~/.berth && echo theirs >~/.berth/"+name)
	fixture.Write(filepath.Join(fixture.Home, name), "ours\n")
	fixture.Set("credential_files", `["`+name+`"]`)
	assertRejected(t, fixture.Berth("exec", "true"), name, "replaces only its own copies")
	fixture.OK("rm", "--purge", "--yes")
	remoteDir := testbed.SSHPath("home/.berth/" + name)
	testbed.Equal(t, readFile(t, remoteDir), "theirs\n")

	// Two sandboxes share a copy, which goes with the last.
	testbed.Must(t, os.Remove(remoteDir))
	for _, task := range []string{"a", "b"} {
		testbed.Equal(t, fixture.OK("exec", "--task", task, "cat ~/.berth/"+name), "ours\n")
	}
	fixture.OK("rm", "--task", "a", "--yes")
	testbed.Equal(t, readFile(t, remoteDir), "ours\n")
	fixture.OK("rm", "--task", "b", "--yes")
	if _, err := os.Stat(remoteDir); err == nil {
		t.Error("the copy outlived its sandboxes")
	}
}

func TestPrivateSandboxEndsWithItsClient(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	fixture.Set("docker_persist_across_processes", "false")
	client := fixture.Command("exec", `echo "${PWD##*/}"; sleep 600`)
	stdout, err := client.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, client.Start())
	name := make([]byte, 100)
	n, _ := stdout.Read(name)
	count := func() int {
		dirs, _ := filepath.Glob(testbed.SSHPath("home/.berth-remote/sandboxes/" + strings.TrimSpace(string(name[:n])) + "-*"))
		return len(dirs)
	}
	testbed.Equal(t, count(), 1)
	_, _ = client.Process.Signal(syscall.SIGKILL), client.Wait()
	testbed.WaitUntil(t, "the guest to end and clear up", func() bool { return count() == 0 })
}

func TestRefusals(t *testing.T) {
	for _, c := range [][2]string{
		{"network", "none"}, {"container_memory", "100"}, {"container_persistent", "false"}, {"docker_volumes", `["/etc:/data"]`},
		{"docker_volumes", `["named:/data"]`}, {"docker_volumes", `["/no/such:/data:ro"]`}, {"docker_extra_args", `["--init"]`},
		{"docker_mount_cwd_to_workspace", "true"}, {"ssh_host", ""},
	} {
		fixture := testbed.On(t, "ssh")
		fixture.Set(c[:]...)
		assertRejected(t, fixture.Berth("exec", "true"), "terminal."+c[0])
		testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
	}

	fixture := testbed.On(t, "ssh")
	assertRejected(t, fixture.Berth("exec", "--image", "debian", "true"), "docker_image")
	fixture.OK("create")
	fixture.Set("ssh_user", "another")
	assertRejected(t, fixture.Berth("exec", "true"), "ssh_user", "has changed")
}

func TestAHostThatIsSilentOrDown(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	fixture.Set("ssh_config", fixture.Write("config", "IdentityAgent none\nIdentityFile none\n"), "ssh_host", "127.0.0.1", "ssh_port", port)
	assertRejected(t, fixture.Berth("exec", "true"), "timed out")
	testbed.Must(t, listener.Close())
	assertRejected(t, fixture.Berth("exec", "true"), "Connection refused")
}
