package snapshot

import (
	"context"
	"net/url"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/wire"
)

// Exporter is a Driver whose snapshots can become images.
type Exporter interface {
	// DescribeSnapshot returns the root file system, the configuration and the persistent directories of the snapshot in dir.
	// The caller leaves out the directories that are mounts or in memory.
	DescribeSnapshot(ctx context.Context, s *backend.Sandbox, dir string) (image.Composition, error)
}

// ListPersistentTrees returns the archive's directories, other than the temporary ones.
func (a TmpfsArchive) ListPersistentTrees() (trees []image.Tree) {
	entries, _ := os.ReadDir(string(a)) // a sandbox that never ran has none
	for _, entry := range entries {
		if dir, _ := url.PathUnescape(entry.Name()); filepath.IsAbs(dir) && !wire.IsTemporaryDir(dir) {
			trees = append(trees, image.Tree{Target: dir, ArchivePath: filepath.Join(string(a), entry.Name())})
		}
	}
	return trees
}
