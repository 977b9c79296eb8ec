package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

// table collects figures, and prints them as Markdown when the benchmark ends.
type table struct {
	rows, columns []string
	cells         map[[2]string]string
}

func newTable(b *testing.B, title string) *table {
	t := &table{cells: map[[2]string]string{}}
	b.Cleanup(func() {
		if len(t.rows) == 0 {
			return
		}
		fmt.Printf("\n| %s | %s |\n|%s\n", title, strings.Join(t.columns, " | "), strings.Repeat("---|", len(t.columns)+1))
		for _, row := range t.rows {
			fmt.Print("| ", row)
			for _, column := range t.columns {
				fmt.Print(" | ", cmp.Or(t.cells[[2]string{row, column}], "-"))
			}
			fmt.Println(" |")
		}
	})
	return t
}

func (t *table) set(row, column, text string) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.cells[[2]string{row, column}] = text
}

// formatNumber rounds to two digits, or to a whole number.
func formatNumber(value float64) string {
	if value >= 10 {
		return fmt.Sprintf("%.0f", value)
	}
	return strconv.FormatFloat(value, 'g', 2, 64)
}

// withUnit shows milliseconds in the unit that suits them.
func withUnit(ms float64) string {
	if ms >= 1000 {
		return formatNumber(ms/1000) + " s"
	}
	return formatNumber(ms) + " ms"
}

// slow is the time, in milliseconds, past which work is done only once.
const slow = 500

// sampleMedian returns the median, in milliseconds, of as many runs as fit in 150 ms, and at least three.
func sampleMedian(w workload) float64 {
	var times []float64
	for startTime := time.Now(); len(times) < 3 || time.Since(startTime) < 150*time.Millisecond; {
		if times = append(times, w.measureOnce()); times[0] > slow {
			break
		}
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// measureOnce returns the time of one run, in milliseconds.
func (w workload) measureOnce() float64 {
	if w.after != nil {
		defer w.after()
	}
	startTime := time.Now()
	w.run()
	return time.Since(startTime).Seconds() * 1000
}

// scaleSize shrinks a size under -short, which only checks that the benchmarks run.
func scaleSize(size int) int {
	if testing.Short() {
		return size / 50
	}
	return size
}

// backends are the targets that run on a real engine.
var backends = []string{"native", "local", "docker", "docker-stdio", "podman", "singularity", "ssh", "kubernetes"}

// onBackends makes a benchmark of each target that this system has.
func onBackends(b *testing.B, names []string, run func(*benchFixture)) {
	for _, name := range names {
		if slices.ContainsFunc(testbed.Targets, func(t testbed.Target) bool { return t.Name == name }) {
			b.Run(name, func(b *testing.B) { run(newBenchFixture(b, testbed.On(b, name))) })
		}
	}
}

// statusField is a number from the text of /proc/PID/status, or 0.
func statusField(status, name string) float64 {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	var value float64
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// readMemoryMiB returns a field of a process's status in MiB, or 0 if it has ended.
func readMemoryMiB(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return statusField(string(status), field) / 1024
}
