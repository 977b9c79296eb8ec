package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/reserve"
	"github.com/berth/berth/internal/snapshot/layer"
)

const (
	// lowDiskBytes is the free space below which the caller waits for a deletion, since it may need the space next.
	lowDiskBytes = 256 << 20
	// A tree within both bounds is deleted sooner than a background process is started.
	maxInlineEntryCount = 64
	maxInlineBytes      = 4 << 20
)

func isDiskLow(dir string) bool { return reserve.GetFreeBytes(dir) < lowDiskBytes }

// discardTrees deletes trees of one store, which need not exist. Large ones are renamed, and deleted in the background.
func discardTrees(ctx context.Context, trees ...tree) error {
	var dirs, leasePaths []string
	for _, t := range trees {
		dirs = append(dirs, t.path, t.getOverlayDir())
		leasePaths = append(leasePaths, t.getLeasePath())
		if err := os.Remove(t.getIndexPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := discardDirs(ctx, trees[0].store, dirs...); err != nil {
		return err
	}
	return deleteLeases(ctx, trees[0].store, leasePaths...)
}

// discardDirs deletes directories, which need not exist, whichever of the caller's ids own their files.
func discardDirs(ctx context.Context, store *layer.Store, dirs ...string) error {
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		return !pathExists(dir) || (isSmallTree(dir) || isDiskLow(filepath.Dir(dir))) && fstree.Remove(dir) == nil
	})
	if len(dirs) > 0 && isDiskLow(filepath.Dir(dirs[0])) {
		return store.Remove(ctx, dirs...)
	}
	return store.Discard(ctx, dirs...)
}

// isSmallTree reports whether the readable part of dir is within maxInlineEntryCount and maxInlineBytes. It reads no more than that.
func isSmallTree(dir string) bool {
	var entryCount, byteCount int64
	for pending := []string{dir}; len(pending) > 0; pending = pending[1:] {
		file, err := os.OpenFile(pending[0], os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		infos, _ := file.Readdir(maxInlineEntryCount + 1)
		_ = file.Close()
		for _, info := range infos {
			entryCount++
			byteCount += info.Size()
			if info.IsDir() {
				pending = append(pending, filepath.Join(pending[0], info.Name()))
			}
		}
		if entryCount > maxInlineEntryCount || byteCount > maxInlineBytes {
			return false
		}
	}
	return true
}

// deleteLeases deletes the leases at paths, which need not exist, and collects the layers that may have become garbage.
func deleteLeases(ctx context.Context, store *layer.Store, paths ...string) error {
	needsCollection := false
	for _, path := range paths {
		wasLastLink, err := unlinkFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("delete a lease: %w", err)
		}
		needsCollection = needsCollection || wasLastLink
	}
	switch {
	case !needsCollection:
	case isDiskLow(store.Dir()):
		_, _ = store.Collect(ctx) // the next collection retries
	default:
		store.StartCollection(ctx)
	}
	return nil
}

// unlinkFile deletes path, and reports whether the file had no other hard link.
// If two processes delete the last two links at once, the layers wait for the next collection.
func unlinkFile(path string) (wasLastLink bool, err error) {
	info, err := os.Lstat(path)
	if err != nil {
		return false, err
	}
	return info.Sys().(*syscall.Stat_t).Nlink == 1, os.Remove(path)
}
