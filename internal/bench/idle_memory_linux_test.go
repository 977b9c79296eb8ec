package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkIdleMemory(b *testing.B) {
	const sandboxCount = 300
	for _, target := range []string{"native", testbed.NativeImage} {
		b.Run(target, func(b *testing.B) {
			testbed.NeedRoot(b) // to read the memory map of a guest, which is not dumpable
			fixture := testbed.On(b, target)
			for index := range sandboxCount {
				expectOutput(b, fixture.Command("exec", "--task", "idle-"+strconv.Itoa(index), "echo hi"), "hi\n")
			}
			time.Sleep(3 * time.Second) // the idle period, which is longer than each timer that a guest starts

			guests := findProcesses(b, "berth-guest", fixture.Home)
			shells := listChildren(b, guests)
			proxies := findProcesses(b, "berth-egress", fixture.Home)
			testbed.Equal(b, len(guests), sandboxCount)
			testbed.Equal(b, len(shells), sandboxCount)
			testbed.Equal(b, len(proxies) > 0, true)
			reportValue("Idle sandbox, PSS, "+target, sumPSS(b, slices.Concat(guests, shells, proxies))/sandboxCount, 2.2, "MiB")
			reportValue("  its guest", sumPSS(b, guests)/sandboxCount, 0, "MiB")
			reportValue("  its shell", sumPSS(b, shells)/sandboxCount, 0, "MiB")
			reportValue(fmt.Sprintf("  its share of %d egress processes", len(proxies)), sumPSS(b, proxies)/sandboxCount, 0, "MiB")
		})
	}
}

// findProcesses returns the PIDs of the processes of program that have a file below stateRoot open.
func findProcesses(b *testing.B, program, stateRoot string) (pids []string) {
	entries, err := os.ReadDir("/proc")
	testbed.Must(b, err)
	isBelowStateRoot := func(link string) bool {
		path, _ := os.Readlink(link)
		return strings.HasPrefix(path, stateRoot+"/")
	}
	for _, entry := range entries {
		commandLine, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline") // an unrelated process may have ended
		if !bytes.HasPrefix(commandLine, []byte(program+"\x00")) {
			continue
		}
		links, err := filepath.Glob("/proc/" + entry.Name() + "/fd/*")
		testbed.Must(b, err)
		if slices.ContainsFunc(links, isBelowStateRoot) {
			pids = append(pids, entry.Name())
		}
	}
	return pids
}

// listChildren returns the PIDs of the child processes of parents.
func listChildren(b *testing.B, parents []string) (pids []string) {
	for _, parent := range parents {
		paths, err := filepath.Glob("/proc/" + parent + "/task/*/children")
		testbed.Must(b, err)
		for _, path := range paths {
			children, err := os.ReadFile(path)
			testbed.Must(b, err)
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return pids
}

// sumPSS returns the total proportional set size of pids, in MiB.
func sumPSS(b *testing.B, pids []string) (total float64) {
	for _, pid := range pids {
		rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		testbed.Must(b, err)
		total += statusField(string(rollup), "Pss") / 1024
	}
	return total
}
