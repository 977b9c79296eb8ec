package bench

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// relayTargets are those whose guest is reached through the engine's exec.
var relayTargets = []string{"docker-stdio", "ssh", "kubernetes"}

// newEngineExec returns the engine's own way to run a script in the sandbox. The one for ssh shares a connection, as Berth's does.
func newEngineExec(b *testing.B, target string, sandbox *berth.Sandbox) func(script string, stdin io.Reader) *exec.Cmd {
	info, err := sandbox.Inspect(b.Context())
	testbed.Must(b, err)
	controlPath := filepath.Join(b.TempDir(), "s")
	return func(script string, stdin io.Reader) (cmd *exec.Cmd) {
		switch target {
		case "ssh":
			cmd = exec.Command("ssh", "-F", testbed.SSHPath("config"), "-o", "ControlMaster=auto", "-o", "ControlPersist=10",
				"-S", controlPath, "testbed", script)
		case "kubernetes":
			cmd = exec.Command("kubectl", "--kubeconfig", testbed.KubernetesPath("user.json"), "exec", fmt.Sprint("--stdin=", stdin != nil),
				"--container=sandbox", info.ID, "--", "bash", "-c", script)
		default:
			cmd = exec.Command("docker", "exec", fmt.Sprint("--interactive=", stdin != nil), info.ID, "bash", "-c", script)
		}
		cmd.Stdin = stdin
		return cmd
	}
}

// remoteRows compares a warm call with the engine's own way to run a command.
func remoteRows(b *testing.B, target string) {
	fixture := testbed.On(b, target)
	s := fixture.Open("")
	engineExec := newEngineExec(b, target, s)
	own := workload{name: engineExec("", nil).Args[0], run: func() {
		out, err := engineExec("echo hi", nil).Output()
		testbed.Must(b, err)
		testbed.Contains(b, string(out), "hi\n") // the account's login prints a line too
	}}
	compareWorkloads(0.1, 20, 25, newLibraryWorkload(b, s, "library, echo hi, "+target, "echo hi", "hi\n"), own)
	compareWorkloads(0, 10, 2, workload{name: "CLI, attach and echo hi, " + target,
		run: func() { expectOutput(b, fixture.Command("exec", "echo hi"), "hi\n") }}, own)
	compareWorkloads(0, 3, 1, coldStart(b, target), own)
}

func BenchmarkRemoteSSH(b *testing.B) { remoteRows(b, "ssh") }

func BenchmarkRemoteKubernetes(b *testing.B) { remoteRows(b, "kubernetes") }

// BenchmarkRelayAttach compares a new CLI process, which uses the shared connection, with `docker exec`.
func BenchmarkRelayAttach(b *testing.B) {
	dockerExec := newEngineExec(b, "docker", testbed.On(b, "docker").Open(""))
	dexec := workload{name: "dexec", run: func() { expectOutput(b, dockerExec("echo hi", nil), "hi\n") }}
	onBackends(b, relayTargets, func(r *benchFixture) {
		r.OK("create")
		attach := func() { expectOutput(r.b, r.Command("exec", "echo hi"), "hi\n") }
		compareWorkloads(0.2, 10, 5, workload{name: "CLI, attach and echo hi, " + r.Target.Name, run: attach}, dexec)
	})
}

// BenchmarkRelayTransfer compares writing and reading a 1 GB file with the engine's exec of cat. It takes about 8 minutes.
func BenchmarkRelayTransfer(b *testing.B) {
	size := scaleSize(gigabyte)
	block := make([]byte, size/1000)
	_, _ = rand.Read(block)
	source := filepath.Join(b.TempDir(), "source")
	testbed.Must(b, os.WriteFile(source, bytes.Repeat(block, 1000), 0o600))
	onBackends(b, relayTargets, func(r *benchFixture) {
		b, name := r.b, r.Target.Name
		engineExec := newEngineExec(b, name, r.sandbox())
		path := strings.TrimSpace(r.sh("pwd")) + "/big"
		files := r.sandbox().Files(berth.FileOptions{})
		write := func(name string, run func(source *os.File)) workload {
			return workload{name: name, run: func() {
				file, err := os.Open(source)
				testbed.Must(b, err)
				run(file)
				testbed.Must(b, file.Close())
			}, after: func() { testbed.Equal(b, r.sh("stat -c %%s big; rm big"), fmt.Sprintln(size)) }}
		}
		writeWithCat := write("cat", func(file *os.File) { testbed.Must(b, engineExec("cat >"+path, file).Run()) })
		compareWorkloads(1.3, 3, 1, write("CLI, write 1 GB, "+name, func(*os.File) { r.OK("cp", source, ":big") }), writeWithCat)
		compareWorkloads(1.3, 3, 1, write("library, write 1 GB, "+name, func(file *os.File) {
			_, err := files.Write(r.ctx, "big", file, berth.WriteOptions{})
			testbed.Must(b, err)
		}), writeWithCat)

		r.OK("cp", source, ":big")
		loginOutput, err := engineExec("true", nil).Output()
		testbed.Must(b, err)
		compareWorkloads(0, 3, 1,
			workload{name: "CLI, read 1 GB, " + name, run: func() { drainOutput(b, r.Command("cp", ":big", "-"), int64(size)) }},
			workload{name: "cat", run: func() { drainOutput(b, engineExec("cat "+path, nil), int64(size+len(loginOutput))) }})
		r.sh("rm big")
	})
}
