package conformance

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/testbed"
)

//go:embed testdata/fidelity.py
var fidelityScript string

// runFidelityScript runs a command of fidelity.py in a task's sandbox, on a directory below that in which its shell started.
func runFidelityScript(fixture *testbed.Fixture, task, command, directory string) string {
	fixture.T().Helper()
	return fixture.OK("exec", "--task", task, "python3 -c "+shellword.Quote(fidelityScript)+" "+command+" "+directory)
}

// assertSameLines reports the lines that only one of actual and expected has.
func assertSameLines(t *testing.T, operation, actual, expected string) {
	t.Helper()
	actualLines := strings.Split(actual, "\n")
	expectedLines := strings.Split(expected, "\n")
	for _, line := range expectedLines {
		if !slices.Contains(actualLines, line) {
			t.Errorf("after %s, missing: %.700s", operation, line)
		}
	}
	for _, line := range actualLines {
		if !slices.Contains(expectedLines, line) {
			t.Errorf("after %s, unexpected: %.700s", operation, line)
		}
	}
}

// TestSnapshotFidelity is the contract of every snapshot driver.
func TestSnapshotFidelity(t *testing.T) {
	t.Parallel()
	const expectedUse = "['file'] False\nR  source/file -> target/file\n1\n3 ok\n"
	hasSnapshots := func(target testbed.Target) bool {
		return target.Bash && !slices.Contains([]string{"local", "docker-stdio", "daytona"}, target.Name) // daytona shares modal's code
	}
	testbed.EachIf(t, hasSnapshots, func(t *testing.T, fixture *testbed.Fixture) {
		runFidelityScript(fixture, "default", "create", "tree")
		expected := runFidelityScript(fixture, "default", "describe", "tree")
		testbed.Contains(t, expected, "209715200", "allocated_mib=0", "981173106123456789", "user.binary", "'deep'", "'database-wal'")
		fixture.OK("snapshot", "save", "one")
		if size := fstree.MeasureSize(filepath.Join(findSandboxDir(t, fixture), "snapshots")); size > 20<<20 {
			t.Errorf("the snapshot of a sparse file takes %d bytes", size)
		}

		fixture.OK("fork", "--snapshot", "one", "fork")
		assertSameLines(t, "a fork", runFidelityScript(fixture, "fork", "describe", "tree"), expected)
		testbed.Equal(t, runFidelityScript(fixture, "fork", "use", "tree"), expectedUse)
		testbed.Equal(t, runFidelityScript(fixture, "default", "use", "tree"), expectedUse)

		fixture.OK("snapshot", "restore", "one", "--yes")
		assertSameLines(t, "a restore", runFidelityScript(fixture, "default", "describe", "tree"), expected)
	})
}

func TestCopyFidelity(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isOneOf("native", "docker"), func(t *testing.T, fixture *testbed.Fixture) {
		t.Cleanup(func() { testbed.Must(t, fstree.Remove(filepath.Join(fixture.Dir, "tree"))) })
		runFidelityScript(fixture, "default", "create", "tree")
		fixture.OK("cp", ":tree", "tree")
		fixture.OK("cp", "tree", ":copy")
		expected := runFidelityScript(fixture, "default", "describe-copy", "tree")
		assertSameLines(t, "cp of a tree", runFidelityScript(fixture, "default", "describe-copy", "copy"), expected)

		fixture.OK("exec", "mkdir files; cp -a tree/sparse tree/attributes files")
		fixture.OK("cp", ":files/sparse", ":files/attributes", "files/")
		fixture.OK("cp", "files/sparse", "files/attributes", ":copied-files/")
		expected = runFidelityScript(fixture, "default", "describe-copy", "files")
		testbed.Contains(t, expected, "allocated_mib=0", "user.binary")
		assertSameLines(t, "cp of files", runFidelityScript(fixture, "default", "describe-copy", "copied-files"), expected)
	})
}
