package projectcopy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/wire/worktree"
)

// An apply writes the new files into a staging directory in the project, and then only renames: each old file into the staging
// directory, and each new one out of it. Renaming the next baseline commits it. Until then, the journal says how to undo it.
// A watchdog does that after a kill, and the next call does if the watchdog died too. Undoing writes no data, so it works on a full disk.

// afterStep is called between the steps of an apply and of its recovery. Tests kill the process there.
var afterStep = func() {}

type journal struct {
	ProjectDir []byte `json:"project_dir"`
	// StagingDir is relative to ProjectDir.
	StagingDir string `json:"staging_dir"`
	// Steps is empty until the new files are staged.
	Steps []journalStep `json:"-"`
}

type journalStep struct {
	Path []byte `json:"path"`
	// NewDigest is the SHA-256 of the new file, which a deletion lacks.
	NewDigest []byte `json:"new_digest,omitempty"`
	// CreatedDirs lists the directories that no earlier step needs, outermost first.
	CreatedDirs [][]byte `json:"created_dirs,omitempty"`
}

func (j journal) getOldPath(index int) string { return j.StagingDir + "/old-" + strconv.Itoa(index) }
func (j journal) getNewPath(index int) string { return j.StagingDir + "/new-" + strconv.Itoa(index) }

// concurrentChangeError is the path of a file that changed on the host after it was merged.
type concurrentChangeError string

func (e concurrentChangeError) Error() string { return string(e) + " changed during the apply" }

