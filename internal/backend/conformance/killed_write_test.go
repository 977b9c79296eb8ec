package conformance

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// mountedSandbox is a native sandbox whose /workspace is a directory that the test can watch.
type mountedSandbox struct {
	*berth.Sandbox
	hostDir  string
	guestPID int
}

func openMountedSandbox(t *testing.T, fixture *testbed.Fixture) mountedSandbox {
	t.Helper()
	hostDir := filepath.Dir(fixture.Write("project/unrelated", ""))
	fixture.OK("create", "--volume", hostDir+":/workspace")
	sandbox := fixture.Open("")
	pid, err := strconv.Atoi(inspectSandbox(t, sandbox).ID)
	testbed.Must(t, err)
	return mountedSandbox{sandbox, hostDir, pid}
}

// killGuestWhen starts write, and kills the guest as soon as pattern matches in hostDir.
func (s mountedSandbox) killGuestWhen(t *testing.T, pattern string, write func() error) {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- write() }()
	for len(result) == 0 {
		if matches, _ := filepath.Glob(filepath.Join(s.hostDir, pattern)); len(matches) > 0 {
			break
		}
		runtime.Gosched()
	}
	testbed.Must(t, syscall.Kill(s.guestPID, syscall.SIGKILL))
	<-result //nolint:errcheck // the call may end before the kill or after it
}

// readHostTree maps each path below dir to its content, which is empty for a directory.
func readHostTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	testbed.Must(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		tree[strings.TrimPrefix(path, dir)] = string(content)
		return err
	}))
	return tree
}

func TestKilledPatchIsAllOrNothing(t *testing.T) {
	testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := openMountedSandbox(t, fixture)
		var patch strings.Builder
		for i := range 240 {
			for _, name := range []string{"updated", "deleted", "moved"} {
				fixture.Write(fmt.Sprintf("project/%s%d", name, i), "old\n")
			}
			fmt.Fprintf(&patch, "*** Update File: updated%d\n-old\n+new\n*** Delete File: deleted%[1]d\n", i)
			fmt.Fprintf(&patch, "*** Update File: moved%d\n*** Move to: to%[1]d/file\n-old\n+new\n*** Add File: added%[1]d/file\n+new\n", i)
		}
		expected := readHostTree(t, sandbox.hostDir)
		applyPatch := func() error {
			return getError(sandbox.Files(berth.FileOptions{}).Patch(t.Context(), "*** Begin Patch\n"+patch.String()+"*** End Patch"))
		}
		sandbox.killGuestWhen(t, "added20/file", applyPatch)

		fixture.OK("exec", "true")
		if maps.Equal(readHostTree(t, sandbox.hostDir), expected) {
			testbed.Must(t, applyPatch())
		}
		expected = map[string]string{"": "", "/unrelated": ""}
		for i := range 240 {
			for name, content := range map[string]string{
				"/updated%d": "new\n", "/to%d": "", "/to%d/file": "new\n", "/added%d": "", "/added%d/file": "new\n",
			} {
				expected[fmt.Sprintf(name, i)] = content
			}
		}
		if actual := readHostTree(t, sandbox.hostDir); !maps.Equal(actual, expected) {
			t.Errorf("the patch is half applied: %d paths, expected %d", len(actual), len(expected))
		}
	})
}

func TestKilledUploadLeavesNoTemporaryFile(t *testing.T) {
	const fileSize = 4 << 20
	for name, source := range map[string]string{"file": "dir/file", "tree": "dir/."} {
		t.Run(name, func(t *testing.T) {
			testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
				sandbox := openMountedSandbox(t, fixture)
				fixture.Write("dir/file", strings.Repeat("x", fileSize))
				resume := make(chan struct{})
				stallMidway := berth.CopyOptions{Progress: func(copied berth.Copied) {
					if copied.Bytes > fileSize/2 {
						<-resume
					}
				}}
				result := make(chan error, 1)
				go func() {
					result <- getError(sandbox.Files(berth.FileOptions{}).CopyIn(t.Context(), fixture.Dir+"/"+source, "dir/", stallMidway))
				}()
				countTempFiles := func() int {
					matches, _ := filepath.Glob(filepath.Join(sandbox.hostDir, "dir", ".berth-*"))
					return len(matches)
				}
				testbed.WaitUntil(t, "the temporary file", func() bool { return countTempFiles() > 0 })
				testbed.Must(t, syscall.Kill(sandbox.guestPID, syscall.SIGKILL))
				close(resume)
				<-result //nolint:errcheck // the call may end before the kill or after it
				fixture.OK("exec", "true")
				testbed.Equal(t, countTempFiles(), 0)
			})
		})
	}
}
