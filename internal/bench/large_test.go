package bench

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/testbed"
)

const (
	gigabyte  = 1_000_000_000
	treeFiles = 100_000
)

// input is something large, and what is done with it in order.
type input struct {
	name string
	// make, if set, puts it in the sandbox.
	make     func(*benchFixture)
	features []feature
}

// manyLines is a gigabyte of text, whose last line is the answer.
func manyLines() io.Reader {
	block, parts := strings.Repeat(strings.Repeat("x", 99)+"\n", scaleSize(gigabyte)/100/1000), []io.Reader{}
	for range 1000 {
		parts = append(parts, strings.NewReader(block))
	}
	return io.MultiReader(append(parts, strings.NewReader(answer))...)
}

var largeFile = input{"file", nil, []feature{
	{"1 GB file: write", upload.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		r.sh("rm -f big")
		return workload{
			run:   func() { testbed.Must(r.b, r.stream(via, upload, manyLines(), io.Discard, "big")) },
			after: func() { testbed.Equal(r.b, r.sh("stat -c %%s big"), fmt.Sprintln(scaleSize(gigabyte)+len(answer))) },
		}
	}},
	{"1 GB file: read", upload.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.drainResponse(via, read, scaleSize(gigabyte), "big") }}
	}},
	newSimpleFeature("1 GB file: its last line", readLastLine, answer, "big"),
	newSimpleFeature("1 GB file: search", search, answer, "big", "hi-.here"),
	{"1 GB of output", executeIn.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() { r.drainResponse(via, executeIn, scaleSize(gigabyte), "cat big", "default") }}
	}},
}}

// largeTree copies source, which is made once for all backends.
func largeTree(source func() string) input {
	return input{"tree", nil, []feature{
		{"100,000 files: copy in", copyIn.frontEnds(), func(r *benchFixture, via frontEnd) workload {
			from := source()
			r.sh("rm -rf tree")
			return workload{
				run:   func() { r.expectResponse(via, copyIn, "", from+"/.", "tree") },
				after: func() { testbed.Equal(r.b, r.sh("find tree -type f | wc -l"), fmt.Sprintln(scaleSize(treeFiles))) },
			}
		}},
		newSimpleFeature("100,000 files: search", search, "19/file1999", "tree", "line-1999$"),
		{"100,000 files: copy out", copyOut.frontEnds(), func(r *benchFixture, via frontEnd) workload {
			return workload{run: func() { r.expectResponse(via, copyOut, "", "tree", r.Dir+"/out") }, after: func() {
				r.removeTree(r.Dir+"/out", scaleSize(treeFiles))
			}}
		}},
	}}
}

var otherInputs = []input{
	{"functions", func(r *benchFixture) { r.sh("%s", generateFunctions(500)) }, []feature{
		newSimpleFeature("500 functions: call one", execute, "x 499", "f499 x"),
		newSimpleFeature("500 functions: define one more", execute, answer, "g() { "+echoCommand+"; }; g"),
	}},
	{"callers", nil, []feature{{"64 callers, 10 commands each", executeIn.frontEnds(), func(r *benchFixture, via frontEnd) workload {
		return workload{run: func() {
			var callers errgroup.Group
			for shell := range 64 {
				callers.Go(func() (err error) {
					var out strings.Builder
					for range 10 {
						err = errors.Join(err, r.stream(via, executeIn, nil, &out, echoCommand, strconv.Itoa(shell)))
					}
					testbed.Equal(r.b, strings.Count(out.String(), answer), 10)
					return err
				})
			}
			testbed.Must(r.b, callers.Wait())
		}}
	}}}},
	{"jobs", func(r *benchFixture) {
		for range 1000 {
			r.runJob(viaLibrary, echoCommand)
		}
	}, []feature{jobLogFeature.withName("1,000 jobs: one's log"), listJobsFeature.withName("1,000 jobs: list")}},
	{"line", func(r *benchFixture) { r.sh("head -c 60000000 /dev/zero | tr '\\0' x >line; echo -n -n0x >>line") }, []feature{
		newSimpleFeature("A line of 60 MB: read", readLastLine, "xxxx", "line"),
		newSimpleFeature("A line of 60 MB: search", search, "x-n0x", "line", "x-n.x"),
		newSimpleFeature("A line of 60 MB: patch", edit, "+xxxx", "line", "n0x", "n0xn0x").withCommandAfter("truncate -s 60000004 line"),
	}},
	{"split", func(r *benchFixture) { r.sh("%s", commas) }, []feature{
		newSimpleFeature("Splitting a CRLF file's line in 400,000", replaceAll, "+,", "commas", ",", ",\n").withCommandAfter(commas),
	}},
	{"patch", func(r *benchFixture) { r.sh("seq 100000 >numbers") }, []feature{
		newSimpleFeature("A patch of 10,000 hunks", patch, "+changed", manyHunks()).withCommandAfter("seq 100000 >numbers"),
	}},
	{"depth", func(r *benchFixture) { r.Write("deep/"+strings.Repeat("d/", 1000)+"bottom", answer) }, []feature{
		{"A tree 1,000 deep: copy in", copyIn.frontEnds(), func(r *benchFixture, via frontEnd) workload {
			return workload{
				run:   func() { r.expectResponse(via, copyIn, "", r.Dir+"/deep", "tree") },
				after: func() { testbed.Equal(r.b, r.sh("find tree -name bottom -exec cat {} +; rm -r tree"), answer) },
			}
		}},
	}},
}

