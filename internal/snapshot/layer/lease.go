package layer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// A lease is a file in its holder's own directory, and the collector searches for it. So whatever renames, copies, backs up
// or deletes a holder does the same to its lease, and no kill can separate the two.

// LeaseSuffix ends the file name of every lease.
const LeaseSuffix = ".lease"

const leaseFormat = 1

// holderParentNames are the subdirectories of a sandbox's directory in which every directory is a holder.
var holderParentNames = []string{"private", "snapshots"}

// Lease is a file that keeps layers in the store.
type Lease struct {
	// Path is the file's path.
	Path   string `json:"-"`
	Format int    `json:"format"`
	Layers Chain  `json:"layers"`
	// Record is the holder's own JSON.
	Record json.RawMessage `json:"record,omitempty"`
}

// SetLease atomically and durably writes the lease at path, which keeps ids in the store until the file is deleted.
// It fails as Verify does. record, which may be nil, is stored with it as JSON, so a holder needs no second file.
//
// path ends in LeaseSuffix, and is anywhere below HoldersDir, or directly in the directory of a sandbox or a snapshot.
// The file may be renamed between such paths. After deleting or replacing one, call StartCollection.
func (s *Store) SetLease(ctx context.Context, path string, ids []ID, record any) (err error) {
	lease := Lease{Format: leaseFormat, Layers: ids}
	if record != nil {
		if lease.Record, err = json.Marshal(record); err != nil {
			return fmt.Errorf("encode the record of lease %s: %w", path, err)
		}
	}
	content, _ := json.Marshal(lease) // strings and valid JSON always encode
	return s.runWithoutCollection(func() error {
		if err := s.validateLeasePath(path); err != nil {
			return err
		}
		if err := s.Verify(ctx, ids...); err != nil {
			return err
		}
		if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
			return fmt.Errorf("write lease %s: %w", path, err)
		}
		return nil
	})
}

// WriteChainFile writes a file at any path that ReadLease can read. It keeps no layer in the store and is not flushed to disk,
// so it is for a tree in a scratch directory, whose layers the session has pinned.
func WriteChainFile(path string, chain Chain) (Lease, error) {
	lease := Lease{Path: path, Format: leaseFormat, Layers: chain}
	content, _ := json.Marshal(lease) // strings always encode
	return lease, os.WriteFile(path, content, 0o600)
}

// ReadLease reads the lease at path, and decodes its record into record unless that is nil. A missing file gives fs.ErrNotExist.
func ReadLease(path string, record any) (Lease, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return Lease{}, err
	}
	lease := Lease{Path: path}
	err = json.Unmarshal(content, &lease)
	if lease.Format > leaseFormat {
		return Lease{}, fmt.Errorf("%s has format %d, which needs a newer Berth", path, lease.Format)
	}
	if err == nil && lease.Format != leaseFormat {
		err = errors.New("it has no format")
	}
	for _, id := range lease.Layers {
		err = errors.Join(err, id.Validate())
	}
	if err == nil && record != nil && lease.Record != nil {
		err = json.Unmarshal(lease.Record, record)
	}
	if err != nil {
		return Lease{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return lease, nil
}

// DeleteLease deletes the lease at path, if it exists, and starts a collection.
func (s *Store) DeleteLease(ctx context.Context, path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("delete a lease: %w", err)
	}
	s.StartCollection(ctx)
	return nil
}

// validateLeasePath rejects a path at which ListLeases would not find a lease.
func (s *Store) validateLeasePath(path string) error {
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("write lease %s: %w", path, err)
	}
	if strings.HasSuffix(path, LeaseSuffix) {
		if _, isBelow := splitBelow(dir, s.HoldersDir()); isBelow {
			return nil
		}
		profileDirs, err := s.listProfileDirs()
		if err != nil {
			return err
		}
		for _, profileDir := range profileDirs {
			if names, isBelow := splitBelow(dir, profileDir); isBelow && isHolderPath(names) {
				return nil
			}
		}
	}
	return fmt.Errorf("lease %s must end in %s, and be in a sandbox's or a snapshot's directory, or below %s",
		path, LeaseSuffix, s.HoldersDir())
}

// splitBelow returns the components of realPath below ancestor, and whether it is ancestor or below it.
func splitBelow(realPath, ancestor string) (names []string, isBelow bool) {
	realAncestor, err := filepath.EvalSymlinks(ancestor)
	if err != nil {
		return nil, false
	}
	relativePath, isBelow := strings.CutPrefix(realPath+"/", realAncestor+"/")
	return strings.FieldsFunc(relativePath, func(character rune) bool { return character == '/' }), isBelow
}

// isHolderPath reports whether names, below a profile's directory, is SANDBOX followed by any number of PARENT/HOLDER.
func isHolderPath(names []string) bool {
	for index := 1; index < len(names); index += 2 {
		if !slices.Contains(holderParentNames, names[index]) {
			return false
		}
	}
	return len(names)%2 == 1
}

// listProfileDirs returns the entries beside the store that may be directories of sandboxes.
func (s *Store) listProfileDirs() (dirs []string, err error) {
	sandboxRoot := filepath.Dir(s.dir)
	names, err := listNames(sandboxRoot)
	for _, name := range names {
		if name != DirName {
			dirs = append(dirs, filepath.Join(sandboxRoot, name))
		}
	}
	return dirs, err
}

// ListLeases returns every lease. It reads one directory for each sandbox and snapshot, and no sandbox's own files.
// If a lease or a directory is unreadable, it returns the other leases and an error.
func (s *Store) ListLeases() ([]Lease, error) {
	var search leaseSearch
	profileDirs, err := s.listProfileDirs()
	search.errs = append(search.errs, err)
	for _, dir := range profileDirs {
		search.searchHolders(dir)
	}
	search.searchHolder(s.HoldersDir(), true)
	return search.leases, errors.Join(search.errs...)
}

// leaseSearch accumulates the results of ListLeases.
type leaseSearch struct {
	leases []Lease
	errs   []error
}

// searchHolders searches each directory in parentDir.
func (l *leaseSearch) searchHolders(parentDir string) {
	for _, entry := range l.readDir(parentDir) {
		l.searchHolder(filepath.Join(parentDir, entry.Name()), false)
	}
}

// searchHolder reads the leases in dir, and those of the holders below it. With isRecursive, every subdirectory is a holder.
func (l *leaseSearch) searchHolder(dir string, isRecursive bool) {
	for _, entry := range l.readDir(dir) {
		path := filepath.Join(dir, entry.Name())
		switch {
		case entry.Type().IsRegular() && strings.HasSuffix(path, LeaseSuffix):
			if lease, err := ReadLease(path, nil); err == nil {
				l.leases = append(l.leases, lease)
			} else if !errors.Is(err, fs.ErrNotExist) {
				l.errs = append(l.errs, err)
			}
		case isRecursive && entry.IsDir():
			l.searchHolder(path, true)
		case slices.Contains(holderParentNames, entry.Name()):
			l.searchHolders(path)
		}
	}
}

// readDir lists dir. It ignores a path that is no directory, and another user's unreadable directory, such as lost+found.
func (l *leaseSearch) readDir(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return entries
	}
	if info, statErr := os.Stat(dir); statErr != nil || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
		l.errs = append(l.errs, err)
	}
	return entries
}
