package bench

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// workload is something to time, which checks its own result.
type workload struct {
	name string
	run  func()
	// after, if set, runs untimed after each run.
	after func()
}

// compareWorkloads prints the medians of two works and their ratio. They take turns of
// burst runs back to back. A target of 0 is none.
func compareWorkloads(target float64, turns, burst int, ours, baseline workload) {
	var times [2][]time.Duration
	for turn := range turns + 1 {
		for i, w := range []workload{ours, baseline} {
			for range burst {
				startTime := time.Now()
				w.run()
				if turn > 0 { // the first warms up
					times[i] = append(times[i], time.Since(startTime))
				}
				if w.after != nil {
					w.after()
				}
			}
		}
	}
	printComparison(target, ours.name, times[0], baseline.name, times[1])
}

func printComparison(target float64, name string, times []time.Duration, baselineName string, baselineTimes []time.Duration) {
	a := computeMedian(times)
	b := computeMedian(baselineTimes)
	fmt.Printf("\r%-46s %9.3f ms   %-8s %9.3f ms   ratio %6.3f   %s\n", name, a, baselineName, b, a/b, formatTargetResult(a/b, target))
}

// reportValue prints a figure that has no baseline.
func reportValue(name string, value, target float64, unit string) {
	fmt.Printf("\r%-46s %9.3f %-44s %s\n", name, value, unit, formatTargetResult(value, target))
}

func formatTargetResult(value, target float64) string {
	switch {
	case target == 0:
		return ""
	case value <= target:
		return fmt.Sprintf("target %g: met", target)
	}
	return fmt.Sprintf("target %g: MISSED", target)
}

// computeMedian is in milliseconds.
func computeMedian(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// expectOutput runs a command that must print expected.
func expectOutput(b *testing.B, cmd *exec.Cmd, expected string) {
	if out, err := cmd.Output(); err != nil || string(out) != expected {
		b.Fatalf("%v: got %q, %v", cmd.Args, out, err)
	}
}

// newBashWorkload returns the baseline of a new bash for each command.
func newBashWorkload(b *testing.B, text, expected string) workload {
	bash, err := exec.LookPath("bash")
	testbed.Must(b, err)
	return workload{name: "spawn", run: func() { expectOutput(b, exec.Command(bash, "-c", text), expected) }}
}

// newDockerRunWorkload returns the baseline of a new container and one command in it.
func newDockerRunWorkload(b *testing.B) workload {
	var id string
	return workload{"drun", func() {
		id = testbed.Docker(b, "run", "--detach", testbed.Debian, "sleep", "600")
		expectOutput(b, exec.Command("docker", "exec", id, "bash", "-c", "echo hi"), "hi\n")
	}, func() { testbed.Docker(b, "rm", "--force", id) }}
}

// counter counts what is written to it.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// drainOutput runs a command that must print size bytes.
func drainOutput(b *testing.B, cmd *exec.Cmd, size int64) {
	out, err := cmd.StdoutPipe()
	testbed.Must(b, err)
	testbed.Must(b, cmd.Start())
	n, _ := io.CopyBuffer(new(counter), struct{ io.Reader }{out}, make([]byte, 128<<10))
	if err := cmd.Wait(); err != nil || n != size {
		b.Fatalf("%v: %d bytes, %v", cmd.Args, n, err)
	}
}
