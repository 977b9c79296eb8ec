package bench

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkFiles(b *testing.B) {
	s := testbed.On(b, "docker").Open("")
	ctx, files, baseline := b.Context(), s.Files(berth.FileOptions{}), newBashWorkload(b, "echo hi", "hi\n")
	testbed.Sh(b, s, "true")
	content := []byte(strings.Repeat("a line of source code, thirty-2\n", 31) + "the one line that changes: 0000\n")
	compareWorkloads(0.25, 20, 25, workload{name: "library, write 1 KiB", run: func() { testbed.Must(b, s.WriteFile(ctx, "f", content)) }},
		baseline)
	compareWorkloads(0.06, 20, 25, workload{name: "library, read 1 KiB", run: func() {
		if got, err := s.ReadFile(ctx, "f"); err != nil || !bytes.Equal(got, content) {
			b.Fatalf("got %q, %v", got, err)
		}
	}}, baseline)
	compareWorkloads(0, 20, 25, workload{name: "library, read 1 KiB as lines", run: func() {
		if page, err := files.ReadLines(ctx, "f", berth.LineRange{}); err != nil || page.Lines != 32 {
			b.Fatalf("got %+v, %v", page, err)
		}
	}}, baseline)
	n := 0
	compareWorkloads(0.25, 20, 25, workload{name: "library, patch 1 KiB", run: func() {
		n++
		edit := berth.Edit{Path: "f", Old: fmt.Sprintf(": %04d", n-1), New: fmt.Sprintf(": %04d", n)}
		if patched, err := files.Edit(ctx, edit); err != nil || !strings.Contains(patched.Diff, edit.New) {
			b.Fatalf("got %+v, %v", patched, err)
		}
	}}, baseline)
}

// BenchmarkSearch has grep read the same mounted files from the host, and count the same lines.
func BenchmarkSearch(b *testing.B) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	testbed.Must(b, err)
	src := strings.TrimSpace(string(goroot)) + "/src/"
	fixture := testbed.On(b, "docker")
	fixture.Set("docker_volumes", fmt.Sprintf("[%q]", src+":/src:ro"))
	files := fixture.Open("").Files(berth.FileOptions{})
	for _, pattern := range []string{"ErrUnexpectedEOF", `func [A-Z][a-z]+Context\(`, "TODO|FIXME|XXX", "(?i)deadlock", "[A-Z]{12}_[0-9]", "[A-Z]{14}[0-9]", `[0-9]{3}\.[0-9]{3}`} {
		total := 0
		compareWorkloads(2, 5, 1, workload{name: "search, " + pattern, run: func() {
			found, err := files.Search(b.Context(), berth.Query{Pattern: pattern, Path: "/src", NoIgnore: true})
			testbed.Must(b, err)
			total = found.Total
		}}, workload{name: "grep -rn", run: func() {
			args := []string{"-rnIE", pattern, src}
			if rest, fold := strings.CutPrefix(pattern, "(?i)"); fold {
				args = []string{"-rnIEi", rest, src}
			}
			grep := exec.Command("grep", args...)
			grep.Env = []string{"LC_ALL=C"}
			if out, err := grep.Output(); err != nil || bytes.Count(out, []byte("\n")) != total {
				b.Fatalf("grep found %d lines, and the search %d: %v", bytes.Count(out, []byte("\n")), total, err)
			}
		}})
	}
}
