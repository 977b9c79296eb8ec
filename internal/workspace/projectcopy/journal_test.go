package projectcopy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// These variables make the test binary recover and apply in a fixture's directory, and kill itself at a step.
const (
	killedApplyVariable     = "BERTH_TEST_APPLY_IN"
	killedStepVariable      = "BERTH_TEST_KILL_AT"
	withoutWatchdogVariable = "BERTH_TEST_NO_WATCHDOG"
	// failedWritesVariable makes every write fail from that step on, in place of the kill.
	failedWritesVariable = "BERTH_TEST_FAIL_WRITES"
)

func runKilledApply(dir string) {
	remainingSteps, _ := strconv.Atoi(os.Getenv(killedStepVariable))
	if os.Getenv(withoutWatchdogVariable) == "true" {
		startWatchdog = func(Copy) (func(), error) { return func() {}, nil }
	}
	afterStep = func() {
		remainingSteps--
		switch {
		case remainingSteps != 0:
		case os.Getenv(failedWritesVariable) == "true":
			fmt.Print("reached")
			_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{})
		default:
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	if _, err := openCopy(dir).Apply(context.Background(), nil); errors.Is(err, syscall.EFBIG) {
		fmt.Print(" and failed")
	} else if err != nil {
		panic(err)
	}
	os.Exit(0)
}

// applyAndKill reports whether the process reached the step. It waits for the watchdog too, which shares the output.
func (f *fixture) applyAndKill(step int, hasWatchdog bool) (isKilled bool) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), killedApplyVariable+"="+f.dir, killedStepVariable+"="+strconv.Itoa(step),
		withoutWatchdogVariable+"="+strconv.FormatBool(!hasWatchdog))
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() > 0 {
		f.t.Fatalf("step %d: %s", step, output)
	}
	return !cmd.ProcessState.Success()
}

func TestApplyKilledAtEachStepIsAllOrNothing(t *testing.T) {
	t.Parallel()
	t.Run("the watchdog recovers", func(t *testing.T) { testKilledApply(t, true) })
	t.Run("the next call recovers", func(t *testing.T) { testKilledApply(t, false) })
}

func testKilledApply(t *testing.T, hasWatchdog bool) {
	t.Parallel()
	outcomes := map[bool]int{}
	for step := 1; ; step++ {
		f := newFixture(t, "echo old > edited; echo old > gone; echo old > file; mkdir dir; echo old > dir/x")
		requireNoError(t, f.Create(t.Context()))
		f.runInCopy("echo new > edited; rm -r gone file dir; mkdir -p file/sub; echo new > file/sub/y; ln -s edited dir")
		before := readTree(t, f.hostDir)
		after := readTree(t, f.guestDir)
		if !f.applyAndKill(step, hasWatchdog) {
			break
		}
		if hasWatchdog {
			requireEqual(t, f.Store.NeedsRecovery(), false)
		} else if step%2 == 0 { // its recovery is killed too
			f.applyAndKill(step/2, false)
		}
		changes, err := f.Diff(t.Context(), nil, nil)
		requireNoError(t, err)
		isApplied := len(changes) == 0
		outcomes[isApplied]++
		if !isApplied {
			requireSameTree(t, readTree(t, f.hostDir), before)
			requireEqual(t, f.runOnHost("find . -type d"), ".\n./dir\n")
			_, err := f.Apply(t.Context(), nil)
			requireNoError(t, err)
		}
		requireSameTree(t, readTree(t, f.hostDir), after)
	}
	if outcomes[false] < 10 || outcomes[true] == 0 {
		t.Errorf("%d kills came before the commit and %d after it", outcomes[false], outcomes[true])
	}
}

// The test sets afterStep, so it does not run in parallel.
func TestHostEditAtEachStepOfAnApplyIsKept(t *testing.T) {
	defer func() { afterStep = func() {} }()
	for step, isReached := 1, true; isReached; step++ {
		f := newFixture(t, "echo old > a; echo old > b")
		requireNoError(t, f.Create(t.Context()))
		f.runInCopy("echo new > a; echo new > b")
		remainingSteps := step
		afterStep = func() {
			if remainingSteps--; remainingSteps == 0 {
				f.runOnHost("echo user > b")
			}
		}
		result, err := f.Apply(t.Context(), nil)
		requireNoError(t, err)
		isReached = remainingSteps <= 0
		if isReached {
			requireEqual(t, f.runOnHost("cat b"), "user\n")
			requireEqual(t, f.runOnHost("cat a") == "old\n", len(result.Conflicts) > 0)
		}
		for name := range maps.Keys(readTree(t, f.hostDir)) {
			requireEqual(t, strings.HasPrefix(name, "."), false)
		}
	}
}
