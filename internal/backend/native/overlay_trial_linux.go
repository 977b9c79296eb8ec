package native

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// checkOverlay returns the reason for which overlayfs cannot have its upper directory in dir, or nil if it can.
// The caller must have dir to itself. A success is cached for the kernel and the file system.
func (b *Backend) checkOverlay(ctx context.Context, dir string) error {
	var filesystem unix.Statfs_t
	if err := unix.Statfs(dir, &filesystem); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	key := sha256.Sum256(fmt.Appendln(nil, readSetting(kernelRelease), filesystem.Type, filesystem.Fsid, os.Geteuid()))
	markerPath := filepath.Join(b.Config.CacheDir(), "overlayfs", fmt.Sprintf("%.8x", key))
	if pathExists(markerPath) {
		return nil
	}
	if err := b.tryOverlay(ctx, filepath.Join(dir, overlayTrialName)); err != nil {
		return err
	}
	_ = os.MkdirAll(markerPath, 0o700) // otherwise the next call tries again
	return nil
}

// tryOverlay has a guest mount an overlay in trialDir, which it creates and deletes.
func (b *Backend) tryOverlay(ctx context.Context, trialDir string) error {
	if err := fstree.Remove(trialDir); err != nil {
		return err
	}
	defer func() { _ = fstree.Remove(trialDir) }()
	entry := wire.Entry{
		Kind: wire.Overlay, Target: "/trial", Source: filepath.Join(trialDir, upperName),
		WorkDir: filepath.Join(trialDir, workName), LowerDirs: []string{filepath.Join(trialDir, "lower")},
	}
	for _, dir := range []string{trialDir, entry.Source, entry.WorkDir, entry.LowerDirs[0]} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	// The kernel mounts an overlay without these two, and then fails to delete and replace files in it.
	if err := unix.Setxattr(trialDir, "user.berth", []byte("y"), 0); err != nil {
		return fmt.Errorf("the file system has no user extended attributes: %w", err)
	}
	if err := unix.Mknod(filepath.Join(trialDir, "whiteout"), unix.S_IFCHR, 0); err != nil {
		return fmt.Errorf("the file system has no whiteouts, as on another overlay: %w", err)
	}
	binary, err := b.GetBinaryPath(ctx)
	if err != nil {
		return err
	}
	return runTrial(ctx, binary, wire.Launch{Jail: &wire.Jail{Entries: []wire.Entry{entry}}})
}
