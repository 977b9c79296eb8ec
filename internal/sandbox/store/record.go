package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/workspace"
)

const (
	recordName = "sandbox.json"
	// recordFormat is the version of new records. Format 1 has the same fields, and its sandbox has no layered tree.
	recordFormat = 2
	// snapshotsName, in a sandbox's directory, holds a directory for each snapshot.
	snapshotsName = "snapshots"
)

// Record is what the host stores of a sandbox. It is written with the lock held, and
// replaced atomically so that it can be read without.
type Record struct {
	Format  int       `json:"format"`
	Phase   Phase     `json:"phase"`
	Task    []byte    `json:"task"`
	Mount   []byte    `json:"mount,omitempty"`
	Backend string    `json:"backend"`
	Created time.Time `json:"created"`
	// Settings are the options that the sandbox was created with, by key.
	Settings map[string]string `json:"settings,omitempty"`
	// AmbientKeys are those whose values came from a caller's environment.
	AmbientKeys []string `json:"ambient,omitempty"`
	// ProfileNetwork is the profile's network when one was last given as an option.
	ProfileNetwork string `json:"profile_network,omitempty"`
	// GuardStamp is the hash that WatchedPaths had when the guards of a mounted project were planned.
	GuardStamp   string                 `json:"guarded,omitempty"`
	WatchedPaths workspace.WatchedPaths `json:"watched_paths,omitzero"`
	// RepositoryViews are the guards that show parts of the project's repository at their host paths.
	RepositoryViews []config.Volume `json:"repository_views,omitempty"`
	// ReadOnlyProject is, in a fork, the project that an ancestor mounted. The fork has it as a read-only volume.
	ReadOnlyProject string `json:"read_only_project,omitempty"`
	// RestoringID is the id of the snapshot in PhaseRestoring.
	RestoringID string `json:"restoring,omitempty"`
	// Staging is set while a restore has files beside the sandbox's own.
	Staging StagingState `json:"staging,omitempty"`
	// IsUnstarted is set in PhaseParked for a fork that has never run, so that its first start needs no notice.
	IsUnstarted bool `json:"unstarted,omitempty"`
	// WasReset is set from a reset until the next boot. In PhaseCreating, it tells that from the first creation.
	WasReset bool `json:"reset,omitempty"`
	// Pinned holds the names that a sandbox has kept from an earlier profile.
	Pinned struct {
		Name         string `json:"name,omitempty"`
		StorageOwner string `json:"keeper,omitempty"`
	} `json:"pinned,omitzero"`
	Sandbox backend.Sandbox `json:"sandbox"`
	Metadata

	// LastUsed is when a client last attached. It is stored as the file's modification time.
	LastUsed time.Time `json:"-"`
	// Identity is set by Bind.
	Identity Identity `json:"-"`
}

// NewRecord returns an unsaved record with a new instance id.
func (id Identity) NewRecord(phase Phase) *Record {
	record := &Record{Format: recordFormat, Phase: phase, Created: time.Now().UTC().Truncate(time.Second)}
	record.Sandbox.InstanceID = rand.Text()
	record.Bind(id)
	return record
}

// ReadRecord returns the identity's record, or nil if there is none.
func (id Identity) ReadRecord() (*Record, error) {
	record, err := readRecordIn(id.Dir())
	if record != nil {
		record.Bind(id)
	}
	return record, err
}

// ReadExisting returns the record of a sandbox that has not been removed, or ErrNoSandbox.
func (id Identity) ReadExisting() (*Record, error) {
	record, err := id.ReadRecord()
	if err == nil && !record.Exists() {
		return nil, id.NewNotFoundError()
	}
	return record, err
}

