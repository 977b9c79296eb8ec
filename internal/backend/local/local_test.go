package local_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestEnvironment(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Write(filepath.Join(fixture.Home, ".env"), "STORED=CANARY\nALSO_EXPORTED=CANARY\nFORWARDED=from-dotenv\n")
	fixture.Set("docker_forward_env", `["FORWARDED", "GITHUB_TOKEN"]`)
	fixture.Env = []string{"ALSO_EXPORTED=CANARY", "OPENAI_API_KEY=CANARY", "AWS_SECRET_ACCESS_KEY=CANARY", "TERMINAL_SHELL_INIT_FILES=[\"CANARY\"]",
		"PLAIN=plain", "SSH_AUTH_SOCK=/agent", "GITHUB_TOKEN=forwarded"}
	testbed.Equal(t, fixture.OK("exec", `env | grep CANARY; echo $PLAIN $SSH_AUTH_SOCK $FORWARDED $GITHUB_TOKEN`), "plain /agent from-dotenv forwarded\n")

	fixture.Set("docker_forward_env", "[]")
	testbed.Equal(t, fixture.OK("exec", "--shell", "new", `echo "[$FORWARDED$GITHUB_TOKEN]"`), "[]\n")
}

func TestHomeAndCwd(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Set("home_mode", "auto")
	home := filepath.Dir(fixture.Write("home/.bashrc", "FROM_BASHRC=yes"))
	fixture.Env = []string{"HOME=" + home}
	testbed.Equal(t, fixture.OK("exec", "echo $HOME $PWD $FROM_BASHRC"), home+" "+fixture.Dir+" yes\n")

	profile := filepath.Dir(fixture.Write(filepath.Join(fixture.Home, "profiles/coder/config.yaml"), "terminal: {backend: local}"))
	testbed.Equal(t, fixture.OK("exec", "--profile", "coder", "cd; echo $PWD $FROM_BASHRC"), profile+"/home\n")

	// The launch directory is that of the sandbox's creator.
	launched := fixture.Dir
	fixture.OK("stop")
	fixture.Dir = home
	testbed.Equal(t, fixture.OK("exec", "--shell", "new", "pwd"), launched+"\n")
}

func TestRemoveEndsProcessesAndKeepsFiles(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	pid, err := strconv.Atoi(strings.TrimSpace(fixture.OK("exec", "touch file ~/file; (sleep 600 & echo $!)")))
	testbed.Must(t, err)
	fixture.OK("rm", "--purge", "--yes")
	testbed.WaitUntil(t, "the background process to end", func() bool { return syscall.Kill(pid, 0) != nil })
	fixture.OK("exec", "ls file ~/file")
}

func TestRefusedSettings(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Write(filepath.Join(fixture.Home, "token"), "")
	for key, value := range map[string]string{
		"network": "none", "docker_volumes": `["/usr:/data"]`, "credential_files": `["token"]`, "container_persistent": "false",
		"container_cpu": "2", "container_memory": "100", "container_disk": "100", "container_pids": "100", "docker_extra_args": `["--init"]`,
	} {
		fixture.Env = []string{"TERMINAL_" + strings.ToUpper(key) + "=" + value}
		out := fixture.Berth("exec", "true")
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, "terminal."+key)
	}
	fixture.Env = nil
	testbed.Contains(t, fixture.Berth("exec", "--image", "any", "true").Stderr, "terminal.docker_image")

	// A sandbox that exists gives the same reason, and does not offer a recreation that would fail.
	fixture.OK("exec", "true")
	refusal := fixture.Berth("create", "--cpu", "0.5").Stderr
	testbed.Contains(t, refusal, "confines nothing")
	testbed.Equal(t, strings.Contains(refusal, "recreate"), false)
}

func TestWhatAKilledGuestLeftIsEnded(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		return // nothing else has a tag that processes inherit
	}
	fixture := testbed.On(t, "local")
	number := func(text string) int {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		testbed.Must(t, err)
		return n
	}
	runs := func(pid int) bool {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return err == nil && !strings.Contains(string(stat), ") Z ")
	}
	const detach = "(setsid env -i sleep 600 >/dev/null 2>&1 & echo $!)"
	otherTaskPID := number(fixture.OK("exec", "--task", "other", detach))
	for _, next := range [][]string{{"exec", "true"}, {"stop"}, {"rm", "--yes"}} {
		job := strings.TrimSpace(fixture.OK("jobs", "start", "echo $$; sleep 600"))
		left := []int{number(fixture.OK("jobs", "wait", job, "--for", "^[0-9]+$")), number(fixture.OK("exec", detach))}
		guest := number(fixture.OK("exec", "echo $PPID"))
		testbed.Must(t, syscall.Kill(guest, syscall.SIGKILL))
		testbed.WaitUntil(t, "the guest to end", func() bool { return strings.Contains(fixture.OK("inspect"), "stopped") })
		testbed.Equal(t, [2]bool{runs(left[0]), runs(left[1])}, [2]bool{true, true})
		fixture.OK(next...)
		testbed.Equal(t, [3]bool{runs(left[0]), runs(left[1]), runs(otherTaskPID)}, [3]bool{false, false, true})
	}
}
