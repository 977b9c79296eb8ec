package native_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// As root these tests run under a cgroup. TestUnprivileged runs them again under the guest's memory monitor.
// Each allocation is bounded, in case the limit is not enforced.

func newLimitedFixture(t *testing.T, memoryMB string) *testbed.Fixture {
	t.Helper()
	fixture := newFixture(t)
	fixture.Set("container_memory", memoryMB)
	return fixture
}

func TestTmpfsMountsShareOneSize(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	fixture.Set("container_persistent", "false")
	fixture.OK("exec", "X=kept; head -c 47M /dev/zero >/tmp/first")
	for _, dir := range []string{"/var/tmp", "/dev/shm", "/run", "/workspace", "/root", "/home"} {
		out := fixture.Berth("exec", "head -c 47M /dev/zero >"+dir+"/second")
		testbed.Contains(t, out.Stderr, "No space left on device")
		testbed.Equal(t, fixture.OK("exec", "find "+dir+" -maxdepth 1 -type f -printf %f; rm "+dir+"/second"), "second")
	}
	testbed.Equal(t, fixture.OK("exec", "rm /tmp/first && head -c 47M /dev/zero >/var/tmp/second && echo $X"), "kept\n")
	testbed.Equal(t, fixture.OK("exec", "stat -c %a /tmp /var/tmp /dev/shm /run /root"), "1777\n1777\n1777\n755\n755\n")
}

func TestTmpfsInodesAreBounded(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	out := fixture.Berth("exec", `head -c 47M /dev/zero >/tmp/data; mkdir /tmp/many
		(for ((i = 0; i < 100000; i++)); do : >/tmp/many/$i || exit; done)`)
	testbed.Contains(t, out.Stderr, "No space left on device")
	fixture.OK("exec", "rm -r /tmp/many /tmp/data")
}

func TestTmpfsSizeFollowsTheLimit(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	const printSize = "df -m --output=size /tmp | tail -1 | tr -d ' '"
	fixture.OK("exec", "sleep 600 &") // so the sandbox cannot be recreated
	fixture.Set("container_memory", "400")
	testbed.Equal(t, fixture.OK("exec", printSize), "300\n")
	fixture.OK("exec", `python3 -Sc 'import time; data = b"x" * (100 << 20); time.sleep(0.2)'`)
	fixture.Set("container_memory", "100")
	testbed.Equal(t, fixture.OK("exec", printSize), "75\n")
	testbed.Equal(t, fixture.Berth("exec", `python3 -Sc 'import time; data = b"x" * (200 << 20); time.sleep(20)'`).Code, 137)
}

func TestMemoryLimitEndsTheCommand(t *testing.T) { runOnEachNative(t, assertMemoryLimitEndsTheCommand) }

func assertMemoryLimitEndsTheCommand(t *testing.T, fixture *testbed.Fixture) {
	fixture.Set("container_memory", "64")
	sandbox := fixture.Open("")
	testbed.Sh(t, sandbox, "X=kept; sleep 600 &")
	const python = `python3 -Sc 'import mmap, os, time; `
	for name, text := range map[string]string{
		"heap":           python + `data = b"x" * (256 << 20); time.sleep(20)'`,
		"shared mapping": python + `data = mmap.mmap(-1, 256 << 20); [data.write(b"x" * 4096) for _ in range(1 << 16)]; time.sleep(20)'`,
		"heap and tmpfs": "head -c 40M /dev/zero >/tmp/data; " + python + `data = b"x" * (40 << 20); time.sleep(20)'`,
		"two processes": "(for i in 1 2; do " + python + `data = b"x" * (40 << 20); time.sleep(20)' & done
			wait -n; code=$?; pkill python3; wait; exit $code)`,
	} {
		res, err := sandbox.Run(t.Context(), text)
		testbed.Must(t, err)
		if res.ExitCode != 137 || !strings.Contains(strings.Join(res.Notices, "\n"), "killed at the sandbox's memory limit (container_memory)") {
			t.Errorf("%s: exit code %d, notices %q", name, res.ExitCode, res.Notices)
		}
		testbed.Equal(t, testbed.Sh(t, sandbox, "rm -f /tmp/data; echo $X; pgrep -c sleep"), "kept\n1\n")
	}
}

func TestMemoryLimitAppliesBetweenCalls(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	fixture.OK("exec", `(until [ -e start ]; do sleep 0.05; done
		python3 -Sc 'import time; data = b"x" * (256 << 20); time.sleep(20)'; echo $? >code) &>/dev/null &`)
	workspace := filepath.Join(inspectSandbox(t, fixture).Dir, "workspace")
	fixture.Write(filepath.Join(workspace, "start"), "")
	var code []byte
	testbed.WaitUntil(t, "the background process to end", func() bool {
		code, _ = os.ReadFile(filepath.Join(workspace, "code"))
		return len(code) > 0
	})
	testbed.Equal(t, string(code), "137\n")
}

func TestMemoryLimitCountsOnlyPagesInUse(t *testing.T) {
	fixture := newLimitedFixture(t, "128")
	const prelude = "import mmap, os, time\n"
	for name, program := range map[string]string{
		"reserved address space": `data = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); time.sleep(0.3)`,
		"copy-on-write pages": `data = b"x" * (60 << 20)
for _ in range(4): os.fork() or (time.sleep(0.3), os._exit(0))
assert all(os.wait()[1] == 0 for _ in range(4))`,
		"vfork": `data = b"x" * (80 << 20); os.mkfifo("fifo"); os.system("(sleep 0.3; : >fifo) &")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "fifo", os.O_RDONLY, 0)])`,
		"mapped tmpfs file": `file = open("/dev/shm/data", "w+b"); os.unlink(file.name); file.truncate(80 << 20)
data = mmap.mmap(file.fileno(), 0); [data.write(b"x" * 4096) for _ in range(20 << 10)]; time.sleep(0.3)`,
		"mapped disk file": `file = open("data", "w+b"); file.truncate(200 << 20)
data = mmap.mmap(file.fileno(), 0); sum(data[i] for i in range(0, 200 << 20, 4096)); time.sleep(0.3)`,
	} {
		if out := fixture.Berth("exec", "python3 -Sc '"+prelude+program+"'"); out.Code != 0 {
			t.Errorf("%s: %+v", name, out)
		}
	}
}

func TestNodeSeesTheMemoryLimit(t *testing.T) {
	testbed.NeedPrograms(t, "node")
	fixture := newLimitedFixture(t, "256")
	// Each WebAssembly memory reserves gigabytes of address space.
	const script = `new WebAssembly.Memory({initial: 1}); process.constrainedMemory() / 2 ** 20`
	testbed.Equal(t, fixture.OK("exec", "node -p '"+script+"'"), "256\n")
}

// TestIdleSandboxIsNotPolled counts context switches. At this limit, a running monitor causes over 100 each second.
func TestIdleSandboxIsNotPolled(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	_, err := fixture.Open("").Exec(t.Context(), berth.Command{Text: "sleep 0.1"})
	testbed.Must(t, err)
	pattern := "cat /proc/" + strconv.Itoa(guestPID(t, fixture)) + "/task/*/status | grep ctxt_switches"
	var previous string
	lastChange := time.Now()
	testbed.WaitUntil(t, "the guest to sleep for a second", func() bool {
		if current := testbed.Run(t, exec.Command("sh", "-c", pattern)).Stdout; current != previous {
			previous = current
			lastChange = time.Now()
		}
		return time.Since(lastChange) > time.Second
	})
}
