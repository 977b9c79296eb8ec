package image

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
	"time"

	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

const recordFormat = 1

// Programs finds the programs that a Store runs. Reading a store needs neither.
type Programs struct {
	// Layers and Images return the paths of berth-layers and berth-images.
	Layers, Images func(context.Context) (string, error)
}

// Store is the images of a layer store. A record is a lease, so its layers exist for as long as it does.
// Any number of goroutines and processes may use the store at once, and may be killed at any point.
type Store struct {
	Layers      *layer.Store
	sandboxRoot string
	programs    Programs
}

// Open returns the store in sandboxRoot, which is as in layer.Open. It does no I/O.
func Open(sandboxRoot string, programs Programs) *Store {
	return &Store{Layers: layer.Open(sandboxRoot, programs.Layers), sandboxRoot: sandboxRoot, programs: programs}
}

func (s *Store) getRecordsDir() string { return filepath.Join(s.Layers.HoldersDir(), "images") }

// getRecordPath returns the file of the record with name, or of the one with id and no name if name is empty.
func (s *Store) getRecordPath(name, id string) string {
	key := "id-" + strings.TrimPrefix(id, digestPrefix)
	if name != "" {
		key = strings.TrimPrefix(ComputeDigest([]byte(normalizeName(name).String())), digestPrefix)
	}
	return filepath.Join(s.getRecordsDir(), key+layer.LeaseSuffix)
}

// GetLeasePath returns the file of the lease that keeps the layers of img, a stored image. It is never rewritten in place.
func (s *Store) GetLeasePath(img Image) string { return s.getRecordPath(img.Name, img.ID) }

func readRecord(path string) (record Record, err error) {
	if _, err := layer.ReadLease(path, &record); err != nil {
		return Record{}, err
	}
	if record.Format != recordFormat {
		return Record{}, fmt.Errorf("%s has format %d, which needs a newer Berth", path, record.Format)
	}
	return record, nil
}

// Get returns the image that name selects: a name, an ID, or at least 12 digits of an ID. An unknown one is wire.NotFound.
// For a name it reads one small file.
func (s *Store) Get(name string) (Image, error) {
	record, err := s.GetRecord(name)
	return record.Image, err
}

// GetRecord is Get for the whole record.
func (s *Store) GetRecord(name string) (Record, error) {
	if record, err := readRecord(s.getRecordPath(name, "")); !errors.Is(err, fs.ErrNotExist) {
		return record, err
	}
	records, err := s.findRecordsByID(name)
	if err != nil {
		return Record{}, err
	}
	return records[0], nil
}

// findRecordsByID returns the records, at least one, of the image whose ID starts with prefix.
func (s *Store) findRecordsByID(prefix string) ([]Record, error) {
	if !IsIDPrefix(prefix) {
		if _, err := ParseReference(prefix); err != nil {
			return nil, err
		}
		return nil, newNotFoundError(prefix)
	}
	records, _ := s.List() // an unreadable record does not hide the others
	records = slices.DeleteFunc(records, func(record Record) bool {
		return !strings.HasPrefix(record.ID, digestPrefix+strings.TrimPrefix(prefix, digestPrefix))
	})
	if len(records) == 0 {
		return nil, newNotFoundError(prefix)
	}
	if slices.ContainsFunc(records, func(record Record) bool { return record.ID != records[0].ID }) {
		return nil, wire.Errorf(wire.Invalid, "several images have an ID that starts with %s; give more digits", prefix)
	}
	return records, nil
}

func newNotFoundError(name string) error {
	return wire.Errorf(wire.NotFound, "there is no image %.200q; `berth image ls` lists them", name)
}

// List returns every record, sorted by name. If one is unreadable, it returns the others and an error.
func (s *Store) List() (records []Record, err error) {
	entries, err := os.ReadDir(s.getRecordsDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), layer.LeaseSuffix) {
			continue
		}
		if record, readErr := readRecord(filepath.Join(s.getRecordsDir(), entry.Name())); readErr == nil {
			records = append(records, record)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return strings.Compare(a.Name, b.Name) })
	return records, err
}

// Put stores the Config and Layers of img under name, or only under its ID if name is empty, and replaces an image of that name.
// The layers must be leased or pinned. It computes the other fields, except for a Created that is set, and returns the stored image.
func (s *Store) Put(ctx context.Context, name string, img Image) (Image, error) {
	if name != "" {
		if err := ValidateTag(name); err != nil {
			return Image{}, err
		}
	}
	record := Record{ID: computeID(img), Created: img.Created, Config: img.Config, Layers: img.Layers}
	if previous, err := readRecord(s.getRecordPath(name, record.ID)); err == nil && previous.ID == record.ID {
		return previous.Image, nil
	}
	if record.Created.IsZero() {
		record.Created = time.Now().UTC()
	}
	return s.PutRecord(ctx, name, record)
}

// PutRecord is Put for a record that has its ID.
func (s *Store) PutRecord(ctx context.Context, name string, record Record) (Image, error) {
	record.Format = recordFormat
	record.Stored = time.Now().UTC()
	record.Name = ""
	if name != "" {
		record.Name = normalizeName(name).FormatShort()
	}
	if record.MappingKey == "" {
		record.MappingKey = s.Layers.Mapping().Key()
	}
	if len(record.Layers) > layer.MaxChainLength {
		session, err := s.Layers.NewSession()
		if err != nil {
			return Image{}, err
		}
		defer session.Close()
		record.UnmergedLayers = record.Layers
		if record.Layers, err = session.Flatten(ctx, record.Layers); err != nil {
			return Image{}, err
		}
	}
	if err := os.MkdirAll(s.getRecordsDir(), 0o700); err != nil {
		return Image{}, fmt.Errorf("create the image store: %w", err)
	}
	path := s.getRecordPath(name, record.ID)
	if _, err := os.Lstat(path); err == nil {
		defer s.Layers.StartCollection(ctx)
	}
	if err := s.Layers.SetLease(ctx, path, record.ListLeasedLayers(), record); err != nil {
		return Image{}, fmt.Errorf("store the image %s: %w", name, err)
	}
	return record.Image, nil
}

// Tag gives the image that name selects the further name newName.
func (s *Store) Tag(ctx context.Context, name, newName string) (Image, error) {
	if err := ValidateTag(newName); err != nil {
		return Image{}, err
	}
	record, err := s.GetRecord(name)
	if err != nil {
		return Image{}, err
	}
	return s.PutRecord(ctx, newName, record)
}

// Remove deletes the record of name, or every record of an ID, and returns them. Layers that nothing else leases are deleted
// in the background. It also deletes a damaged record, of which it returns only the name.
func (s *Store) Remove(ctx context.Context, name string) ([]Record, error) {
	record, err := readRecord(s.getRecordPath(name, ""))
	records := []Record{record}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if records, err = s.findRecordsByID(name); err != nil {
			return nil, err
		}
	case err != nil && !isDamaged(s.getRecordPath(name, "")):
		return nil, err
	case err != nil:
		records[0].Name = normalizeName(name).FormatShort()
	}
	for _, record := range records {
		if err := s.Layers.DeleteLease(ctx, s.getRecordPath(record.Name, record.ID)); err != nil {
			return nil, fmt.Errorf("delete the image %s: %w", name, err)
		}
	}
	return records, nil
}

// isDamaged reports whether the file at path is readable and is not JSON.
func isDamaged(path string) bool {
	data, err := os.ReadFile(path)
	return err == nil && !json.Valid(data)
}
