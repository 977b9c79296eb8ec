package conformance

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func oneOf(names ...string) func(testbed.Target) bool {
	return func(target testbed.Target) bool { return slices.Contains(names, target.Name) }
}

func TestBeyondThisMachine(t *testing.T) {
	testbed.EachIf(t, oneOf("ssh", "kubernetes", "singularity"), func(t *testing.T, fixture *testbed.Fixture) {
		var line *testbed.TCPProxy
		switch fixture.Target.Name {
		case "ssh":
			line = fixture.NewLine(testbed.SSHPath("config"))
			fixture.Set("ssh_config", line.Path)
		case "kubernetes":
			line = fixture.NewLine(testbed.KubernetesPath("user.json"))
			fixture.Set("kubernetes_kubeconfig", line.Path)
		}
		// On an ssh host, all fixtures share one home and one /tmp.
		unique := "copy-" + rand.Text()
		fixture.Write(filepath.Join(fixture.Home, unique, "token"), "first\n")
		fixture.Write("data/sub/a file", "a\n")
		fixture.Set("credential_files", `["`+unique+`/token"]`, "docker_volumes", `["`+fixture.Dir+`/data:/tmp/`+unique+`:ro"]`)
		sandbox := fixture.Open("")
		t.Run("a cut connection", func(t *testing.T) { testCut(t, fixture, sandbox, line) })
		if line != nil {
			t.Run("copies", func(t *testing.T) { testCopies(t, fixture, sandbox, unique) })
		}
	})
}

// testCut resets the TCP connection in the middle of a command. Where there is
// none, it kills the client, which ends its socket as abruptly.
func testCut(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox, line *testbed.TCPProxy) {
	testbed.Sh(t, sandbox, `mkdir cut && cd cut; KEPT=1; sleep 600 & echo $! >earlier`)
	job, err := sandbox.StartJob(t.Context(), berth.JobSpec{Text: `read word; echo "got $word"`})
	testbed.Must(t, err)

	var stderr strings.Builder
	client := fixture.Command("exec", `echo >>runs; sleep 600 & echo $! >later; echo begun; wait $!; touch finished`)
	stdout, err := client.StdoutPipe()
	client.Stderr = &stderr
	testbed.Must(t, errors.Join(err, client.Start()))
	begun, _ := bufio.NewReader(stdout).ReadString('\n')
	testbed.Equal(t, begun, "begun\n")
	if line == nil {
		_, _ = client.Process.Kill(), client.Wait()
	} else {
		line.ResetConnections()
		_ = client.Wait()
		testbed.Equal(t, client.ProcessState.ExitCode(), 125)
		testbed.Contains(t, stderr.String(), "was not repeated")
		testbed.Equal(t, strings.Count(stderr.String(), "\n"), 1)
	}

	testbed.WaitUntil(t, "the command to be ended", func() bool {
		res, err := sandbox.Run(t.Context(), buildCountAliveScript("later"))
		if !errors.Is(err, berth.ErrConnectionLost) { // this client was cut off too
			testbed.Must(t, err)
		}
		return res.Stdout.Text == "0\n"
	})
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo $KEPT; wc -l <runs; ls; `+buildCountAliveScript("earlier")),
		"1\n1\nearlier\nlater\nruns\n1\n")
	testbed.Must(t, sandbox.WriteJob(t.Context(), job.ID, strings.NewReader("through\n")))
	var log strings.Builder
	_, err = sandbox.FollowJob(t.Context(), job.ID, 0, &log)
	testbed.Must(t, err)
	testbed.Equal(t, log.String(), "got through\n")
}

func testCopies(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox, unique string) {
	data, token := filepath.Join(fixture.Dir, "data"), filepath.Join(fixture.Home, unique, "token")
	remoteToken := "~/.berth/" + unique + "/token"
	show := `(cd /tmp/` + unique + ` && find . -type f -printf '%p %m ' -exec cat {} \; -o -type l -printf '%p -> %l\n' | sort; cat ` +
		remoteToken + `)`
	testbed.Equal(t, testbed.Sh(t, sandbox, show), "./sub/a file 444 a\nfirst\n")

	// A client that stays connected brings each change with its next call.
	fixture.Write(token, "second\n")
	testbed.Must(t, os.RemoveAll(filepath.Join(data, "sub")))
	testbed.Must(t, errors.Join(os.Chmod(fixture.Write("data/sub", "now a file\n"), 0o750), os.Symlink(token, filepath.Join(data, "link"))))
	fixture.Write("data/new/\xff", "odd\n")
	expected := "./link -> " + token + "\n./new/\xff 444 odd\n./sub 550 now a file\nsecond\n"
	testbed.Equal(t, testbed.Sh(t, sandbox, show), expected)

	// What the sandbox does to a copy never reaches the host, and the next attach undoes it.
	testbed.Sh(t, sandbox, `rm -f `+remoteToken+`; echo forged >`+remoteToken+`; echo x >/tmp/`+unique+`/extra`)
	testbed.Equal(t, fixture.OK("exec", show), expected)
	testbed.Equal(t, hostFile(t, token), "second\n")

	large := generateBytes(3<<20 + 17)
	fixture.Write("data/large", string(large))
	res, err := sandbox.Exec(t.Context(), berth.Command{Text: "cmp - /tmp/" + unique + "/large", Stdin: strings.NewReader(string(large))})
	testbed.Must(t, err)
	testbed.Equal(t, res.ExitCode, 0)

	testbed.Must(t, os.Remove(token))
	testbed.Sh(t, sandbox, `test ! -e `+remoteToken)

	// A credential that is no longer asked for goes from the home that is kept.
	fixture.Write(token, "third\n")
	testbed.Equal(t, testbed.Sh(t, sandbox, `cat `+remoteToken), "third\n")
	fixture.OK("rm", "--yes")
	fixture.Set("credential_files", `[]`, "docker_volumes", `[]`)
	fixture.OK("exec", `test ! -e `+remoteToken+` && test ! -e /tmp/`+unique)
}
