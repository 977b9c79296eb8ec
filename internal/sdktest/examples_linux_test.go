package sdktest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// passingAttempt is the only attempt of the examples that passes its check.
const passingAttempt = 3

// evaluation is a fixture whose project an example evaluates.
type evaluation struct {
	*testbed.Fixture
	examplePath  string
	attemptCount int
	// temporaryDirectory is the example's TMPDIR.
	temporaryDirectory string
}

// forEachExample runs test on each TARGET:ATTEMPTS in BERTH_TEST_EVALUATIONS. testbed/extended.sh sets the full list.
func forEachExample(t *testing.T, test func(*testing.T, *evaluation)) {
	for entry := range strings.SplitSeq(cmp.Or(os.Getenv("BERTH_TEST_EVALUATIONS"), "native:5"), ",") {
		target, countText, _ := strings.Cut(entry, ":")
		attemptCount, err := strconv.Atoi(countText)
		testbed.Must(t, err)
		for _, name := range []string{"evaluate.py", "evaluate.mts"} {
			t.Run(target+"/"+name, func(t *testing.T) {
				t.Parallel()
				e := newEvaluation(t, target)
				e.examplePath = "../../examples/" + name
				e.attemptCount = attemptCount
				test(t, e)
				defer func() { t.Log("leftovers:", e.listLeftovers()) }()
				testbed.WaitUntil(t, "everything to be deleted", func() bool { return len(e.listLeftovers()) == 0 })
			})
		}
	}
}

func newEvaluation(t *testing.T, target string) *evaluation {
	e := &evaluation{Fixture: testbed.On(t, target)}
	e.temporaryDirectory = filepath.Join(filepath.Dir(e.Dir), "tmp")
	testbed.Must(t, os.Mkdir(e.temporaryDirectory, 0o755))
	e.Env = append(e.Env, "TMPDIR="+e.temporaryDirectory)
	e.Write("README", "A project to evaluate.\n")
	if target == "kubernetes" {
		testbed.IsolateNetworkWithKubernetes(t)
	} else {
		testbed.IsolateNetwork(t)
		e.AsUser()
	}
	return e
}

func (e *evaluation) newCommand(attemptCount int) *exec.Cmd {
	return e.NewSDKCommand(e.examplePath, "--attempts", strconv.Itoa(attemptCount), "--concurrency", "4")
}

// listLeftovers returns the sandboxes with their snapshots, the layers, the temporary files and the processes that remain.
func (e *evaluation) listLeftovers() (leftovers []string) {
	for _, pattern := range []string{e.Home + "/sandboxes/default/*/*", e.temporaryDirectory + "/*"} {
		paths, _ := filepath.Glob(pattern) // which is well-formed
		leftovers = append(leftovers, paths...)
	}
	_ = filepath.WalkDir(e.Home, func(path string, _ fs.DirEntry, _ error) error { // the tree may change meanwhile
		if slices.Contains([]string{"README", "check.sh", "solution.sh"}, filepath.Base(path)) {
			leftovers = append(leftovers, path)
		}
		return nil
	})
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		for _, name := range []string{"cmdline", "environ", "mountinfo"} {
			if content, _ := os.ReadFile(filepath.Join(process, name)); bytes.Contains(content, []byte(e.Home)) {
				leftovers = append(leftovers, filepath.Join(process, name))
			}
		}
	}
	if e.Target.Name == "kubernetes" {
		objects := testbed.Kubectl(e.T(), "get", "pods,pvc,statefulsets,jobs", "--all-namespaces", "--output", "name")
		leftovers = append(leftovers, slices.DeleteFunc(strings.Fields(objects), func(name string) bool {
			return !strings.Contains(name, "/berth-tmp-")
		})...)
	}
	return leftovers
}

func TestExampleCollectsEveryResultAndDiff(t *testing.T) {
	t.Parallel()
	forEachExample(t, func(t *testing.T, e *evaluation) {
		out := testbed.Run(t, e.newCommand(e.attemptCount))
		testbed.Equal(t, out.Stderr, fmt.Sprintf("1 of %d attempts passed\n", e.attemptCount))
		seenAttempts := map[int]bool{}
		for line := range strings.Lines(out.Stdout) {
			var record struct {
				Attempt int
				Passed  bool
				Diff    string
			}
			testbed.Must(t, json.Unmarshal([]byte(line), &record))
			seenAttempts[record.Attempt] = true
			testbed.Equal(t, record.Passed, record.Attempt == passingAttempt)
			testbed.Equal(t, strings.Count(record.Diff, "diff --git"), 1)
			testbed.Contains(t, record.Diff, fmt.Sprintf("+++ b/solution.sh\n@@ -0,0 +1 @@\n+echo $(($1 * %d))\n", record.Attempt))
		}
		testbed.Equal(t, len(seenAttempts), e.attemptCount)
	})
}

func TestKilledExampleLeavesNothing(t *testing.T) {
	t.Parallel()
	forEachExample(t, func(t *testing.T, e *evaluation) {
		cmd := e.newCommand(10_000)
		cmd.SysProcAttr.Setpgid = true
		cmd.Stderr = t.Output()
		stdout, err := cmd.StdoutPipe()
		testbed.Must(t, err)
		testbed.Must(t, cmd.Start())
		_, readErr := bufio.NewReader(stdout).ReadString('\n') // one attempt has ended, and others are in progress
		leftoverCount := len(e.listLeftovers())
		testbed.Must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // which reports the signal
		testbed.Must(t, readErr)
		if leftoverCount == 0 {
			t.Error("listLeftovers finds nothing while the example runs")
		}
	})
}

func TestSDKsUseTheServerInTheEnvironment(t *testing.T) {
	t.Parallel()
	testbed.IsolateNetwork(t)
	fixture := testbed.On(t, "native")
	for name, value := range startServer(t, fixture, "--port", "0", "--json") {
		fixture.Env = append(fixture.Env, name+"="+value)
	}
	for _, name := range []string{"evaluate.py", "evaluate.mts"} { // They copy a host directory, which only a private server allows.
		testbed.Contains(t, testbed.Run(t, fixture.NewSDKCommand("../../examples/"+name)).Stderr, "DeniedError")
	}
}
