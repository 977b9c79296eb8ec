package rename

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func writeFiles(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for path, content := range files {
		path = filepath.Join(root, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func readFiles(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	rootFS := os.DirFS(root)
	err := fs.WalkDir(rootFS, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(rootFS, path)
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func recoverFrom(t *testing.T, stagingPath string) *Supervisor {
	t.Helper()
	renames := &Supervisor{StateDir: t.TempDir()}
	if err := os.Symlink(stagingPath, renames.getJournalPath()); err != nil {
		t.Fatal(err)
	}
	renames.Recover()
	return renames
}

func TestRecoverMakesADirectoryWhole(t *testing.T) {
	const staging = stagingPrefix + "x"
	expected := map[string]string{"src/a": "1", "src/lib/b": "2", "src/lib/c": "3"}
	for name, files := range map[string]map[string]string{
		"before staging": expected,
		"partly moved":   {staging + "/src/a": "1", staging + "/src/lib/b": "2", "src/lib/c": "3"},
		"wholly moved":   {staging + "/src/a": "1", staging + "/src/lib/b": "2", staging + "/src/lib/c": "3"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			writeFiles(t, root, files)
			renames := recoverFrom(t, filepath.Join(root, staging))
			if actual := readFiles(t, root); !maps.Equal(actual, expected) {
				t.Errorf("files %v, expected %v", actual, expected)
			}
			for _, path := range []string{filepath.Join(root, staging), renames.getJournalPath()} {
				if _, err := os.Lstat(path); err == nil {
					t.Errorf("%s remains", path)
				}
			}
		})
	}
}

func TestRecoverIgnoresAJournalThatNamesAnotherDirectory(t *testing.T) {
	root := t.TempDir()
	expected := map[string]string{"private/a": "1", stagingPrefix + "shared/b": "2"}
	writeFiles(t, root, expected)
	if err := os.Chmod(filepath.Join(root, stagingPrefix+"shared"), 0o777); err != nil {
		t.Fatal(err)
	}
	recoverFrom(t, filepath.Join(root, "private"))
	recoverFrom(t, filepath.Join(root, stagingPrefix+"shared"))
	if actual := readFiles(t, root); !maps.Equal(actual, expected) {
		t.Errorf("files %v, expected %v", actual, expected)
	}
}
