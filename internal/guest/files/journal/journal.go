// Package journal records changes to files before they are made, so that the next guest
// can finish or undo those of a guest that was killed. It does not sync, so it covers
// the death of a process and not that of the machine.
package journal

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/wire/archive"
)

// The names of the files in a journal's directory. Each ends with the version of its format.
const (
	slotPrefix = "write-1-"
	// pendingName is the log of a transaction, which a rename to committedName commits.
	pendingName   = "pending-1"
	committedName = "committed-1"
)

const (
	maxIdleSlots = 4
	// maxOverwriteDuration tells an interrupted overwrite from a file that someone has changed since.
	maxOverwriteDuration = time.Minute
)

// Journal is a directory that outlives the guest.
type Journal struct {
	dir       string
	idleSlots chan *Slot
	slotCount atomic.Uint64
}

// Open returns the journal in dir, after recovering from what the last guest left there.
// What cannot be recovered, as on a mount that is gone, is dropped.
func Open(dir string) *Journal {
	j := &Journal{dir: dir, idleSlots: make(chan *Slot, maxIdleSlots)}
	entries, _ := os.ReadDir(dir)
	if len(entries) == 0 {
		return j
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), slotPrefix) {
			recoverSlot(filepath.Join(dir, entry.Name()))
		}
	}
	if t, err := j.readTransaction(committedName); err == nil {
		t.removeBackups()
	}
	if t, err := j.readTransaction(pendingName); err == nil {
		_ = t.Rollback()
	}
	return j
}

// createFile opens an empty file in the journal's directory, which it makes if need be.
func (j *Journal) createFile(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	f, err := os.OpenFile(filepath.Join(j.dir, name), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(j.dir, 0o700); err == nil {
			f, err = os.OpenFile(filepath.Join(j.dir, name), flags, 0o600)
		}
	}
	return f, err
}

// Slot records one write in progress. Slots are reused, so a record costs one system call.
// Recording is best effort: a full journal disk must not prevent a write elsewhere.
type Slot struct {
	journal *Journal
	file    *os.File
	// mustClear means that the record would do harm if it were recovered after the write.
	mustClear bool
}

// slotRecord holds paths as bytes, since they need not be UTF-8.
type slotRecord struct {
	// Temp, which may be a directory, is deleted, and then each of Dirs that is empty.
	Temp []byte   `json:"temp,omitempty"`
	Dirs [][]byte `json:"dirs,omitempty"`
	// Source is copied over Target first.
	Source []byte `json:"source,omitempty"`
	Target []byte `json:"target,omitempty"`
}

// AcquireSlot returns a slot, which must be released.
func (j *Journal) AcquireSlot() *Slot {
	select {
	case slot := <-j.idleSlots:
		return slot
	default:
		return &Slot{journal: j}
	}
}

// RecordTemp records that the file temp, and the directories dirs for it, outermost first, are about to be created.
func (s *Slot) RecordTemp(temp string, dirs []string) {
	record := slotRecord{Temp: []byte(temp)}
	for _, dir := range dirs {
		record.Dirs = append(record.Dirs, []byte(dir))
	}
	s.write(record)
}

// Overwrite copies the temporary file source into target, in place. Recovery completes the copy, and deletes source.
func (s *Slot) Overwrite(target, source string) error {
	s.write(slotRecord{Temp: []byte(source), Source: []byte(source), Target: []byte(target)})
	return overwriteFile(target, source)
}

// write replaces the record. The end of a longer one may follow it, and is not read.
func (s *Slot) write(record slotRecord) {
	if s.file == nil {
		s.file, _ = s.journal.createFile(slotPrefix + strconv.FormatUint(s.journal.slotCount.Add(1), 10))
	}
	if s.file != nil {
		data, _ := json.Marshal(record) // bytes always encode
		_, _ = s.file.WriteAt(data, 0)
		s.mustClear = record.Dirs != nil || record.Source != nil
	}
}

// Release ends the write, whose temporary file has been renamed or deleted.
func (s *Slot) Release() {
	if s.mustClear {
		s.write(slotRecord{})
	}
	select {
	case s.journal.idleSlots <- s:
	default:
		if s.file != nil {
			_ = s.file.Close()
			_ = os.Remove(s.file.Name())
		}
	}
}

func recoverSlot(path string) {
	defer func() { _ = os.Remove(path) }()
	f, err := openRegular(path)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	var record slotRecord
	info, err := f.Stat()
	if err != nil || json.NewDecoder(f).Decode(&record) != nil {
		return
	}
	if target, err := os.Stat(string(record.Target)); err == nil && target.ModTime().Sub(info.ModTime()) < maxOverwriteDuration {
		now := time.Now()
		_ = os.Chtimes(path, now, now) // this attempt may be killed too
		_ = overwriteFile(string(record.Target), string(record.Source))
	}
	if parent, err := os.OpenRoot(filepath.Dir(string(record.Temp))); err == nil {
		if len(record.Temp) > 0 {
			_ = archive.RemoveAll(parent, filepath.Base(string(record.Temp)))
		}
		_ = parent.Close()
	}
	var dirs []string
	for _, dir := range record.Dirs {
		dirs = append(dirs, string(dir))
	}
	RemoveEmptyDirs(dirs)
}
