package backend

import (
	"context"
	"os"
	"path/filepath"
)

// OverlaySuffix follows the name of a layered directory in that of the directory that holds its own changes.
// A layered directory has nothing at its plain path.
const OverlaySuffix = ".overlay"

// IsLayered reports whether the directory with the plain path dir is an overlay on layers.
func IsLayered(dir string) bool {
	_, err := os.Lstat(dir + OverlaySuffix)
	return err == nil
}

// HasLayeredFiles reports whether one of the persistent directories in persistentDir is layered.
func HasLayeredFiles(persistentDir string) bool {
	return IsLayered(filepath.Join(persistentDir, WorkspaceDir)) || IsLayered(filepath.Join(persistentDir, HomeDir))
}

// LayeredStorage is a Backend whose persistent directories may be layered, or may belong to subordinate ids.
type LayeredStorage interface {
	// MaterializeFiles turns the persistent directories of a sandbox that is not running into plain ones, for another
	// backend or for private sandboxes. It needs the lock of the sandbox that owns them, and may be repeated after a kill.
	MaterializeFiles(context.Context, *Sandbox) error
	// OpenHostView returns a host directory with the files of the persistent directory name, valid until release is called.
	// It may be a copy, which omits the entries of name that isExcluded selects. It needs no lock, and starts no guest.
	OpenHostView(ctx context.Context, s *Sandbox, name string, isExcluded func(string) bool) (dir string, release func(), err error)
}
