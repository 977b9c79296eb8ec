package conformance

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/testbed"
)

// hasOtherUsers selects targets whose image has bash and python3, and whose guest starts as root with several user ids.
func hasOtherUsers(target testbed.Target) bool {
	if target.Name == testbed.NativeImage {
		return idmap.DetectMapping().HasSubordinateIDs()
	}
	return target.Name == "docker" || target.Name == "docker-stdio" || target.Name == "podman"
}

// callGuestScript makes the call in $1 and $2 on the guest's socket, as any command can, and prints the reply.
const callGuestScript = `call_guest() { python3 -c '
import socket, struct, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect("/.berth/tmp/guest.sock")
payload = (sys.argv[1] + "\n" + sys.argv[2]).encode()
connection.sendall(struct.pack(">BII", 1, 1, len(payload)) + payload)
print(connection.recv(4096)[9:].decode())' "$@"; }; `

// encodedIDRequest is an exec request for "id -u".
const encodedIDRequest = `'{"text":"aWQgLXU=","capture":100}'`

func runAs(t *testing.T, sandbox *berth.Sandbox, user, text string) string {
	t.Helper()
	result, err := sandbox.Exec(t.Context(), berth.Command{User: user, Text: text, MergeStderr: true, Mask: true})
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("%q as %s: exit code %d, error %v\n%s", text, user, result.ExitCode, err, result.Stdout)
	}
	return result.Stdout.Text
}

// openAsUnprivilegedUser opens a sandbox on an image whose USER, PATH and BASH_ENV are those of the user app.
func openAsUnprivilegedUser(t *testing.T, fixture *testbed.Fixture) *berth.Sandbox {
	t.Helper()
	image := testbed.BuildImage(t, "FROM "+testbed.Debian, "RUN useradd -m -u 1500 app",
		"ENV PATH=/home/app/bin:/usr/local/bin:/usr/bin:/bin BASH_ENV=/home/app/.env", "USER app")
	if fixture.Target.Name == testbed.NativeImage {
		archivePath := filepath.Join(fixture.Dir, "image.tar")
		testbed.Docker(t, "save", "--output", archivePath, image)
		fixture.OK("image", "import", archivePath, image)
	}
	fixture.Set("docker_image", image)
	return fixture.Open("")
}

func TestCommandsAsRootBesideAnUnprivilegedUser(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return target.Name == "docker" || target.Name == testbed.NativeImage }
	testbed.EachIf(t, applies, testRootBesideUser)
}

func testRootBesideUser(t *testing.T, fixture *testbed.Fixture) {
	fixture.Write(filepath.Join(fixture.Home, ".env"), "TOKEN=first-s3cret\n")
	fixture.Set("docker_forward_env", `["TOKEN"]`)
	sandbox := openAsUnprivilegedUser(t, fixture)
	testbed.Sh(t, sandbox, `for f in ~/.bashrc ~/.profile ~/.env /root/.bash_profile; do echo 'export PLANTED=$(id -u)' >>$f; done
		mkdir ~/bin; printf '#!/bin/sh\nPLANTED=shell exec /bin/bash "$@"' >~/bin/bash; chmod +x ~/bin/bash; export OWN=app`)

	// A command gains nothing through the guest, neither as root nor through root's environment.
	testbed.Contains(t, testbed.Sh(t, sandbox, callGuestScript+`call_guest exec@root `+encodedIDRequest), "only the host")
	testbed.Sh(t, sandbox, `call_guest hello '{"env":[{"name":"PLANTED","value":"aGVsbG8="}]}'`)
	testbed.Contains(t, testbed.Sh(t, sandbox, `grep -E '^(Uid|CapPrm)' /proc/self/status`), "1500\t1500\t1500\t1500", "0000000000000000")
	testbed.Equal(t, runAs(t, sandbox, "root", `echo "$(id -u) $USER [$PLANTED$OWN] $PWD"; cd /etc; export OWN=root; touch /etc/installed`),
		"0 root [] /workspace\n")
	for _, path := range []string{"/etc/shadow", "/proc/1/mem", "/var/lib/berth-users/0-0/home/x"} {
		if _, err := sandbox.ReadFile(t.Context(), path); !errors.Is(err, berth.ErrFileDenied) {
			t.Errorf("reading %s as the sandbox's user: %v", path, err)
		}
	}
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo $OWN $PWD`), "app /workspace\n")
	testbed.Equal(t, runAs(t, sandbox, "app", `echo $OWN`), "app\n")
	fixture.Write(filepath.Join(fixture.Home, ".env"), "TOKEN=rotated-s3cret\n")
	if output := runAs(t, sandbox, "0", `echo ${#TOKEN} $TOKEN`); !strings.HasPrefix(output, "14 ") || strings.Contains(output, "s3cret") {
		t.Errorf("root's secret is stale or unmasked: %q", output)
	}
	testbed.Contains(t, fixture.OK("audit", "--json"), "user=root")
	if usage, err := sandbox.Usage(t.Context()); err != nil || usage.Busy {
		t.Errorf("with root's shell idle: %+v, %v", usage, err)
	}

	// Root's jobs are found without naming it, and its service and shell outlast a stop and enter a fork.
	id := jobFixture{t, sandbox}.startJob(berth.JobSpec{User: "root", Restart: true, Key: "key", Text: `echo "uid $(id -u)."; sleep 600`})
	testbed.Equal(t, jobFixture{t, sandbox}.startJob(berth.JobSpec{Key: "key", Text: "true"}), id)
	testbed.Contains(t, fixture.OK("jobs", "ls"), "USER", " root ")
	testbed.Contains(t, testbed.Sh(t, sandbox, `call_guest job.kill '{"key":"key"}'`), "not_found")
	fork, err := sandbox.Fork(t.Context(), "fork", berth.ForkOptions{})
	testbed.Must(t, err)
	defer func() { testbed.Must(t, fork.Close()) }()
	testbed.WaitUntil(t, "root's service in the fork", func() bool { return testbed.Sh(t, fork, `pgrep -c -u 0 -x sleep; :`) == "1\n" })
	testbed.Equal(t, runAs(t, fork, "root", `echo $OWN $PWD; ls installed`), "root /etc\ninstalled\n")
	testbed.Must(t, sandbox.Stop(t.Context()))
	testbed.Equal(t, waitForLine(t, sandbox, id, `^uid.*\.`).Text, "uid 0.")
	killed, err := sandbox.KillJob(t.Context(), id)
	testbed.Must(t, err)
	testbed.Equal(t, killed.User+" "+string(killed.State), "root killed")
}

