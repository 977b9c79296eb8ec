package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/snapshot/layer"
)

// PrunePlan is the part of the build cache that is no layer. Package image prunes the steps.
type PrunePlan struct {
	// MountCount is the number of cache mounts, and ByteCount is their disk space.
	MountCount int
	ByteCount  int64

	layers                 *layer.Store
	mountDirs, digestFiles []string
}

// PlanPrune selects every profile's cache mounts and source digests that have not been used or written within olderThan.
func PlanPrune(ctx context.Context, layers *layer.Store, olderThan time.Duration) (result PrunePlan, err error) {
	result.layers = layers
	if result.digestFiles, err = listOldEntries(getCacheDir(layers, digestsDir), 0, olderThan); err != nil {
		return result, err
	}
	if result.mountDirs, err = listOldEntries(getCacheDir(layers, mountsDir), fs.ModeDir, olderThan); len(result.mountDirs) == 0 {
		return result, err
	}
	usage, err := layers.Measure(ctx, result.mountDirs...)
	result.MountCount = len(result.mountDirs)
	result.ByteCount = usage.AllocatedBytes
	return result, err
}

// listOldEntries returns the paths of dir's entries that have entryType, and were modified at least olderThan ago.
func listOldEntries(dir string, entryType fs.FileMode, olderThan time.Duration) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the build cache: %w", err)
	}
	for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Type() != entryType }) {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) >= olderThan {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// Execute deletes the selection, except for the cache mounts that a build is using.
func (p PrunePlan) Execute(ctx context.Context) error {
	for _, path := range p.digestFiles {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("prune the build cache: %w", err)
		}
	}
	for _, dir := range p.mountDirs {
		if err := p.discardUnusedMount(ctx, dir); err != nil {
			return fmt.Errorf("prune the build cache: %w", err)
		}
	}
	return nil
}

func (p PrunePlan) discardUnusedMount(ctx context.Context, dir string) error {
	lock := flock.New(dir + lockSuffix)
	defer func() { _ = lock.Close() }()
	if isUnused, err := lock.TryLock(); !isUnused {
		return err
	}
	return p.layers.Discard(ctx, dir)
}
