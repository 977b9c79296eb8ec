package restore

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path"
	"testing"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// createDirectory returns a directory with files, which maps paths to contents.
func createDirectory(t *testing.T, files map[string]string, excluded ...string) Directory {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	for name, content := range files {
		requireNoError(t, root.MkdirAll(path.Dir(name), 0o755))
		requireNoError(t, root.WriteFile(name, []byte(content), 0o644))
	}
	return Directory{Root: root, Excluded: excluded}
}

func assertFiles(t *testing.T, d Directory, expected map[string]string) {
	t.Helper()
	actual := map[string]string{}
	requireNoError(t, fs.WalkDir(d.Root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if content, err := d.Root.ReadFile(name); err == nil {
			actual[name] = string(content)
		}
		return err
	}))
	if !maps.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func saveFiles(t *testing.T, files map[string]string) []byte {
	t.Helper()
	var saved bytes.Buffer
	requireNoError(t, createDirectory(t, files).Save(&saved))
	return saved.Bytes()
}

func assertCommit(t *testing.T, d Directory, snapshotID string, expected bool) {
	t.Helper()
	if isCommitted, err := d.Commit(snapshotID, true); err != nil || isCommitted != expected {
		t.Fatalf("Commit returned %t, %v", isCommitted, err)
	}
}

func TestCommitLeavesExcludedPathsUnchanged(t *testing.T) {
	saved := saveFiles(t, map[string]string{"a/mount/file": "saved", "a/file": "saved", "b": "saved", "late/file": "saved"})
	d := createDirectory(t, map[string]string{"a/mount/own": "own", "a/later": "", "b/mount": "own", "late/own": "own"}, "a/mount", "b/mount")
	requireNoError(t, d.Stage(bytes.NewReader(saved), "id"))
	d.Excluded = append(d.Excluded, "late") // it was mounted after Stage
	assertCommit(t, d, "id", true)
	assertFiles(t, d, map[string]string{"a/mount/own": "own", "a/file": "saved", "b/mount": "own", "late/own": "own"})
}

func TestFailedStageChangesNothing(t *testing.T) {
	saved := saveFiles(t, map[string]string{"a/file": "saved"})
	d := createDirectory(t, map[string]string{"file": "current"})
	if err := d.Stage(bytes.NewReader(saved[:len(saved)-1024]), "id"); err == nil {
		t.Error("a truncated archive was staged")
	}
	assertFiles(t, d, map[string]string{"file": "current"})
}

func TestCommitRejectsTreeThatIsNotTheSnapshot(t *testing.T) {
	files := map[string]string{"a/file": "saved", "b": "saved"}
	saved := saveFiles(t, files)
	for name, change := range map[string]func(Directory) error{
		"a process deleted a staged file": func(d Directory) error { return d.Root.Remove(stagedTree + "/a/file") },
		"a commit was interrupted":        func(d Directory) error { return d.Root.Remove(stagedMarker) },
		"another snapshot is staged":      func(d Directory) error { return d.Stage(bytes.NewReader(saved), "other") },
	} {
		t.Run(name, func(t *testing.T) {
			d := createDirectory(t, map[string]string{"later": ""})
			requireNoError(t, d.Stage(bytes.NewReader(saved), "id"))
			requireNoError(t, change(d))
			assertCommit(t, d, "id", false)
			requireNoError(t, d.Stage(bytes.NewReader(saved), "id"))
			assertCommit(t, d, "id", true)
			assertFiles(t, d, files)
		})
	}
}
