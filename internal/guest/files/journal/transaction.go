package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/berth/berth/internal/wire/archive"
)

// The operations that an undo log records.
const (
	opMkdir  = "mkdir"
	opCreate = "create"
	opMove   = "move"
	// opDelete moves the file to its backup.
	opDelete = "delete"
	// opReplace has a hard link to the old file for its backup, and opOverwrite has a copy.
	opReplace   = "replace"
	opOverwrite = "overwrite"
)

// logEntry is written before its operation, which therefore may not have happened.
type logEntry struct {
	Op     string `json:"op"`
	Path   []byte `json:"path"`
	From   []byte `json:"from,omitempty"`
	Backup []byte `json:"backup,omitempty"`
	// Hash is that of the content that the operation writes. A file with any other
	// was not written yet, or has been changed by someone else, and is left as it is.
	Hash uint64 `json:"hash,omitempty"`
	// offset is where the entry starts in the log.
	offset int64
}

// Transaction is a series of changes that ends with Commit or Rollback. A journal has one at a time.
type Transaction struct {
	journal *Journal
	logPath string
	log     *os.File
	logSize int64
	entries []logEntry
}

// Begin starts a transaction.
func (j *Journal) Begin() (*Transaction, error) {
	log, err := j.createFile(pendingName)
	if err != nil {
		return nil, fmt.Errorf("create the undo log: %w", err)
	}
	return &Transaction{journal: j, logPath: log.Name(), log: log}, nil
}

func (j *Journal) readTransaction(name string) (*Transaction, error) {
	t := &Transaction{journal: j, logPath: filepath.Join(j.dir, name)}
	f, err := openRegular(t.logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	for decoder := json.NewDecoder(f); ; {
		entry := logEntry{offset: decoder.InputOffset()}
		if decoder.Decode(&entry) != nil { // the end, or a partial entry whose operation never began
			return t, nil
		}
		t.entries = append(t.entries, entry)
	}
}

func (t *Transaction) appendEntry(entry logEntry) error {
	entry.offset = t.logSize
	data, _ := json.Marshal(entry) // bytes and numbers always encode
	if _, err := t.log.Write(data); err != nil {
		return fmt.Errorf("write the undo log: %w", err)
	}
	t.logSize += int64(len(data))
	t.entries = append(t.entries, entry)
	return nil
}

// MakeDirs creates dir and its missing parents.
func (t *Transaction) MakeDirs(dir string) error {
	for _, missing := range ListMissingDirs(dir) {
		if err := t.appendEntry(logEntry{Op: opMkdir, Path: []byte(missing)}); err != nil {
			return err
		}
	}
	return os.MkdirAll(dir, 0o777)
}

// PrepareCreate is called before the caller creates path with content.
func (t *Transaction) PrepareCreate(path, content string) error {
	return t.appendEntry(logEntry{Op: opCreate, Path: []byte(path), Hash: hashString(content)})
}

// PrepareUpdate is called before the caller changes path from oldContent to newContent:
// with inPlace by overwriting it, and otherwise by renaming a file over it.
func (t *Transaction) PrepareUpdate(path, oldContent, newContent string, inPlace bool) error {
	entry := logEntry{Op: opReplace, Path: []byte(path), Hash: hashString(newContent)}
	if !inPlace {
		entry.Backup = []byte(filepath.Join(filepath.Dir(path), archive.TempName()))
		if err := t.appendEntry(entry); err != nil {
			return err
		}
		// With a link, a rollback needs no disk space. A mount point cannot be linked, nor can a file on some file systems.
		if os.Link(path, string(entry.Backup)) == nil {
			return nil
		}
	}
	entry.Op = opOverwrite
	entry.Backup = []byte(filepath.Join(t.journal.dir, archive.TempName()))
	if err := t.appendEntry(entry); err != nil {
		return err
	}
	return os.WriteFile(string(entry.Backup), []byte(oldContent), 0o600)
}

// Move renames from to path, which does not exist.
func (t *Transaction) Move(from, path string) error {
	if err := t.appendEntry(logEntry{Op: opMove, Path: []byte(path), From: []byte(from)}); err != nil {
		return err
	}
	return os.Rename(from, path)
}

// Delete deletes the file at path.
func (t *Transaction) Delete(path string) error {
	backup := filepath.Join(filepath.Dir(path), archive.TempName())
	if err := t.appendEntry(logEntry{Op: opDelete, Path: []byte(path), Backup: []byte(backup)}); err != nil {
		return err
	}
	return os.Rename(path, backup)
}

// Commit makes the changes permanent. If it fails, the caller rolls back.
func (t *Transaction) Commit() error {
	committed := filepath.Join(t.journal.dir, committedName)
	if err := os.Rename(t.logPath, committed); err != nil {
		return fmt.Errorf("commit the undo log: %w", err)
	}
	t.logPath = committed
	t.removeBackups()
	return nil
}

func (t *Transaction) removeBackups() {
	for _, entry := range t.entries {
		if entry.Backup != nil {
			_ = syscall.Unlink(string(entry.Backup))
		}
	}
	t.removeLog()
}

func (t *Transaction) removeLog() {
	if t.log != nil {
		_ = t.log.Close()
	}
	_ = os.Remove(t.logPath)
}

// Rollback undoes the changes, last first. A backup that cannot be put back is kept, and named in the error.
func (t *Transaction) Rollback() (err error) {
	for _, entry := range slices.Backward(t.entries) {
		err = errors.Join(err, t.undoEntry(entry))
		// If this rollback is killed, the next must not undo an entry again once an earlier one has been undone.
		_ = os.Truncate(t.logPath, entry.offset)
	}
	t.removeLog()
	return err
}

func (t *Transaction) undoEntry(entry logEntry) error {
	path := string(entry.Path)
	backup := string(entry.Backup)
	var err error
	switch {
	case entry.Op == opMkdir:
		RemoveEmptyDirs([]string{path})
	case entry.Op == opCreate && hasHash(path, entry.Hash):
		err = os.Remove(path)
	case entry.Op == opMove && pathExists(path) && !pathExists(string(entry.From)):
		err = os.Rename(path, string(entry.From))
	case !pathExists(backup):
	case entry.Op == opDelete && !pathExists(path), entry.Op == opReplace && hasHash(path, entry.Hash):
		err = os.Rename(backup, path)
	case entry.Op == opOverwrite && hasHash(path, entry.Hash):
		slot := t.journal.AcquireSlot()
		defer slot.Release()
		if err := slot.Overwrite(path, backup); err != nil {
			return fmt.Errorf("copy %s to %s: %w", backup, path, err)
		}
		err = os.Remove(backup)
	default:
		err = os.Remove(backup)
	}
	return err
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func hashString(content string) uint64 {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, content)
	return hash.Sum64()
}

func hasHash(path string, expected uint64) bool {
	f, err := openRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	hash := fnv.New64a()
	_, err = io.Copy(hash, f)
	return err == nil && hash.Sum64() == expected
}
