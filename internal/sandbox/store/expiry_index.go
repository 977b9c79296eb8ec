package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// expiryIndexPrefix starts the name of an ExpiryIndex. No sandbox's directory starts with a dot.
const expiryIndexPrefix = ".expiry-"

// ExpiryIndex is a directory with an empty file for each deadline of a profile, so that no record is read to find the next.
// An entry is created before its record is saved and deleted afterwards, so a kill leaves a stale entry and never a missing one.
type ExpiryIndex struct {
	Home    config.Home
	BaseDir string
}

// ExpiryEntry is one entry of an ExpiryIndex.
type ExpiryEntry struct {
	// DirName is the name of the sandbox's directory.
	DirName        string
	DeadlineMillis int64
}

// GetExpiryIndex returns the index of the identity's profile.
func (id Identity) GetExpiryIndex() ExpiryIndex {
	return ExpiryIndex{Home: id.Home, BaseDir: id.BaseDir}
}

// getPath depends on the state root as Identity.Dir does, since several may share BaseDir.
func (x ExpiryIndex) getPath() string {
	if fstree.IsWithin(x.BaseDir, x.Home.Root) {
		return filepath.Join(x.BaseDir, expiryIndexPrefix+"index")
	}
	return filepath.Join(x.BaseDir, expiryIndexPrefix+hashParts(x.Home.Root))
}

func (x ExpiryIndex) getEntryPath(entry ExpiryEntry) string {
	return filepath.Join(x.getPath(), strconv.FormatInt(entry.DeadlineMillis, 10)+"_"+entry.DirName)
}

// TryLock returns the index's directory with its lock, which lasts until every copy of the descriptor is closed.
// It returns nil if there is no index, or if the lock is held.
func (x ExpiryIndex) TryLock() *os.File {
	dir, err := os.Open(x.getPath())
	if err != nil {
		return nil
	}
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		_ = dir.Close()
		return nil
	}
	return dir
}

// IsSameDirectory reports whether lock, from TryLock, is still the index's directory.
func (x ExpiryIndex) IsSameDirectory(lock *os.File) bool {
	lockedInfo, _ := lock.Stat()
	namedInfo, _ := os.Stat(x.getPath())
	return os.SameFile(lockedInfo, namedInfo)
}

// ListEntries returns the entries, in no order.
func (x ExpiryIndex) ListEntries() ([]ExpiryEntry, error) {
	files, err := os.ReadDir(x.getPath())
	if err != nil {
		return nil, fmt.Errorf("list the sandboxes' deadlines: %w", err)
	}
	var entries []ExpiryEntry
	for _, file := range files {
		number, dirName, _ := strings.Cut(file.Name(), "_")
		if deadline, err := strconv.ParseInt(number, 10, 64); err == nil && dirName != "" {
			entries = append(entries, ExpiryEntry{DirName: dirName, DeadlineMillis: deadline})
		}
	}
	return entries, nil
}

// RemoveIfEmpty deletes the index unless it has an entry, and reports whether it did.
// The expirer exits by this deletion, so it cannot miss a new entry.
func (x ExpiryIndex) RemoveIfEmpty() bool { return os.Remove(x.getPath()) == nil }

// WithRecord runs expire with the lock of entry's sandbox held, and then deletes entry. It omits expire if entry is stale.
// If the lock is held, it does nothing.
func (x ExpiryIndex) WithRecord(ctx context.Context, entry ExpiryEntry, expire func(*Record) error) error {
	dir := filepath.Join(x.BaseDir, entry.DirName)
	unlock, err := tryLockDir(ctx, x.BaseDir, dir)
	if unlock == nil {
		return err
	}
	defer unlock()
	record, err := readRecordIn(dir)
	if err != nil {
		return err
	}
	if record != nil && record.Expiry.Deadline.UnixMilli() == entry.DeadlineMillis {
		record.Bind(Identity{Home: x.Home, BaseDir: x.BaseDir, Task: string(record.Task), Mount: string(record.Mount)})
		if record.Sandbox.Dir != dir { // a move was interrupted, and the task's next use repairs the record
			return fmt.Errorf("the record in %s is that of %s", dir, record.Sandbox.Dir)
		}
		if !record.Expiry.IsDue() { // the clock was set back
			return nil
		}
		if err := expire(record); err != nil {
			return err
		}
	}
	_ = os.Remove(x.getEntryPath(entry)) // expire usually has
	return nil
}

func (id Identity) getExpiryEntryPath(deadline time.Time) string {
	return id.GetExpiryIndex().getEntryPath(ExpiryEntry{DirName: filepath.Base(id.Dir()), DeadlineMillis: deadline.UnixMilli()})
}

// addDeadline adds an entry to the index, unless deadline is zero.
func (id Identity) addDeadline(deadline time.Time) error {
	if deadline.IsZero() {
		return nil
	}
	path := id.getExpiryEntryPath(deadline)
	err := os.WriteFile(path, nil, 0o600)
	for errors.Is(err, fs.ErrNotExist) { // the expirer deletes an empty index
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			break
		}
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return fmt.Errorf("store the sandbox's deadline: %w", err)
	}
	return nil
}

func (id Identity) removeDeadline(deadline time.Time) {
	if !deadline.IsZero() {
		_ = os.Remove(id.getExpiryEntryPath(deadline)) // or the expirer does, at that time
	}
}

// decodeDeadline returns the deadline of an encoded record, which may be empty.
func decodeDeadline(data []byte) time.Time {
	var record struct {
		Expiry Expiry `json:"expiry"`
	}
	_ = json.Unmarshal(data, &record) // a damaged record has none
	return record.Expiry.Deadline
}
