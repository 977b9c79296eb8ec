package pendingfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// assertOnlyFile checks that path has the expected content, and that its directory has no other entry.
func assertOnlyFile(t *testing.T, path, expected string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	requireNoError(t, err)
	content, err := os.ReadFile(path)
	requireNoError(t, err)
	if len(entries) != 1 || string(content) != expected {
		t.Errorf("got the entries %v and the content %q, expected one file with %q", entries, content, expected)
	}
}

func TestFileHasNoNameUntilCommit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "output")
	requireNoError(t, os.WriteFile(path, []byte("old"), 0o600))
	file, err := Create(path)
	requireNoError(t, err)
	_, err = file.WriteString("new")
	requireNoError(t, err)
	modTime := time.Unix(1_000_000_000, 5)
	requireNoError(t, file.SetModTime(modTime))
	assertOnlyFile(t, path, "old") // which is what a kill would leave

	requireNoError(t, file.Commit())
	file.Discard()
	assertOnlyFile(t, path, "new")
	info, err := os.Stat(path)
	requireNoError(t, err)
	if !info.ModTime().Equal(modTime) {
		t.Errorf("got the time %v, expected %v", info.ModTime(), modTime)
	}
}

func TestFailedCommitLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "output")
	file, err := Create(path)
	requireNoError(t, err)
	requireNoError(t, os.Mkdir(path, 0o700))
	if file.Commit() == nil {
		t.Error("Commit replaced a directory")
	}
	file.Discard()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("got the entries %v, expected only the directory", entries)
	}
}
