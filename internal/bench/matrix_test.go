package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// feature is one row of a table.
type feature struct {
	name      string
	frontEnds []frontEnd
	// prepare is not timed.
	prepare func(r *benchFixture, via frontEnd) workload
}

// answer is what the command greet prints. It is not in the command, which some answers repeat.
const echoCommand, answer = "echo h''i-there", "hi-there"

var serial atomic.Int64

// newUniqueName returns a word that has not been used, and that no other starts with.
func newUniqueName() string { return fmt.Sprintf("n%dx", serial.Add(1)) }

// newSimpleFeature returns a feature that is one verb, whose answer must hold expected.
func newSimpleFeature(name string, v verb, expected string, args ...string) feature {
	return feature{name, v.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, v, expected, args...) }}
	}}
}

// runJob starts a job, waits for its end, and returns its id.
func (r *benchFixture) runJob(via frontEnd, text string) string {
	id := strings.TrimSpace(r.expectResponse(via, startJob, "", text))
	if _, rest, found := strings.Cut(id, map[frontEnd]string{viaMCP: `"session_id":"`, viaHTTP: `"id":"`}[via]); found {
		id, _, _ = strings.Cut(rest, `"`)
	}
	r.expectResponse(via, waitJob, "exited", id)
	return id
}

var jobLogFeature = feature{"A job's log", jobLog.frontEnds(), func(r *benchFixture, via frontEnd) workload {
	id := r.runJob(via, echoCommand)
	return workload{run: func() { r.expectResponse(via, jobLog, answer, id) }}
}}

var listJobsFeature = feature{"List jobs", listJobs.frontEnds(), func(r *benchFixture, via frontEnd) workload {
	id := r.runJob(via, echoCommand)
	return workload{run: func() { r.expectResponse(via, listJobs, id) }}
}}

var kibibyte = strings.Repeat("a line of source code, thirty-2\n", 31)

var warmFeatures = []feature{
	newSimpleFeature("`echo`", execute, answer, echoCommand),
	newSimpleFeature("Audit, the last 20", audit, "i-there"),
	{"16 MiB of output", execute.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		const text = "yes 'a line of output, thirty-two by' | head -n 524288; echo the''end"
		if via == viaMCP { // which keeps the ends, and saves the whole in a file
			return workload{run: func() { r.expectResponse(via, execute, "theend", text) }}
		}
		return workload{run: func() { r.drainResponse(via, executeIn, 16<<20, text, "default") }}
	}},
	jobLogFeature,
	listJobsFeature,
	{"Start a job and wait", startJob.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.runJob(via, echoCommand) }}
	}},
	{"A key's echo in a terminal", []frontEnd{viaLibrary, viaCLI}, terminalEcho},
	{"Write 1 KiB", write.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		var last string
		return workload{
			run:   func() { last = newUniqueName(); r.expectResponse(via, write, "", "f", kibibyte+last) },
			after: func() { r.expectResponse(viaLibrary, read, last, "f") },
		}
	}},
	newSimpleFeature("Read 1 KiB", read, "thirty-2", "f"),
	{"Patch 1 KiB", edit.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		last := newUniqueName()
		r.expectResponse(viaLibrary, write, "", "f", kibibyte+last)
		return workload{run: func() { old := last; last = newUniqueName(); r.expectResponse(via, edit, "+"+last, "f", old, last) }}
	}},
	{"Copy 100 files in", copyIn.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, copyIn, "", r.Dir+"/hundred", "in") }, after: func() {
			testbed.Equal(r.b, r.sh("cat in/*/* | wc -l; rm -r in"), "100\n")
		}}
	}},
	{"Copy them out", copyOut.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, copyOut, "", "tree", r.Dir+"/out") }, after: func() {
			r.removeTree(r.Dir+"/out", 100)
		}}
	}},
	newSimpleFeature("Search them", search, "0/file99", "tree", "line-99"),
	newSimpleFeature("List them", listFiles, "file99", "tree/0"),
	{"Connect through a forward, and echo", []frontEnd{viaLibrary, viaCLI}, forwardedEcho},
	newSimpleFeature("Inspect", inspect, "running"),
	newSimpleFeature("List sandboxes", listSandboxes, "running"),
}

// A sandbox that is made or changed must then show the file "mark" as it was.
var lifecycleFeatures = []feature{
	{"Create", create.frontEnds(), func(r *benchFixture, via frontEnd) workload { return r.newTask(via, create, echoCommand) }},
	{"Stop, and run a command", stop.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, stop, ""); r.expectResponse(via, execute, answer, "cat mark") }}
	}},
	{"Recreate, and run a command", recreate.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, recreate, ""); r.expectResponse(via, execute, answer, "cat mark") }}
	}},
}

var snapshotFeatures = []feature{
	{"Snapshot", snapshot.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.expectResponse(via, snapshot, "one", "one") }, after: func() { r.OK("snapshot", "rm", "--yes", "one") }}
	}},
	{"Restore, and run a command", restore.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		name := newUniqueName()
		r.expectResponse(via, snapshot, name, name)
		r.sh("rm mark")
		return workload{run: func() { r.expectResponse(via, restore, "", name); r.expectResponse(via, execute, answer, "cat mark") }}
	}},
	{"Fork", fork.frontEnds(), func(r *benchFixture, via frontEnd) workload { return r.newTask(via, fork, "cat mark") }},
}