const commas = `printf 'first\r\n' >commas; head -c 400000 /dev/zero | tr '\0' , >>commas`

// withCommandAfter has a command run after each use of the feature.
func (f feature) withCommandAfter(text string) feature {
	return feature{f.name, f.frontEnds, func(r *benchFixture, via frontEnd) workload {
		return workload{run: f.prepare(r, via).run, after: func() { r.sh("%s", text) }}
	}}
}

func (f feature) withName(name string) feature { return feature{name, f.frontEnds, f.prepare} }

func generateFunctions(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "f%d() { local x=$1; if [ -n \"$x\" ]; then echo \"$x\" %[1]d; else return 1; fi; }\n", i)
	}
	return text.String()
}

func manyHunks() string {
	var text strings.Builder
	for line := 5; line < 100_000; line += 10 {
		fmt.Fprintf(&text, "@@\n %d\n-%d\n+changed\n %d\n", line-1, line, line+1)
	}
	return "*** Begin Patch\n*** Update File: numbers\n" + text.String() + "*** End Patch\n"
}

// guestStatus is the guest's /proc/PID/status. It is the parent of each shell.
func (r *benchFixture) guestStatus() string { return r.sh("cat /proc/$PPID/status") }

func (r *benchFixture) guestPeak() string {
	return fmt.Sprintf("%.0f MiB", statusField(r.guestStatus(), "VmHWM")/1024)
}

// sharedTree makes the large tree when it is first needed.
func sharedTree(b *testing.B) func() string {
	fixture, created := testbed.NewFixture(b), ""
	return func() string {
		if created == "" {
			created = makeTree(fixture, "tree", scaleSize(treeFiles))
		}
		return created
	}
}

// BenchmarkLargeInterfaces gives large inputs to each interface, on Docker. It takes about 2 minutes.
func BenchmarkLargeInterfaces(b *testing.B) {
	t := newTable(b, "Time, and peak memory")
	for _, in := range append([]input{largeFile, largeTree(sharedTree(b))}, otherInputs...) {
		b.Run(in.name, func(b *testing.B) {
			r := newBenchFixture(b, testbed.On(b, "docker"))
			if r.sandbox(); in.make != nil {
				in.make(r)
			}
			for _, f := range in.features {
				r.measureFeature(t, f)
				t.set(f.name, "Guest, so far", r.guestPeak())
			}
		})
	}
}

// measureFeature measures a feature through each of its interfaces.
func (r *benchFixture) measureFeature(t *table, f feature) {
	for _, via := range frontEnds {
		t.set(f.name, via.String(), "")
	}
	for _, via := range f.frontEnds {
		t.set(f.name, via.String(), r.measure(via, f.prepare(r, via)))
	}
}

// BenchmarkLargeBackends gives the file and the tree to each backend, through the library. It takes about 7 minutes.
func BenchmarkLargeBackends(b *testing.B) {
	t, tree := newTable(b, "Library"), largeTree(sharedTree(b))
	onBackends(b, backends, func(r *benchFixture) {
		once := func(features []feature) {
			for _, f := range features {
				t.set(f.name, r.Target.Name, withUnit(f.prepare(r, viaLibrary).measureOnce()))
			}
		}
		once(largeFile.features)
		r.sh("rm big")
		once(tree.features)
		t.set("The guest's peak memory", r.Target.Name, r.guestPeak())
		if r.Target.Name == "native" || r.Target.Name == "docker" {
			r.sh("%s >mark", echoCommand)
			for _, f := range snapshotFeatures[:2] {
				once([]feature{f.withName("100,000 files: " + strings.ToLower(f.name))})
			}
		}
	})
}
