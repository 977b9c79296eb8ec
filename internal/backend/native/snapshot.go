package native

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire/archive"
)

// A snapshot has NAME.lease or NAME.tar for each of the sandbox's trees. In format 1 all are archives. In format 2 only the
// guest's state may be one: it is small and is never an overlay, so extracting it is faster than starting berth-layers.

const driverStateName = "native.json"

func getArchivePath(dir string, t tree) string { return filepath.Join(dir, t.getName()+".tar") }

func getSavedLeasePath(dir, treeName string) string {
	return filepath.Join(dir, treeName+layer.LeaseSuffix)
}

// SaveSnapshot implements snapshot.Driver. Processes run on while it copies what has changed since the last save.
func (b *Backend) SaveSnapshot(ctx context.Context, s *backend.Sandbox, dir string) error {
	session, err := b.OpenLayerStore().NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	var parts errgroup.Group
	for _, t := range b.listTrees(s) {
		if t.getName() != rootDirName || t.exists() {
			parts.Go(func() error { return saveTree(ctx, session, t, dir) })
		}
	}
	parts.Go(func() error {
		return snapshot.WriteArchive(filepath.Join(dir, driverStateName), func(file *os.File) error {
			_, err := file.Write(s.DriverState)
			return err
		})
	})
	if err := parts.Wait(); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// saveTree adds t to the snapshot in dir.
func saveTree(ctx context.Context, session *layer.Session, t tree, dir string) error {
	if !t.exists() {
		if err := fstree.MakeDir(t.path); err != nil {
			return err
		}
	}
	if t.getName() == backend.StateDir && isOwnedByCaller(t.path) {
		return archiveTree(ctx, t, dir)
	}
	chain, err := t.save(ctx, session)
	if err != nil {
		return err
	}
	return t.store.SetLease(ctx, getSavedLeasePath(dir, t.getName()), chain, nil)
}

func isOwnedByCaller(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

func archiveTree(ctx context.Context, t tree, dir string) error {
	parent, err := os.OpenRoot(filepath.Dir(t.path)) // the tree itself may be unreadable
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	return snapshot.WriteArchive(getArchivePath(dir, t), func(file *os.File) error {
		defer context.AfterFunc(ctx, func() { _ = file.Close() })()
		return archive.Pack(parent, t.getName(), file, archive.PackOptions{Top: "top", FIFOs: true, OverrideModes: true})
	})
}

// MeasureSnapshot implements snapshot.Measurer. It counts the layers that neither the sandbox nor its other snapshots hold.
func (b *Backend) MeasureSnapshot(dir string) int64 {
	catalogDir := filepath.Dir(dir)
	ids := listLeasedLayers(dir)
	for _, otherDir := range append(fstree.ListSubdirs(catalogDir), filepath.Dir(catalogDir)) {
		if otherDir != dir {
			sharedIDs := listLeasedLayers(otherDir)
			ids = slices.DeleteFunc(ids, func(id layer.ID) bool { return slices.Contains(sharedIDs, id) })
		}
	}
	return b.OpenLayerStore().Size(ids)
}

// listLeasePaths returns the paths, existing or not, of the leases in the directory of a sandbox or a snapshot.
func listLeasePaths(dir string) (paths []string) {
	for _, name := range []string{rootDirName, backend.WorkspaceDir, backend.HomeDir, backend.StateDir} {
		paths = append(paths, getSavedLeasePath(dir, name))
	}
	return paths
}

func listLeasedLayers(dir string) (ids []layer.ID) {
	for _, path := range listLeasePaths(dir) {
		lease, _ := layer.ReadLease(path, nil) // an unreadable one has no layers
		ids = append(ids, lease.Layers...)
	}
	return ids
}

// SnapshotChains are the layers of a snapshot's trees. Root is empty for a sandbox without an image.
type SnapshotChains struct{ Root, Workspace, Home layer.Chain }

// ReadSnapshotChains returns the layers of the native snapshot in dir, which are leased for as long as it exists.
// For a snapshot of format 1, which has none, the error is fs.ErrNotExist.
func ReadSnapshotChains(dir string) (SnapshotChains, error) {
	root, rootErr := layer.ReadLease(getSavedLeasePath(dir, rootDirName), nil)
	if errors.Is(rootErr, fs.ErrNotExist) {
		rootErr = nil
	}
	workspace, workspaceErr := layer.ReadLease(getSavedLeasePath(dir, backend.WorkspaceDir), nil)
	homeDir, homeErr := layer.ReadLease(getSavedLeasePath(dir, backend.HomeDir), nil)
	return SnapshotChains{root.Layers, workspace.Layers, homeDir.Layers}, errors.Join(rootErr, workspaceErr, homeErr)
}

// StageRestore implements snapshot.Driver.
func (b *Backend) StageRestore(ctx context.Context, s *backend.Sandbox, dir string) error {
	if _, err := readSavedDriverState(dir); err != nil {
		return err
	}
	canOverlay := pathExists(getSavedLeasePath(dir, backend.WorkspaceDir)) && b.checkOverlay(ctx, s.Dir) == nil
	var required snapshot.DiskUsage
	var steps []func() error
	for _, t := range b.listTrees(s) {
		if err := fstree.CheckReplaceable(t.path); err != nil {
			return err
		}
		lease, err := layer.ReadLease(getSavedLeasePath(dir, t.getName()), nil)
		switch {
		case err == nil:
			isOverlay := canOverlay && len(lease.Layers) > 0 && t.getName() != backend.StateDir
			steps = append(steps, func() error { return t.getStaged().create(ctx, lease, isOverlay) })
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case t.getName() != rootDirName:
			usage, err := snapshot.MeasureArchive(getArchivePath(dir, t))
			if err != nil {
				return err
			}
			required = required.Add(usage)
			steps = append(steps, func() error { return extractArchive(ctx, getArchivePath(dir, t), t.getStaged().path) })
		}
	}
	if err := snapshot.CheckFreeSpace(s.Dir, required); err != nil {
		return err
	}
	var parts errgroup.Group
	for _, step := range steps {
		parts.Go(step)
	}
	if err := parts.Wait(); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return snapshot.CheckFreeSpace(s.Dir, snapshot.DiskUsage{})
}

func extractArchive(ctx context.Context, archivePath, dir string) error {
	if err := fstree.MakeDir(dir); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	file, err := os.Open(archivePath)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	return archive.Unpack(root, file, archive.Options{Top: ".", FIFOs: true})
}

func readSavedDriverState(dir string) (saved driverState, err error) {
	path := filepath.Join(dir, driverStateName)
	data, err := os.ReadFile(path)
	if err != nil || len(data) == 0 {
		return saved, err
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return saved, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return saved, nil
}

// CommitRestore implements snapshot.Driver.
func (b *Backend) CommitRestore(ctx context.Context, s *backend.Sandbox, dir string) error {
	saved, err := readSavedDriverState(dir)
	if err != nil {
		return err
	}
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	// The start that follows reuses the other files of the instance.
	if err := errors.Join(b.MarkAbsent(s), fstree.Remove(filepath.Join(s.Dir, backend.BinDir, baseLayerName))); err != nil {
		return err
	}
	for _, t := range b.listTrees(s) {
		if err := t.commitStaged(); err != nil {
			return err
		}
	}
	if root := b.getRootTree(s); !pathExists(getSavedLeasePath(dir, rootDirName)) {
		if err := root.moveTo(root.getReplaced(), true); err != nil {
			return err
		}
	}
	saved.Parked = true
	return s.SetDriverState(saved)
}

// CleanRestore implements snapshot.Driver.
func (b *Backend) CleanRestore(ctx context.Context, s *backend.Sandbox) error {
	var trees []tree
	for _, t := range b.listTrees(s) {
		trees = append(trees, t.getStaged(), t.getReplaced())
	}
	return discardTrees(ctx, trees...)
}

// ReleaseSnapshot implements snapshot.Driver.
func (b *Backend) ReleaseSnapshot(ctx context.Context, dir string) error {
	return deleteLeases(ctx, b.OpenLayerStore(), listLeasePaths(dir)...)
}