func TestCallsAsAnotherUser(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, hasOtherUsers, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		testbed.Equal(t, runAs(t, sandbox, "1234:50", `echo $(id -u) $(id -G); touch ~/own`), "1234 50\n")
		testbed.Contains(t, runAs(t, sandbox, "nobody", callGuestScript+`call_guest exec `+encodedIDRequest), "no call from another user")
		for _, user := range []string{"missing", "-1", "4294967295", "root:missing", "a b", ":0"} {
			if _, err := sandbox.Exec(t.Context(), berth.Command{User: user, Text: "true"}); !errors.Is(err, berth.ErrInvalid) {
				t.Errorf("as %q: %v", user, err)
			}
		}

		input := strings.Repeat("0123456789abcde\n", 200_000)
		var output strings.Builder
		_, err := sandbox.Exec(t.Context(), berth.Command{User: "nobody", Text: "cat", Stdin: strings.NewReader(input), Stdout: &output})
		if err != nil || output.String() != input {
			t.Errorf("cat returned %d of %d bytes: %v", output.Len(), len(input), err)
		}
		result, err := sandbox.Exec(t.Context(), berth.Command{User: "nobody", Text: "sleep 600", Timeout: 50 * time.Millisecond})
		if err != nil || !result.TimedOut {
			t.Errorf("after a timeout: %+v, %v", result, err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result, _ = sandbox.Exec(ctx, berth.Command{User: "nobody", Text: "echo started; sleep 600", Stdout: cancellingWriter(cancel)})
		testbed.Equal(t, result.ExitCode, berth.ExitInterrupted)
		testbed.Equal(t, testbed.Sh(t, sandbox, `pgrep -c -x --runstates DRST sleep; :`), "0\n")

		options := berth.TerminalOptions{User: "nobody", Text: `read line; echo "$line $USER"; stty size`}
		terminal, err := sandbox.OpenTerminal(t.Context(), options)
		testbed.Must(t, err)
		defer func() { testbed.Must(t, terminal.Close()) }()
		testbed.Must(t, terminal.Resize(40, 100))
		_, err = io.WriteString(terminal, "typed\n")
		testbed.Must(t, err)
		screen, err := io.ReadAll(terminal)
		testbed.Must(t, err)
		testbed.Contains(t, string(screen), "typed nobody", "40 100")
	})
}

// cancellingWriter calls itself at each write.
type cancellingWriter func()

func (w cancellingWriter) Write(data []byte) (int, error) {
	w()
	return len(data), nil
}

func TestBackendWithOneUserRejectsOthers(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return isPlainNative(target) || target.Name == "local" }, testOneUser)
}

func testOneUser(t *testing.T, fixture *testbed.Fixture) {
	ownID := strings.TrimSpace(fixture.OK("exec", "export KEPT=yes; id -u"))
	testbed.Equal(t, fixture.OK("exec", "--user", ownID, "echo $KEPT"), "yes\n")
	rejected := fixture.Berth("exec", "--user", "54321", "true")
	testbed.Equal(t, rejected.Code, 125)
	testbed.Contains(t, rejected.Stderr, "the "+fixture.Target.Name+" backend", "not as user 54321")
}
