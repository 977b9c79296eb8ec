// Package snapshot keeps a sandbox's snapshots: their names, manifests and directories.
// A Driver fills a directory and restores from it.
package snapshot

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	// manifestName is written last and deleted first. A directory without it is stale.
	manifestName = "snapshot.json"
	// manifestFormat is the version of new snapshots. One of format 1 has only archives, and holds no layer.
	manifestFormat = 2
)

// Info is the part of a manifest that users see.
type Info struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Image   string    `json:"image,omitempty"`
	Size    int64     `json:"size"`
}

// Snapshot is a manifest and its directory.
type Snapshot struct {
	Format int `json:"format"`
	Info
	Backend  string `json:"backend"`
	InMemory bool   `json:"in_memory,omitempty"`
	Dir      string `json:"-"`
}

// ID is unique everywhere, and consists of lower-case letters and digits.
func (s *Snapshot) ID() string { return filepath.Base(s.Dir) }

// IsStale reports whether the snapshot has no manifest: it is incomplete, or was the temporary source of a fork.
func (s *Snapshot) IsStale() bool { return s.Name == "" }

// CheckFormat fails unless this version can restore the snapshot.
func (s *Snapshot) CheckFormat() error {
	if !s.hasKnownFormat() {
		return fmt.Errorf("%s is damaged, or needs a newer Berth", s.getManifestPath())
	}
	return nil
}

func (s *Snapshot) hasKnownFormat() bool { return s.Format >= 1 && s.Format <= manifestFormat }

func (s *Snapshot) getManifestPath() string { return filepath.Join(s.Dir, manifestName) }

// ValidateName rejects a name that users may not give a snapshot.
func ValidateName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > 64 || strings.Trim(name, allowed) != "" || strings.ContainsAny(name[:1], ".-") {
		return wire.Errorf(wire.Invalid,
			"snapshot name %.80q must be 1 to 64 letters, digits, dots, dashes and underscores, and not start with a dot or dash", name)
	}
	return nil
}

// Catalog is the snapshots of one sandbox. The methods that change it need the sandbox's lock.
type Catalog struct {
	// Dir holds a directory for each snapshot.
	Dir string
	// Backend is the sandbox's, and is assumed for a snapshot without a manifest.
	Backend string
	// OpenDriver returns the driver of a backend, or nil if it has none.
	OpenDriver func(backendName string) (Driver, error)
}

// List reads every snapshot, stale ones included, oldest first.
func (c Catalog) List() (snapshots []*Snapshot, err error) {
	entries, err := os.ReadDir(c.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		snapshots = append(snapshots, c.readSnapshot(entry.Name()))
	}
	slices.SortFunc(snapshots, func(a, b *Snapshot) int { return a.Created.Compare(b.Created) })
	return snapshots, err
}

func (c Catalog) readSnapshot(id string) *Snapshot {
	snapshot := &Snapshot{Backend: c.Backend, Dir: filepath.Join(c.Dir, id)}
	data, err := os.ReadFile(snapshot.getManifestPath())
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot
	}
	isReadable := json.Unmarshal(data, snapshot) == nil && snapshot.hasKnownFormat()
	isNewer := snapshot.Format > manifestFormat && snapshot.Name != ""
	if !isReadable && !isNewer { // the name lets users list and delete it
		snapshot.Name = "unreadable-" + id
		snapshot.Format = 0
	}
	return snapshot
}

// Find returns the named snapshot, or a wire.NotFound error.
func (c Catalog) Find(name string) (*Snapshot, error) {
	snapshots, err := c.List()
	if i := slices.IndexFunc(snapshots, func(one *Snapshot) bool { return one.Name == name }); i >= 0 && name != "" {
		return snapshots[i], nil
	}
	return nil, cmp.Or(err, wire.Errorf(wire.NotFound, "there is no snapshot %.80q; `berth snapshot ls` lists them", name))
}

// Create adds a snapshot with the name, image and InMemory of template, whose directory
// fill writes. One without a name is stale from the start. After a failure nothing remains.
func (c Catalog) Create(ctx context.Context, template Snapshot, fill func(dir string) error) (_ *Snapshot, err error) {
	if err := c.DeleteStale(ctx); err != nil {
		return nil, err
	}
	snapshot := &template
	snapshot.Format = manifestFormat
	snapshot.Backend = c.Backend
	snapshot.Created = time.Now().UTC()
	snapshot.Dir = filepath.Join(c.Dir, strings.ToLower(rand.Text()))
	defer func() {
		if err != nil {
			_ = c.Delete(context.WithoutCancel(ctx), snapshot) // or the next sweep does
		}
	}()
	if err := os.MkdirAll(snapshot.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the snapshot's directory: %w", err)
	}
	if err := fill(snapshot.Dir); err != nil {
		return nil, err
	}
	if snapshot.IsStale() {
		return snapshot, nil
	}
	snapshot.Size = fstree.MeasureSize(snapshot.Dir)
	if driver, err := c.OpenDriver(c.Backend); err == nil {
		if measurer, isMeasurer := driver.(Measurer); isMeasurer {
			snapshot.Size += measurer.MeasureSnapshot(snapshot.Dir)
		}
	}
	data, _ := json.MarshalIndent(snapshot, "", "  ") // strings and numbers always encode
	if err := renameio.WriteFile(snapshot.getManifestPath(), data, 0o600, renameio.WithTempDir(snapshot.Dir)); err != nil {
		return nil, fmt.Errorf("save the snapshot's manifest: %w", err)
	}
	return snapshot, nil
}

// Delete deletes a snapshot, with what its driver holds for it.
func (c Catalog) Delete(ctx context.Context, snapshot *Snapshot) error {
	if snapshot.Format > manifestFormat { // it may have parts that this version would leave behind
		return fmt.Errorf("%s has format %d, which needs a newer Berth", snapshot.getManifestPath(), snapshot.Format)
	}
	driver, err := c.OpenDriver(snapshot.Backend)
	if err != nil {
		return err
	}
	if err := os.Remove(snapshot.getManifestPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("delete the snapshot's manifest: %w", err)
	}
	if driver != nil {
		if err := driver.ReleaseSnapshot(ctx, snapshot.Dir); err != nil {
			return err
		}
	}
	defer c.removeDirIfEmpty()
	return fstree.Remove(snapshot.Dir)
}

// DeleteStale deletes the snapshots that are stale.
func (c Catalog) DeleteStale(ctx context.Context) error {
	return c.deleteMatching(ctx, (*Snapshot).IsStale)
}

// DeleteAll deletes every snapshot.
func (c Catalog) DeleteAll(ctx context.Context) error {
	return c.deleteMatching(ctx, func(*Snapshot) bool { return true })
}

// deleteMatching continues after a failure, and returns the first.
func (c Catalog) deleteMatching(ctx context.Context, matches func(*Snapshot) bool) error {
	defer c.removeDirIfEmpty()
	snapshots, firstErr := c.List()
	for _, snapshot := range snapshots {
		if matches(snapshot) {
			err := c.Delete(ctx, snapshot)
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return firstErr
}

func (c Catalog) removeDirIfEmpty() { _ = os.Remove(c.Dir) }
