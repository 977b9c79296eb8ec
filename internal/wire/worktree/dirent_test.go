package worktree

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestReadDirListsNamesAndTypesEachTime(t *testing.T) {
	dir := t.TempDir()
	expected := map[string]uint32{"subdir": TypeDir, "link": TypeSymlink}
	err := errors.Join(os.Mkdir(filepath.Join(dir, "subdir"), 0o700), os.Symlink("subdir", filepath.Join(dir, "link")))
	const nameLength = 200
	for index := range 2 * direntBufferSize / nameLength {
		name := fmt.Sprintf("%0*d", nameLength, index)
		expected[name] = TypeRegular
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	root, err := OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for range 2 {
		children, err := root.ReadDir("")
		actual := map[string]uint32{}
		for _, child := range children {
			actual[child.Path] = child.Mode
		}
		if err != nil || len(children) != len(expected) || !maps.Equal(actual, expected) {
			t.Fatalf("ReadDir returned %d entries and %v, expected %d with their types", len(children), err, len(expected))
		}
	}
	untyped := []Entry{{Path: "link"}, {Path: "deleted"}}
	if err := root.resolveUnknownTypes("", untyped); err != nil || !untyped[0].IsSymlink() || untyped[1].Mode != 0 {
		t.Errorf("resolveUnknownTypes gave %+v and %v, expected a symbolic link and an absent path", untyped, err)
	}
}
