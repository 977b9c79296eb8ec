package journal

import (
	"fmt"
	"io/fs"
	"maps"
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

// fixture is a directory of files, and the journal of a guest that changes them.
type fixture struct {
	t       *testing.T
	dir     string
	journal *Journal
}

func newFixture(t *testing.T, files map[string]string) fixture {
	t.Helper()
	f := fixture{t, t.TempDir(), Open(filepath.Join(t.TempDir(), "journal"))}
	for name, content := range files {
		requireNoError(t, f.writeFile(name, content))
	}
	return f
}

func (f fixture) getPath(name string) string { return filepath.Join(f.dir, name) }

func (f fixture) writeFile(name, content string) error {
	return os.WriteFile(f.getPath(name), []byte(content), 0o644)
}

func (f fixture) replaceFile(name, content string) error {
	requireNoError(f.t, f.writeFile("temp", content))
	return os.Rename(f.getPath("temp"), f.getPath(name))
}

// assertRecovers opens the journal as the next guest would, and compares the files with expected. A directory has no content.
func (f fixture) assertRecovers(expected map[string]string) {
	f.t.Helper()
	Open(f.journal.dir)
	actual := map[string]string{}
	requireNoError(f.t, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(f.getPath(name))
		actual[name] = string(content)
		return err
	}))
	delete(actual, ".")
	if !maps.Equal(actual, expected) {
		f.t.Errorf("expected %q, got %q", expected, actual)
	}
	if backups, _ := filepath.Glob(f.journal.dir + "/.berth-*"); len(backups) > 0 {
		f.t.Errorf("the journal still has %q", backups)
	}
}

var initialFiles = map[string]string{"replaced": "old", "overwritten": "old", "deleted": "old", "moved": "old"}

// listSteps begins a transaction on initialFiles. A guest may be killed between any two of its steps.
func (f fixture) listSteps() (*Transaction, []func() error) {
	tx, err := f.journal.Begin()
	requireNoError(f.t, err)
	return tx, []func() error{
		func() error { return tx.PrepareUpdate(f.getPath("replaced"), "old", "new", false) },
		func() error { return f.replaceFile("replaced", "new") },
		func() error { return tx.PrepareUpdate(f.getPath("replaced"), "new", "newer", false) },
		func() error { return f.replaceFile("replaced", "newer") },
		func() error { return tx.PrepareUpdate(f.getPath("overwritten"), "old", "new", true) },
		func() error { return f.writeFile("overwritten", "new") },
		func() error { return tx.Delete(f.getPath("deleted")) },
		func() error { return tx.PrepareCreate(f.getPath("deleted"), "new") },
		func() error { return f.writeFile("deleted", "new") },
		func() error { return tx.MakeDirs(f.getPath("a/b")) },
		func() error { return tx.Move(f.getPath("moved"), f.getPath("a/b/moved")) },
	}
}

func (f fixture) runSteps(steps []func() error) {
	for _, step := range steps {
		requireNoError(f.t, step())
	}
}

func TestUncommittedTransactionIsRolledBack(t *testing.T) {
	_, allSteps := newFixture(t, nil).listSteps()
	for count := range len(allSteps) + 1 {
		t.Run(fmt.Sprint("killed after step ", count), func(t *testing.T) {
			f := newFixture(t, initialFiles)
			_, steps := f.listSteps()
			f.runSteps(steps[:count])
			f.assertRecovers(initialFiles)
		})
	}
}

func TestCommittedTransactionIsKept(t *testing.T) {
	f := newFixture(t, initialFiles)
	tx, steps := f.listSteps()
	f.runSteps(steps)
	requireNoError(t, os.Rename(tx.logPath, filepath.Join(f.journal.dir, committedName))) // killed before it removed the backups
	f.assertRecovers(map[string]string{"replaced": "newer", "overwritten": "new", "deleted": "new", "a": "", "a/b": "", "a/b/moved": "old"})
}

func TestRollbackKeepsLaterEdits(t *testing.T) {
	f := newFixture(t, initialFiles)
	_, steps := f.listSteps()
	f.runSteps(steps)
	for _, name := range []string{"replaced", "overwritten", "deleted"} {
		requireNoError(t, f.writeFile(name, "edited"))
	}
	f.assertRecovers(map[string]string{"replaced": "edited", "overwritten": "edited", "deleted": "edited", "moved": "old"})
}

func TestTempFileIsRemovedWithItsDirectories(t *testing.T) {
	f := newFixture(t, nil)
	released := f.journal.AcquireSlot()
	f.journal.AcquireSlot().RecordTemp(f.getPath("a/temp\xff"), []string{f.getPath("a")})
	released.RecordTemp(f.getPath("kept/temp"), []string{f.getPath("kept")})
	released.Release()
	requireNoError(t, os.Mkdir(f.getPath("kept"), 0o755))
	requireNoError(t, os.Mkdir(f.getPath("a"), 0o755))
	if f.writeFile("a/temp\xff", "partial") != nil {
		t.Skip("the file system takes only UTF-8 names")
	}
	f.assertRecovers(map[string]string{"kept": ""})
}

func TestInterruptedOverwriteIsCompletedUnlessEditedLater(t *testing.T) {
	for age, expected := range map[time.Duration]string{0: "new", time.Hour: "partial"} {
		f := newFixture(t, map[string]string{"temp": "new", "file": "old"})
		requireNoError(t, f.journal.AcquireSlot().Overwrite(f.getPath("file"), f.getPath("temp")))
		requireNoError(t, f.writeFile("file", "partial"))
		requireNoError(t, os.Chtimes(f.getPath("file"), time.Time{}, time.Now().Add(age)))
		f.assertRecovers(map[string]string{"file": expected})
	}
}
