package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkCopiedProject(b *testing.B) {
	fixture := testbed.On(b, "native")
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	testbed.Must(b, err)
	expectOutput(b, exec.Command("cp", "-a", filepath.Join(strings.TrimSpace(string(goRoot)), "src")+"/.", fixture.Dir), "")
	expectOutput(b, exec.Command("chmod", "-R", "u+w", fixture.Dir), "")
	syscall.Sync()

	copyDir := filepath.Join(filepath.Dir(fixture.Dir), "copy")
	createCopy := func() { expectOutput(b, fixture.Command("exec", "--copy-cwd", "head -n 1 go.mod"), "module std\n") }
	removeCopy := func() { testbed.Must(b, os.RemoveAll(copyDir)) }
	compareWorkloads(1.2, 5, 1,
		workload{"--copy-cwd of tree, and run", createCopy, func() { fixture.OK("rm", "--purge", "--yes") }},
		workload{"copy", func() { expectOutput(b, exec.Command("cp", "-a", fixture.Dir, copyDir), "") }, removeCopy})

	createCopy()
	fixture.OK("exec", "for file in $(ls net/*.go | head); do echo // edited >> $file; done")
	compareWorkloads(2, 5, 3,
		workload{"diff after 10 edits", func() { testbed.Equal(b, strings.Count(fixture.OK("diff"), "\n+// edited\n"), 10) }, nil},
		workload{"walk", func() { testbed.Must(b, exec.Command("find", fixture.Dir, "-printf", "%s %C@\n").Run()) }, nil})
}