// newTask times a verb that makes a sandbox, in which check must then print the answer.
func (r *benchFixture) newTask(via frontEnd, v verb, check string) workload {
	var task string
	return workload{run: func() { task = newUniqueName(); r.expectResponse(via, v, "", task) }, after: func() {
		testbed.Contains(r.b, r.OK("exec", "--task", task, check), answer)
		r.OK("rm", "--purge", "--yes", "--task", task)
	}}
}

// drainResponse uses a verb whose answer must have at least size bytes.
func (r *benchFixture) drainResponse(via frontEnd, v verb, size int, args ...string) {
	var n counter
	if err := r.stream(via, v, nil, &n, args...); err != nil || int(n) < size {
		r.b.Fatalf("%d bytes, %v", n, err)
	}
}

// makeTree makes files of one line on the host, a hundred to a directory.
func makeTree(fixture *testbed.Fixture, name string, files int) string {
	for i := range files {
		fixture.Write(fmt.Sprintf("%s/%d/file%d", name, i/100, i), fmt.Sprintf("line-%d\n", i))
	}
	return filepath.Join(fixture.Dir, name)
}

// removeTree deletes a copy of such a tree, which must be whole.
func (r *benchFixture) removeTree(dir string, files int) {
	found, err := filepath.Glob(dir + "/*/*")
	last, _ := os.ReadFile(fmt.Sprintf("%s/%d/file%d", dir, (files-1)/100, files-1))
	if err != nil || len(found) != files || string(last) != fmt.Sprintf("line-%d\n", files-1) {
		r.b.Fatalf("%s has %d files, and the last holds %q: %v", dir, len(found), last, err)
	}
	testbed.Must(r.b, os.RemoveAll(dir))
}

// expectEcho sends a byte, which must come back.
func (r *benchFixture) expectEcho(line io.ReadWriter) {
	got := []byte("x")
	_, _ = line.Write(got)
	if n, err := line.Read(got); n != 1 || got[0] != 'x' {
		r.b.Fatalf("got %q, %v", got[:n], err)
	}
}

func terminalEcho(r *benchFixture, via frontEnd) workload {
	const text = "stty raw -echo; printf '>'; cat"
	var screen io.ReadWriteCloser
	var err error
	if via == viaLibrary {
		screen, err = r.sandbox().OpenTerminal(r.ctx, berth.TerminalOptions{Text: text})
	} else {
		cmd := r.Command("shell", text)
		screen, err = pty.Start(cmd)
		r.b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	testbed.Must(r.b, err)
	r.b.Cleanup(func() { _ = screen.Close() })
	_, err = bufio.NewReader(screen).ReadString('>')
	testbed.Must(r.b, err)
	return workload{run: func() { r.expectEcho(screen) }}
}

const echoServer = `python3 -uc '
import socket
s = socket.create_server(("127.0.0.1", 0))
print(s.getsockname()[1], "listens")
while True:
    with s.accept()[0] as c: c.send(c.recv(1))'`

func forwardedEcho(r *benchFixture, via frontEnd) workload {
	s := r.sandbox()
	log, _, err := s.WaitJobOutput(r.ctx, r.expectResponse(viaLibrary, startJob, "", echoServer), 0, regexp.MustCompile("listens"))
	testbed.Must(r.b, err)
	port, _, _ := strings.Cut(log.Text, " ")
	var address string
	if via == viaLibrary {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testbed.Must(r.b, err)
		address = listener.Addr().String()
		number, _ := strconv.Atoi(port)
		go func(ctx context.Context) { _ = s.Forward(ctx, listener, number) }(r.ctx)
	} else {
		address, _, _ = strings.Cut(r.startInBackground("forward", "0:"+port), " ")
	}
	return workload{run: func() {
		conn, err := net.Dial("tcp", address)
		testbed.Must(r.b, err)
		r.expectEcho(conn)
		_ = conn.Close()
	}}
}

// startInBackground runs berth until the benchmark ends, and returns its first line.
func (r *benchFixture) startInBackground(args ...string) string {
	cmd := r.Command(args...)
	out, _ := cmd.StdoutPipe()
	testbed.Must(r.b, cmd.Start())
	r.b.Cleanup(func() { _, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	testbed.Must(r.b, err)
	return strings.TrimSpace(line)
}

// printMatrix prints a table for each interface, with a column for each backend.
func printMatrix(b *testing.B, features func(*benchFixture) []feature) {
	var tables [4]*table
	for _, via := range slices.Backward(frontEnds) { // the last made is the first printed
		tables[via] = newTable(b, via.String()+", in ms")
	}
	onBackends(b, backends, func(r *benchFixture) {
		for _, f := range features(r) {
			for _, via := range f.frontEnds {
				r.expectResponse(via, execute, answer, echoCommand) // so that it is attached
				tables[via].set(f.name, r.Target.Name, formatNumber(sampleMedian(f.prepare(r, via))))
			}
		}
	})
}

// BenchmarkMatrixWarm times the calls to a running sandbox. It takes about 2 minutes.
func BenchmarkMatrixWarm(b *testing.B) {
	printMatrix(b, func(r *benchFixture) []feature {
		r.expectResponse(viaLibrary, copyIn, "", makeTree(r.Fixture, "hundred", 100), "tree")
		return warmFeatures
	})
}

// BenchmarkMatrixLifecycle times the calls that need the engine. It takes about 2 minutes.
func BenchmarkMatrixLifecycle(b *testing.B) {
	printMatrix(b, func(r *benchFixture) []feature {
		r.sh("%s >mark", echoCommand)
		if r.Target.Name == "native" || r.Target.InContainer() {
			return slices.Concat(lifecycleFeatures, snapshotFeatures)
		}
		return lifecycleFeatures
	})
}