// lockProject keeps the applies of several sandboxes to one project from interleaving.
func lockProject(ctx context.Context, dir string) (unlock func(), err error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	// Where directories cannot be locked, as on NFS, an apply still notices each file that another has changed.
	_, _ = lock.TryLockContext(ctx, 10*time.Millisecond)
	if err := ctx.Err(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// saveJournalFile writes value to journalName or stepsName.
func (s Store) saveJournalFile(name string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the journal: %w", err)
	}
	defer afterStep()
	return s.writeFile(name, content)
}

// commitUpdates writes updates to the project and saves the baseline, or does neither.
func (o *operation) commitUpdates(ctx context.Context, root *worktree.Root, updates []change) error {
	stopWatchdog, err := startWatchdog(o.Copy)
	if err != nil {
		return err
	}
	defer stopWatchdog()
	if err := o.saveBaseline(nextBaselineName); err != nil {
		return err
	}
	record := journal{ProjectDir: []byte(o.Source.Dir), StagingDir: worktree.TempPrefix + rand.Text()}
	if err := o.Store.saveJournalFile(journalName, record); err != nil {
		return err
	}
	err = o.stageAndSwap(ctx, root, &record, updates)
	if err == nil {
		err = os.Rename(o.Store.getPath(nextBaselineName), o.Store.getPath(baselineName))
		afterStep()
	}
	if _, recoveryErr := o.Store.finishJournal(root, record, o.Notify); recoveryErr != nil {
		return fmt.Errorf("the apply is incomplete, and the next call tries to finish it: %w", recoveryErr)
	}
	return err
}

func (o *operation) stageAndSwap(ctx context.Context, root *worktree.Root, record *journal, updates []change) error {
	steps, err := stageUpdates(ctx, root, *record, updates)
	if err != nil {
		return err
	}
	if err := o.Store.saveJournalFile(stepsName, steps); err != nil {
		return err
	}
	record.Steps = steps
	for i, update := range updates {
		if update.base.mode != 0 {
			if err := moveAside(root, update, record.getOldPath(i)); err != nil {
				return err
			}
			afterStep()
		}
		if update.next.isFile() {
			if err := root.Rename(record.getNewPath(i), update.path, false); errors.Is(err, fs.ErrExist) {
				return concurrentChangeError(update.path)
			} else if err != nil {
				return err
			}
			afterStep()
		}
	}
	return nil
}

func stageUpdates(ctx context.Context, root *worktree.Root, record journal, updates []change) (steps []journalStep, err error) {
	stagingDir := filepath.Join(string(record.ProjectDir), record.StagingDir)
	if err := os.Mkdir(stagingDir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(stagingDir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return nil, err
	}
	isChecked := map[string]bool{}
	for i, update := range updates {
		steps = append(steps, journalStep{Path: []byte(update.path)})
		if !update.next.isFile() {
			continue
		}
		if _, err := update.next.create(root, record.getNewPath(i)); err != nil {
			return nil, fmt.Errorf("stage %s: %w", update.path, err)
		}
		digest, err := update.next.computeDigest()
		if err != nil {
			return nil, err
		}
		steps[i].NewDigest = []byte(digest)
		for _, dir := range listParents(update.path) {
			if isChecked[dir] {
				continue
			}
			isChecked[dir] = true
			if entry, err := root.Stat(dir); err != nil {
				return nil, err
			} else if !entry.IsDir() {
				steps[i].CreatedDirs = append(steps[i].CreatedDirs, []byte(dir))
			}
		}
		afterStep()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// moveAside renames the path of update, and then checks that it has what the merge was computed from.
// In that order, no write by name can fall between the check and the replacement.
func moveAside(root *worktree.Root, update change, oldPath string) error {
	if err := root.Rename(update.path, oldPath, true); worktree.IsAbsent(err) {
		return concurrentChangeError(update.path)
	} else if err != nil {
		return err
	}
	moved, digest, err := digestFile(root, oldPath)
	if err != nil {
		return err
	}
	expectedDigest, err := update.base.computeDigest()
	isUnchanged := normalizeMode(moved.Mode) == normalizeMode(update.base.mode) && digest == expectedDigest
	if err == nil && isUnchanged && moved.IsDir() {
		var files []string
		files, err = hostTree{root: root}.listFiles(oldPath)
		isUnchanged = len(files) == 0
	}
	if err == nil && !isUnchanged {
		return concurrentChangeError(update.path)
	}
	return err
}

// loadJournalFile leaves value as it is if the file does not exist.
func (s Store) loadJournalFile(name string, value any) error {
	content, err := os.ReadFile(s.getPath(name))
	if err == nil {
		err = json.Unmarshal(content, value)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the journal %s: %w", s.getPath(name), err)
	}
	return nil
}

// loadJournal returns nil if there is none.
func (s Store) loadJournal() (record *journal, err error) {
	if err := s.loadJournalFile(journalName, &record); err != nil || record == nil {
		return nil, err
	}
	if err := s.loadJournalFile(stepsName, &record.Steps); err != nil {
		return nil, err
	}
	return record, nil
}

// Recover undoes an apply that was killed before its commit, and cleans up after any other. notify may be nil.
func (s Store) Recover(notify func(notice string)) error {
	record, err := s.loadJournal()
	if record == nil {
		return err
	}
	unlock, err := lockProject(context.Background(), string(record.ProjectDir))
	if err != nil {
		return err
	}
	defer unlock()
	if record, err = s.loadJournal(); record == nil { // the watchdog may have finished it meanwhile
		return err
	}
	if notify == nil {
		notify = func(string) {}
	}
	root, err := worktree.OpenRoot(string(record.ProjectDir))
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.RemoveAll(s.getPath(stepsName)); err != nil {
			return err
		}
		return os.Remove(s.getPath(journalName))
	}
	if err != nil {
		return err
	}
	defer root.Close()
	isUndone, err := s.finishJournal(root, *record, notify)
	if err != nil {
		return fmt.Errorf("undo an interrupted apply to %s: %w", record.ProjectDir, err)
	}
	if isUndone {
		notify("an interrupted `berth apply` was undone; run it again")
	}
	return nil
}

// finishJournal undoes the steps of record unless the apply was committed, and then deletes the staging directory and the journal.
func (s Store) finishJournal(root *worktree.Root, record journal, notify func(string)) (isUndone bool, err error) {
	isUndone = s.hasFile(nextBaselineName)
	for i, step := range slices.Backward(record.Steps) {
		if isUndone {
			if err := undoStep(root, record, i, notify); err != nil {
				return false, err
			}
			afterStep()
		} else if step.NewDigest == nil {
			root.RemoveEmptyParents(string(step.Path))
		}
	}
	// Without its staged files, a step would look as if it had been done.
	if err := os.RemoveAll(s.getPath(stepsName)); err != nil {
		return false, err
	}
	afterStep()
	if err := os.RemoveAll(filepath.Join(string(record.ProjectDir), record.StagingDir)); err != nil {
		return false, err
	}
	afterStep()
	return isUndone, os.Remove(s.getPath(journalName))
}

// undoStep may be repeated. It leaves a file alone that the user has edited since the step.
func undoStep(root *worktree.Root, record journal, index int, notify func(string)) error {
	step := record.Steps[index]
	name := string(step.Path)
	staged, err := root.Stat(record.getNewPath(index))
	if err != nil {
		return err
	}
	old, err := root.Stat(record.getOldPath(index))
	if err != nil {
		return err
	}
	if step.NewDigest != nil && staged.Mode == 0 {
		current, digest, err := digestFile(root, name)
		if err != nil {
			return err
		}
		if !current.IsFile() || digest != string(step.NewDigest) {
			notify(name + " was changed after an interrupted apply had written it, and is left as it is")
			return nil
		}
		if err := root.Rename(name, record.getNewPath(index), true); err != nil {
			return err
		}
		afterStep()
	}
	for _, dir := range slices.Backward(step.CreatedDirs) {
		root.RemoveEmptyDir(string(dir))
	}
	if old.Mode == 0 {
		return nil
	}
	err = root.Rename(record.getOldPath(index), name, false)
	if errors.Is(err, fs.ErrExist) || worktree.IsAbsent(err) {
		backupName := filepath.Base(name) + ".berth-" + rand.Text()[:6]
		notify(name + " was replaced during an interrupted apply; its earlier version is " + backupName + ", at the top of the project")
		return root.Rename(record.getOldPath(index), backupName, false)
	}
	return err
}
