package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func newLibraryWorkload(b *testing.B, s *berth.Sandbox, name, text, expected string) workload {
	return workload{name: name, run: func() {
		if got := testbed.Sh(b, s, text); got != expected {
			b.Fatalf("%s: got %q", text, got)
		}
	}}
}

func BenchmarkWarm(b *testing.B) {
	s := testbed.On(b, "docker").Open("")
	row := func(target float64, name, text, expected string) {
		compareWorkloads(target, 20, 25, newLibraryWorkload(b, s, name, text, expected), newBashWorkload(b, text, expected))
	}
	row(0.22, "library, echo hi", "echo hi", "hi\n")
	row(0.65, "library, /bin/true", "/bin/true", "")
	row(0, "library, cd and export", "cd /tmp && export A=$RANDOM", "")
	row(0, "library, define a function", "f() { :; }", "")
	testbed.Sh(b, s, generateFunctions(500))
	row(0.22, "library, echo hi, 500 functions", "echo hi", "hi\n")
	row(0, "library, cd and export, 500 functions", "cd /tmp && export A=$RANDOM", "")
	row(0, "library, define a function, 500 functions", "f() { :; }", "")
}

func BenchmarkCLI(b *testing.B) {
	fixture := testbed.On(b, "docker")
	fixture.OK("create")
	container := fixture.Containers()[0]
	compareWorkloads(0.1, 20, 5,
		workload{name: "CLI, attach and echo hi", run: func() { expectOutput(b, fixture.Command("exec", "echo hi"), "hi\n") }},
		workload{name: "dexec", run: func() { expectOutput(b, exec.Command("docker", "exec", container, "bash", "-c", "echo hi"), "hi\n") }})
}

// coldStart times a new process that makes a sandbox and runs a command in it.
func coldStart(b *testing.B, target string) workload {
	fixture := testbed.On(b, target)
	return workload{"CLI, cold start, " + target, func() { expectOutput(b, fixture.Command("exec", "echo hi"), "hi\n") }, func() {
		fixture.OK("rm", "--purge", "--yes")
	}}
}

func BenchmarkColdDocker(b *testing.B) {
	compareWorkloads(1.15, 20, 1, coldStart(b, "docker"), newDockerRunWorkload(b))
}

func BenchmarkOutput(b *testing.B) {
	const size = 64 << 20
	text := fmt.Sprintf("head -c %d /dev/zero", size)
	fixture := testbed.On(b, "docker")
	s := fixture.Open("")
	pipe := workload{name: "pipe", run: func() { drainOutput(b, exec.Command("bash", "-c", text), size) }}
	compareWorkloads(1.6, 20, 1, workload{name: "library, 64 MiB of output", run: func() {
		var n counter
		if _, err := s.Exec(b.Context(), berth.Command{Text: text, Stdout: &n}); err != nil || n != size {
			b.Fatalf("%d bytes, %v", n, err)
		}
	}}, pipe)
	compareWorkloads(0, 20, 1, workload{name: "CLI, 64 MiB of output", run: func() { drainOutput(b, fixture.Command("exec", text), size) }},
		pipe)
	reportValue("guest memory at its peak, after that", guestMemory(b, s, "VmHWM"), 0, "MiB")
}

func guestMemory(b *testing.B, s *berth.Sandbox, field string) float64 {
	kB, err := strconv.ParseFloat(strings.Fields(testbed.Sh(b, s, "grep "+field+" /proc/1/status"))[1], 64)
	testbed.Must(b, err)
	return kB / 1024
}

func BenchmarkGuestSize(b *testing.B) {
	s := testbed.On(b, "docker").Open("")
	testbed.Sh(b, s, "echo hi; sleep 1")
	reportValue("idle guest, resident memory", guestMemory(b, s, "VmRSS"), 6, "MiB")
	info, err := os.Stat(filepath.Join(filepath.Dir(testbed.Binary()), "berth-guest-linux-"+runtime.GOARCH))
	testbed.Must(b, err)
	reportValue("guest binary", float64(info.Size())/(1<<20), 8, "MiB")
}
