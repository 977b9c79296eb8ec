package projectcopy

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
)

func TestApplyWhoseWritesFailFromEachStepIsAllOrNothing(t *testing.T) {
	t.Parallel()
	outcomeCounts := map[string]int{}
	for step := 1; outcomeCounts[""] == 0; step++ {
		f := newFixture(t, "echo old > a; echo old > b")
		requireNoError(t, f.Create(t.Context()))
		f.runInCopy("echo new > a; echo new > b")
		before := readTree(t, f.hostDir)
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), killedApplyVariable+"="+f.dir, killedStepVariable+"="+strconv.Itoa(step), failedWritesVariable+"=true")
		output, err := cmd.Output()
		requireNoError(t, err)
		outcomeCounts[string(output)]++
		requireEqual(t, f.Store.NeedsRecovery(), false)
		if string(output) == "reached and failed" {
			requireSameTree(t, readTree(t, f.hostDir), before)
		} else {
			requireSameTree(t, readTree(t, f.hostDir), readTree(t, f.guestDir))
		}
	}
	if outcomeCounts["reached and failed"] == 0 || outcomeCounts["reached"] == 0 {
		t.Errorf("the outcomes are %v, expected failures while files are staged and successes afterwards", outcomeCounts)
	}
}

func TestSyncThatCannotSaveTheBaselineChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo old > a")
	requireNoError(t, f.Create(t.Context()))
	f.runOnHost("echo new > a")
	requireNoError(t, os.Mkdir(f.Store.getPath(pendingBaselineName+".temp"), 0o700))
	_, err := f.Sync(t.Context(), false)
	requireEqual(t, err != nil, true)
	requireEqual(t, f.runInCopy("cat a"), "old\n")
	_, err = f.Sync(t.Context(), false)
	requireNoError(t, err)
	requireEqual(t, f.runInCopy("cat a"), "new\n")
}
