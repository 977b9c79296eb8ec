package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkForkOnDocker(b *testing.B) {
	fixture := testbed.On(b, "docker")
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	testbed.Must(b, err)
	sourceDir := filepath.Join(strings.TrimSpace(string(goRoot)), "src")
	fixture.OK("cp", sourceDir, ":tree")
	fixture.OK("snapshot", "save", "ready")
	syscall.Sync()

	copyDir := filepath.Join(fixture.Dir, "copy")
	first, second := newDockerRunWorkload(b), newDockerRunWorkload(b)
	baseline := workload{"2 drun and 1 copy", func() {
		first.run()
		second.run()
		expectOutput(b, exec.Command("cp", "-a", sourceDir+"/.", copyDir), "")
	}, func() {
		first.after()
		second.after()
		testbed.Must(b, os.RemoveAll(copyDir))
	}}
	newFork := func(name string, flags ...string) workload {
		return workload{name, func() {
			fixture.OK(append([]string{"fork", "try"}, flags...)...)
			expectOutput(b, fixture.Command("exec", "--task", "try", "head -n 1 tree/go.mod"), "module std\n")
		}, func() { fixture.OK("rm", "--purge", "--yes", "--task", "try") }}
	}
	compareWorkloads(1, 5, 1, newFork("Fork a snapshot of tree on Docker, and run", "--snapshot", "ready"), baseline)
	compareWorkloads(0, 5, 1, newFork("Fork tree as it is on Docker, and run"), baseline)
}

func BenchmarkCopyManyFiles(b *testing.B) {
	fixture := testbed.On(b, "native")
	sourceDir := makeTree(fixture, "tree", scaleSize(treeFiles))
	outputDir := filepath.Join(fixture.Dir, "output")
	host := newBenchFixture(b, fixture)
	removeOutput := func() { host.removeTree(outputDir, scaleSize(treeFiles)) }
	baseline := workload{"tar | tar", func() {
		expectOutput(b, exec.Command("sh", "-c", `mkdir "$2" && tar -cC "$1" . | tar -xC "$2"`, "sh", sourceDir, outputDir), "")
	}, removeOutput}
	copyIn := func() { fixture.OK("cp", sourceDir, ":tree") }
	removeCopy := func() {
		testbed.Equal(b, fixture.OK("exec", "find tree -type f | wc -l; rm -r tree"), fmt.Sprintln(scaleSize(treeFiles)))
	}
	compareWorkloads(1, 3, 1, workload{"cp of 100,000 files, in", copyIn, removeCopy}, baseline)
	copyIn()
	compareWorkloads(1, 3, 1, workload{"cp of 100,000 files, out", func() { fixture.OK("cp", ":tree", outputDir) }, removeOutput}, baseline)
}
