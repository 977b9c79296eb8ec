package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// notOffered is the cell of an interface that lacks the row's operation.
const notOffered = "n/a"

// featureColumn is an interface, and the size of its inputs.
type featureColumn struct {
	name string
	via  frontEnd
	// scriptPath is the driver of an SDK, which is used instead of via.
	scriptPath  string
	sizeDivisor int
}

// The first column shows whether time grows faster than the input.
var featureColumns = []featureColumn{
	{"Library, a tenth", viaLibrary, "", 10},
	{"Library", viaLibrary, "", 1},
	{"CLI", viaCLI, "", 1},
	{"MCP", viaMCP, "", 1},
	{"HTTP", viaHTTP, "", 1},
	{"Python", viaLibrary, "testdata/sdk_features.py", 1},
	{"TypeScript", viaLibrary, "testdata/sdk_features.ts", 1},
}

// operation is a verb, and the name that it has in the SDKs' drivers, if any.
type operation struct {
	sdkName string
	verb    verb
}

// featureRun fills one column of the table, in a fixture of its own.
type featureRun struct {
	*benchFixture
	column featureColumn
	table  *table
	driver *sdkDriver
}

func (r *featureRun) scaleSize(size int) int { return max(scaleSize(size)/r.column.sizeDivisor, 2) }

func (r *featureRun) supports(op operation) bool {
	if r.column.scriptPath != "" {
		return op.sdkName != ""
	}
	return op.verb[r.column.via] != nil
}

// invoke returns the start of the operation's output, and its whole size. An SDK's driver prints only the size of bulk data.
// The library stands in for an interface that lacks the operation, since later rows may depend on its effect.
func (r *featureRun) invoke(op operation, args ...string) (head string, size int) {
	r.b.Helper()
	if r.driver != nil {
		head = r.driver.call(r.b, op.sdkName, args)
		size, _ = strconv.Atoi(head) // 0 for other output
		return head, size
	}
	via := r.column.via
	if !r.supports(op) {
		via = viaLibrary
	}
	var output headWriter
	testbed.Must(r.b, r.stream(via, op.verb, nil, &output, args...))
	return output.head.String(), output.size
}

// measureText times an operation whose output must contain expected.
func (r *featureRun) measureText(row string, op operation, expected string, args ...string) {
	r.measureRow(row, op, func() {
		if head, _ := r.invoke(op, args...); !strings.Contains(head, expected) {
			r.b.Fatalf("%s: the output %.1000q lacks %q", row, head, expected)
		}
	})
}

// measureBulk times an operation whose output must have at least minSize bytes. It is skipped if the interface lacks it.
func (r *featureRun) measureBulk(row string, op operation, minSize int, args ...string) {
	if !r.supports(op) {
		r.table.set(row, r.column.name, notOffered)
		return
	}
	r.measureRow(row, op, func() {
		if head, size := r.invoke(op, args...); size < minSize {
			r.b.Fatalf("%s: the output %.1000q has %d bytes, expected at least %d", row, head, size, minSize)
		}
	})
}

// measureRow times one call of run, which invokes op, in a new server. An SDK's memory is that of its program plus its private server.
func (r *featureRun) measureRow(row string, op operation, run func()) {
	if !r.supports(op) {
		r.table.set(row, r.column.name, notOffered)
		run()
		return
	}
	if r.column.scriptPath != "" {
		r.driver = startSDKDriver(r.b, r.Fixture, r.column.scriptPath)
		defer func() {
			r.driver.stop(r.b)
			r.driver = nil
		}()
	}
	elapsed, peak := r.measureOnce(r.column.via, workload{run: run})
	peakText := fmt.Sprintf("%.0f", peak)
	if r.driver != nil {
		peakText = r.driver.formatPeakMemory(r.b)
	}
	r.table.set(row, r.column.name, fmt.Sprintf("%s, %s MiB", withUnit(elapsed), peakText))
}

// headWriter keeps the first writes, up to about 1 MiB, and counts all bytes.
type headWriter struct {
	head strings.Builder
	size int
}

func (w *headWriter) Write(p []byte) (int, error) {
	if w.size < 1<<20 {
		w.head.Write(p[:min(len(p), 1<<20)])
	}
	w.size += len(p)
	return len(p), nil
}

// sdkDriver is a script that reads an operation's name and arguments as a line of JSON, and prints one line.
type sdkDriver struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startSDKDriver(b *testing.B, fixture *testbed.Fixture, scriptPath string) *sdkDriver {
	cmd := fixture.NewSDKCommand(scriptPath)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	testbed.Must(b, err)
	stdout, err := cmd.StdoutPipe()
	testbed.Must(b, err)
	testbed.Must(b, cmd.Start())
	driver := &sdkDriver{cmd, stdin, bufio.NewReader(stdout)}
	testbed.Equal(b, driver.call(b, "connect", nil), "default")
	return driver
}

func (d *sdkDriver) call(b *testing.B, name string, args []string) string {
	testbed.Must(b, json.NewEncoder(d.stdin).Encode(append([]string{name}, args...)))
	line, err := d.stdout.ReadString('\n')
	if err != nil {
		b.Fatalf("read the result of %s from the SDK's driver: %v", name, err)
	}
	return strings.TrimSpace(line)
}

// formatPeakMemory returns the MiB of the script, a plus sign, and the MiB of its private server.
func (d *sdkDriver) formatPeakMemory(b *testing.B) string {
	statusPaths, err := filepath.Glob("/proc/[0-9]*/status")
	testbed.Must(b, err)
	var serverPeak float64
	for _, path := range statusPaths {
		status, _ := os.ReadFile(path) // the process may have exited
		if int(statusField(string(status), "PPid")) == d.cmd.Process.Pid {
			serverPeak += statusField(string(status), "VmHWM") / 1024
		}
	}
	return fmt.Sprintf("%.0f+%.0f", readMemoryMiB(d.cmd.Process.Pid, "VmHWM"), serverPeak)
}

func (d *sdkDriver) stop(b *testing.B) {
	testbed.Must(b, d.stdin.Close())
	testbed.Must(b, d.cmd.Wait())
}
