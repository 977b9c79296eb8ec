package files

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/wire/worktree"
)

func TestUpdateThatCannotStageItsLastFileChangesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "existing")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	root, err := worktree.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	var input []byte
	for _, name := range []string{"existing", "added/nested/file", "truncated"} {
		input = worktree.AppendEntry(input, worktree.Entry{Path: name, Mode: worktree.TypeRegular | 0o644, Size: 3})
		input = append(input, "new"...)
	}
	_, err = updateProjectFiles(root, bufio.NewReader(bytes.NewReader(input[:len(input)-1])), true)
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if err == nil || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got the error %v, the content %q and the entries %v, expected an error and no change", err, content, entries)
	}
}
