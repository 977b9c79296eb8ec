package fstree

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommitStagedDirsResumesAfterEachRename(t *testing.T) {
	for name, contents := range map[string]map[string]string{
		"not started":     {"a": "old", "a.staged": "new"},
		"old renamed":     {"a.replaced": "old", "a.staged": "new"},
		"already renamed": {"a.replaced": "old", "a": "new"},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			for dir, file := range contents {
				if err := os.MkdirAll(filepath.Join(parent, dir, file), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			dir := filepath.Join(parent, "a")
			if err := CommitStagedDirs(dir); err != nil {
				t.Fatal(err)
			}
			if err := RemoveStagingDirs(dir); err != nil {
				t.Fatal(err)
			}
			if paths, _ := filepath.Glob(parent + "/*/*"); len(paths) != 1 || paths[0] != filepath.Join(dir, "new") {
				t.Errorf("expected only a/new, got %q", paths)
			}
		})
	}
}
