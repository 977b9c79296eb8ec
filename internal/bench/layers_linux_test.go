package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/testbed"
)

// layerFixture is a native sandbox with copies of Go's source tree at /workspace/tree0, /workspace/tree1 and so on.
type layerFixture struct {
	*testbed.Fixture
	b *testing.B
	// sourceDir is Go's source tree, and workspaceDir is /workspace on the host.
	sourceDir, workspaceDir string
}

func newLayerFixture(b *testing.B, treeCount int) layerFixture {
	f := layerFixture{Fixture: testbed.On(b, "native"), b: b}
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	testbed.Must(b, err)
	f.sourceDir = filepath.Join(strings.TrimSpace(string(goRoot)), "src")
	f.OK("create")
	var info berth.Info
	testbed.Must(b, json.Unmarshal([]byte(f.OK("inspect", "--json")), &info))
	f.workspaceDir = filepath.Join(info.Dir, "workspace")
	for i := range treeCount {
		f.addTree(fmt.Sprint("tree", i))
	}
	syscall.Sync()
	return f
}

func (f layerFixture) copyTree(destination string) {
	expectOutput(f.b, exec.Command("cp", "-a", f.sourceDir+"/.", destination), "")
}

// addTree copies the tree to /workspace/name, and makes it writable, which a downloaded toolchain is not.
func (f layerFixture) addTree(name string) {
	dir := filepath.Join(f.workspaceDir, name)
	f.copyTree(dir)
	expectOutput(f.b, exec.Command("chmod", "-R", "u+w", dir), "")
}

const readTreeCommand, readTreeOutput = "head -n 1 tree0/go.mod", "module std\n"

func BenchmarkLayeredForkAndRestore(b *testing.B) {
	testbed.Need(b, "docker")
	for _, treeCount := range []int{1, 10} {
		f := newLayerFixture(b, treeCount)
		f.OK("snapshot", "save", "ready")
		fork := func() {
			f.OK("fork", "--snapshot", "ready", "try")
			expectOutput(b, f.Command("exec", "--task", "try", readTreeCommand), readTreeOutput)
		}
		purge := func() { f.OK("rm", "--purge", "--yes", "--task", "try") }
		compareWorkloads(0.1, 20, 1, workload{fmt.Sprintf("Fork a snapshot of %d × tree, and run", treeCount), fork, purge},
			newDockerRunWorkload(b))

		fork()
		size, err := f.Open("try").DiskUsage(b.Context())
		testbed.Must(b, err)
		reportValue("  its disk space", float64(size)/(1<<20), 1, "MiB")

		restore := func() {
			f.OK("snapshot", "restore", "ready", "--yes")
			expectOutput(b, f.Command("exec", readTreeCommand), readTreeOutput)
		}
		edit := func() { f.OK("exec", "echo edited >tree0/go.mod") }
		compareWorkloads(0.13, 20, 1, workload{fmt.Sprintf("Restore %d × tree, and run", treeCount), restore, edit}, newDockerRunWorkload(b))
	}
}

func BenchmarkLayeredSnapshot(b *testing.B) {
	f := newLayerFixture(b, 1)
	copyDir := filepath.Join(f.Dir, "copy")
	copyBaseline := workload{"copy", func() { f.copyTree(copyDir) }, func() {
		testbed.Must(b, fstree.Remove(copyDir))
		syscall.Sync()
	}}
	compareWorkloads(0.7, 5, 1, workload{"First snapshot of tree", func() { f.OK("snapshot", "save", "first") }, func() {
		f.OK("rm", "--purge", "--yes")
		f.OK("create")
		f.addTree("tree0")
		syscall.Sync()
	}}, copyBaseline)

	snapshotCount := 0
	save := func() {
		snapshotCount++
		f.OK("snapshot", "save", fmt.Sprint("next-", snapshotCount))
	}
	edit := func() { f.OK("exec", `for f in $(ls tree0/net/*.go | head -n 10); do echo // >>$f; done`) }
	walk := workload{name: "walk", run: func() {
		testbed.Must(b, exec.Command("find", f.workspaceDir, "-printf", "%s %C@\n").Run())
	}}
	compareWorkloads(1.5, 15, 1, workload{"Next snapshot of tree, after 10 edits", save, edit}, walk)
}

func BenchmarkWorkInFork(b *testing.B) {
	f := newLayerFixture(b, 1)
	f.OK("exec", "--timeout", "600", `cd tree0; git init -q; git add -A; git -c user.name=bench -c user.email=bench@localhost commit -qm tree
		mkdir ../app; cd ../app; go mod init app 2>/dev/null; cp -r ../tree0/text/template/parse .
		printf 'package main\nimport _ "app/parse"\nfunc main() {}\n' >main.go; go build`)
	f.OK("fork", "try")
	for name, command := range map[string]string{
		"git status": "git -C /workspace/tree0 status --porcelain",
		"go build":   "cd /workspace/app; echo \"const _ = $RANDOM$RANDOM\" >>parse/lex.go; go build",
	} {
		runIn := func(task string) func() {
			return func() { expectOutput(b, f.Command("exec", "--task", task, command), "") }
		}
		compareWorkloads(1.1, 15, 1, workload{name: name + " in a fork", run: runIn("try")}, workload{name: "plain", run: runIn("default")})
	}
}
