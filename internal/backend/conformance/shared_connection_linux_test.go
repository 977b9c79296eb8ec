package conformance

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// sharingFixture has an engine that the CLI cannot run while the file blockPath exists.
type sharingFixture struct {
	*testbed.Fixture
	blockPath string
}

func newSharingFixture(t *testing.T, fixture *testbed.Fixture) sharingFixture {
	program := map[string]string{"docker-stdio": "docker", "ssh": "ssh", "kubernetes": "kubectl"}[fixture.Target.Name]
	realPath, err := exec.LookPath(program)
	testbed.Must(t, err)
	blockPath := filepath.Join(fixture.Dir, "blocked")
	wrapper := fixture.Write("bin/"+program, fmt.Sprintf("#!/bin/sh\n[ ! -e %q ] && exec %q \"$@\"\n", blockPath, realPath))
	testbed.Must(t, os.Chmod(wrapper, 0o755))
	fixture.Env = append(fixture.Env, "PATH="+filepath.Dir(wrapper)+":"+os.Getenv("PATH"))
	fixture.Set("connection_persist_seconds", "600")
	if fixture.Target.Name == "ssh" { // a destination of its own, since other tests' masters count towards the limit
		fixture.Set("ssh_config", fixture.Write("ssh_config", "Include "+testbed.SSHPath("config")))
	}
	return sharingFixture{fixture, blockPath}
}

// withEngineBlocked calls run once the sandbox has a master, and again until it returns true. On a
// busy machine a client may time out on the master, and then fails for lack of the engine.
func (f sharingFixture) withEngineBlocked(run func() bool) {
	testbed.WaitUntil(f.T(), "a call through the master", func() bool {
		f.OK("exec", "true")
		if sockets, _ := filepath.Glob(filepath.Join(f.Home, "sandboxes", "*", "*", "master.sock")); len(sockets) == 0 {
			return false
		}
		f.Write(f.blockPath, "")
		defer func() { testbed.Must(f.T(), os.Remove(f.blockPath)) }()
		return run()
	})
}

// startSharedClient starts a command through the master, and returns the PID of a process that the command waits for.
func (f sharingFixture) startSharedClient() (client *exec.Cmd, childPID string) {
	f.withEngineBlocked(func() bool {
		client = f.Command("exec", "echo >>runs; sleep 600 & echo $!; wait $!")
		stdout, err := client.StdoutPipe()
		testbed.Must(f.T(), errors.Join(err, client.Start()))
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		if childPID = strings.TrimSpace(line); childPID == "" {
			_ = client.Wait()
		}
		return childPID != ""
	})
	return client, childPID
}

func (f sharingFixture) waitUntilCancelled(childPID string) {
	testbed.WaitUntil(f.T(), "the end of the cancelled command", func() bool { return f.Berth("exec", "kill -0 "+childPID).Code == 1 })
}

func (f sharingFixture) listMasterPIDs() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if commandLine, _ := os.ReadFile(path); strings.HasPrefix(string(commandLine), "berth-master\x00"+f.Home+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestSharedConnection(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, oneOf("docker-stdio", "ssh", "kubernetes"), func(t *testing.T, fixture *testbed.Fixture) {
		f := newSharingFixture(t, fixture)

		client, childPID := f.startSharedClient()
		testbed.Must(t, client.Process.Kill())
		_ = client.Wait()
		f.waitUntilCancelled(childPID)

		client, childPID = f.startSharedClient()
		for _, pid := range f.listMasterPIDs() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // one that has retired may have exited
		}
		_ = client.Wait()
		testbed.Equal(t, client.ProcessState.ExitCode(), 125)
		f.waitUntilCancelled(childPID)
		testbed.Equal(t, f.OK("exec", "wc -l <runs"), "2\n")

		f.withEngineBlocked(func() bool {
			if f.Berth("exec", "true").Code != 0 {
				return false
			}
			other := f.Command("exec", "true")
			other.Env = append(other.Env, "DOCKER_CONTEXT=other", "KUBECONFIG=other", "TERMINAL_SSH_KEY="+testbed.SSHPath("client_key"))
			testbed.Equal(t, testbed.Run(t, other).Code, 125)
			return true
		})

		f.withEngineBlocked(func() bool { return f.Berth("exec", "true").Code == 0 })
		switch f.Target.Name {
		case "ssh":
			f.OK("stop")
		case "kubernetes":
			f.OK("rm", "--purge", "--yes")
		default:
			f.withEngineBlocked(func() bool { return f.Berth("exec", "--user", "65534", "id -u").Stdout == "65534\n" })
			f.Set("idle_stop_seconds", "1")
			f.Berth("exec", "true") // on a busy machine the guest may stop before the command
			testbed.WaitUntil(t, "the idle stop", func() bool { return strings.Contains(f.OK("ls", "--json"), `"stopped"`) })
		}
		testbed.WaitUntil(t, "the exit of the master", func() bool { return len(f.listMasterPIDs()) == 0 })
	})
}