func readRecordIn(dir string) (*Record, error) {
	path := filepath.Join(dir, recordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 { // see writeFile
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the sandbox's record: %w", err)
	}
	var record Record
	if err := json.Unmarshal(data, &record); err != nil && record.Format <= recordFormat {
		return nil, fmt.Errorf("the sandbox's record %s is damaged: %w", path, err)
	}
	if record.Format < 1 || record.Format > recordFormat {
		return nil, fmt.Errorf("%s has format %d, which needs a newer Berth", path, record.Format)
	}
	if info, err := os.Stat(path); err == nil {
		record.LastUsed = info.ModTime()
	}
	if isUncommittedFork(dir, &record) {
		record.Phase = PhaseForking
	}
	return &record, nil
}

// Bind sets the fields that follow from id, the installation and the pinned names.
func (r *Record) Bind(id Identity) {
	r.Identity = id
	r.Task = []byte(id.Task)
	r.Mount = []byte(id.Mount)
	r.Sandbox.Location = backend.Location{
		Name:          cmp.Or(r.Pinned.Name, id.FormatName(r.Sandbox.Installation)),
		Home:          id.Home,
		Task:          id.Task,
		Dir:           id.Dir(),
		StorageOwner:  cmp.Or(r.Pinned.StorageOwner, id.StorageOwner().FormatName(r.Sandbox.Installation)),
		PersistentDir: id.StorageOwner().Dir(),
		Private:       id.IsPrivate(),
	}
}

// UpgradeFormat makes the record one that Berth 1.0 refuses. It must be saved before the sandbox gets a layered tree.
func (r *Record) UpgradeFormat() { r.Format = recordFormat }

// Exists reports whether the record, which may be nil, is of a sandbox that users know of.
func (r *Record) Exists() bool {
	return r != nil && r.Phase != PhaseRemoved && r.Phase != PhaseForking && !r.IsExpired()
}

// IsRemoved reports whether the record, which may be nil, is of the files that a removed sandbox has kept.
func (r *Record) IsRemoved() bool { return r != nil && r.Phase == PhaseRemoved && !r.IsExpired() }

// IsFirstCreation reports whether the sandbox has never booted, so that no user has seen its settings applied or put files in it.
func (r *Record) IsFirstCreation() bool { return r.Phase == PhaseCreating && !r.WasReset }

// IsStored reports whether the record was read from disk.
func (r *Record) IsStored() bool { return !r.LastUsed.IsZero() }

// SnapshotsDir holds a directory for each of the sandbox's snapshots.
func (r *Record) SnapshotsDir() string { return filepath.Join(r.Sandbox.Dir, snapshotsName) }

// HasPrivateSandboxes reports whether private sandboxes of the task may be using its persistent files.
func (r *Record) HasPrivateSandboxes() bool { return len(listPrivateDirs(r.Sandbox.Dir)) > 0 }

func (r *Record) getPath() string { return filepath.Join(r.Sandbox.Dir, recordName) }

// Save writes the record. It needs the lock, and does not count as a use.
func (r *Record) Save() error {
	if !r.isZero() {
		r.UpgradeFormat()
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the sandbox's record: %w", err)
	}
	// An unchanged record is not written, so a sandbox can be started on a full disk to free space.
	if stored, readErr := os.ReadFile(r.getPath()); !bytes.Equal(stored, data) {
		if err := r.Identity.addDeadline(r.Expiry.Deadline); err != nil {
			return err
		}
		if err := r.writeFile(data, errors.Is(readErr, fs.ErrNotExist)); err != nil {
			return fmt.Errorf("save the sandbox's record: %w", err)
		}
		if previous := decodeDeadline(stored); !previous.Equal(r.Expiry.Deadline) {
			r.Identity.removeDeadline(previous)
		}
	}
	_ = os.Chtimes(r.getPath(), time.Time{}, r.LastUsed)
	return nil
}

// writeFile replaces the record's file atomically. The first record of a sandbox that is being created is not flushed, since the
// end of the creation flushes the next. A power failure before that may leave an empty file, which counts as no record.
func (r *Record) writeFile(data []byte, isFirst bool) error {
	if !isFirst || r.Phase != PhaseCreating && r.Phase != PhaseForking {
		return renameio.WriteFile(r.getPath(), data, 0o600, renameio.WithTempDir(r.Sandbox.Dir))
	}
	tempPath := filepath.Join(r.Sandbox.Dir, "."+recordName)
	err := os.WriteFile(tempPath, data, 0o600)
	if err == nil {
		return os.Rename(tempPath, r.getPath())
	}
	_ = os.Remove(tempPath) // it may not exist
	return err
}

// MarkUsed notes that the sandbox is in use. It needs no lock.
func (r *Record) MarkUsed() { _ = os.Chtimes(r.getPath(), time.Time{}, time.Now()) }

// persistentDirNames are the directories that outlast a removal.
var persistentDirNames = []string{backend.WorkspaceDir, backend.HomeDir, snapshotsName}

// HasHostFiles reports whether a removed sandbox has persistent files or snapshots on this machine.
func (r *Record) HasHostFiles() bool {
	return backend.HasLayeredFiles(r.Sandbox.Dir) || slices.ContainsFunc(persistentDirNames, func(name string) bool {
		return isPresent(filepath.Join(r.Sandbox.Dir, name))
	})
}

// MarkRemoved stores PhaseRemoved, or deletes a record that no persistent file or snapshot needs.
func (r *Record) MarkRemoved() error {
	for _, name := range persistentDirNames {
		_ = os.Remove(filepath.Join(r.Sandbox.Dir, name)) // only if it is empty
	}
	if !r.HasHostFiles() && (r.IsFirstCreation() || r.Sandbox.Private) {
		return r.Delete()
	}
	r.Identity.writeTombstone()
	r.Phase = PhaseRemoved
	r.Settings = nil
	r.RestoringID = ""
	r.Metadata = r.selectForRemoved()
	return errors.Join(r.Save(), r.RemovePauseMarker())
}

// Delete deletes the record, and the stale files beside it: partial records, sockets and logs. A sandbox's own files are all
// in directories. The stale files go first, since only a record makes the next call complete a deletion that was killed.
func (r *Record) Delete() error {
	r.Identity.writeTombstone()
	markerPath := getForkMarkerPath(r.Sandbox.Dir, r)
	staleErr := removeFilesIn(r.Sandbox.Dir, func(name string) bool { return name != recordName && name != filepath.Base(markerPath) })
	stored, _ := os.ReadFile(r.getPath()) // its deadline may differ from r's
	if err := os.Remove(r.getPath()); err != nil {
		return fmt.Errorf("delete the sandbox's record: %w", err)
	}
	r.Identity.removeDeadline(decodeDeadline(stored))
	return errors.Join(staleErr, os.RemoveAll(markerPath))
}

// removeFilesIn deletes the entries of dir that are not directories, and whose names satisfy isStale.
func removeFilesIn(dir string, isStale func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && isStale(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name()))) // its process may have deleted a socket meanwhile
		}
	}
	return err
}
