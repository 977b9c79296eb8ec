package layer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Waiting for the disk would take longer than a save. So a new layer is marked as unsynced, and the background collector
// flushes the file system and deletes the mark. A mark from an earlier boot means that data may be lost. File systems extend
// a file's size on disk only after its data, so the layer is then compared with its recorded usage, once.
// The mark and the usage are targets of symbolic links, which are journaled with the layer's rename.

const usageFormat = "%d %d %d"

var getBootID = sync.OnceValue(func() string {
	content, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, every boot looks the same
	return "boot-" + strings.TrimSpace(string(content))
})

// writeMetadata records the usage of the layer in dir, and marks it as unsynced.
func writeMetadata(dir string, usage Usage) error {
	text := fmt.Sprintf(usageFormat, usage.EntryCount, usage.ContentBytes, usage.AllocatedBytes)
	if err := os.Symlink(text, filepath.Join(dir, usageName)); err != nil {
		return err
	}
	return os.Symlink(getBootID(), filepath.Join(dir, unsyncedName))
}

func (s *Store) readUsage(id ID) (usage Usage, err error) {
	text, err := os.Readlink(filepath.Join(s.getLayerDir(id), usageName))
	if err == nil {
		_, err = fmt.Sscanf(text, usageFormat, &usage.EntryCount, &usage.ContentBytes, &usage.AllocatedBytes)
	}
	if err != nil {
		return Usage{}, fmt.Errorf("read the usage of layer %s: %w", id, err)
	}
	return usage, nil
}

func (s *Store) getUnsyncedPath(id ID) string { return filepath.Join(s.getLayerDir(id), unsyncedName) }

// Verify fails with ErrMissing or ErrDamaged unless each layer is in the store and complete. It usually costs two system calls a layer.
func (s *Store) Verify(ctx context.Context, ids ...ID) error {
	for _, id := range ids {
		if err := id.Validate(); err != nil {
			return err
		}
		if err := s.verifyLayer(ctx, id); err != nil {
			return fmt.Errorf("%s: %w", s.getLayerDir(id), err)
		}
	}
	return nil
}

func (s *Store) verifyLayer(ctx context.Context, id ID) error {
	if _, err := os.Lstat(s.Path(id)); errors.Is(err, os.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return err
	}
	if bootID, _ := os.Readlink(s.getUnsyncedPath(id)); bootID == "" || bootID == getBootID() {
		return nil
	}
	expected, err := s.readUsage(id)
	if err != nil {
		return ErrDamaged
	}
	actual, err := s.Measure(ctx, s.Path(id))
	if err != nil {
		return err
	}
	if actual.EntryCount != expected.EntryCount || actual.ContentBytes != expected.ContentBytes {
		return ErrDamaged
	}
	_ = os.Remove(s.getUnsyncedPath(id)) // otherwise the next call verifies it again
	return nil
}

// syncLayers flushes the file system if this boot has written layers that may not be on disk, and deletes their marks.
func (s *Store) syncLayers() error {
	ids, err := s.ListLayers()
	if err != nil {
		return err
	}
	var markPaths []string
	for _, id := range ids {
		if bootID, _ := os.Readlink(s.getUnsyncedPath(id)); bootID == getBootID() {
			markPaths = append(markPaths, s.getUnsyncedPath(id))
		}
	}
	if len(markPaths) == 0 {
		return nil
	}
	if err := syncFilesystem(s.dir); err != nil {
		return fmt.Errorf("flush the file system of %s: %w", s.dir, err)
	}
	for _, path := range markPaths {
		_ = os.Remove(path) // another collector may have deleted it
	}
	return nil
}
