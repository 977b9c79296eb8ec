package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// rootDirName, in Sandbox.Dir, is the root tree of a sandbox with an image.
const rootDirName = "root"

// The subdirectories of a tree's overlay directory.
const (
	upperName = "upper"
	workName  = "work"
)

// tree is one of the directories that a sandbox writes. Its files on the host are:
//
//	NAME           the plain directory, unless the tree is layered
//	NAME.overlay   the upper and work directories of a layered tree
//	NAME.lease     the chain that a layered tree is on, or that a plain root was copied from
//	NAME.index     what the last save has copied, which is only a cache
type tree struct {
	store *layer.Store
	// path is the plain directory's.
	path string
}

func (b *Backend) getTree(dir, name string) tree {
	return tree{store: b.OpenLayerStore(), path: filepath.Join(dir, name)}
}

func (b *Backend) getRootTree(s *backend.Sandbox) tree { return b.getTree(s.Dir, rootDirName) }

func (b *Backend) listPersistentTrees(s *backend.Sandbox) []tree {
	return []tree{b.getTree(s.PersistentDir, backend.WorkspaceDir), b.getTree(s.PersistentDir, backend.HomeDir)}
}

// listTrees returns every tree that a sandbox may have.
func (b *Backend) listTrees(s *backend.Sandbox) []tree {
	return append(b.listPersistentTrees(s), b.getRootTree(s), b.getTree(s.Dir, backend.StateDir))
}

func (t tree) getName() string       { return filepath.Base(t.path) }
func (t tree) getOverlayDir() string { return t.path + backend.OverlaySuffix }
func (t tree) getUpperDir() string   { return filepath.Join(t.getOverlayDir(), upperName) }
func (t tree) getLeasePath() string  { return t.path + layer.LeaseSuffix }
func (t tree) getIndexPath() string  { return t.path + ".index" }
func (t tree) isLayered() bool       { return backend.IsLayered(t.path) }
func (t tree) exists() bool          { return t.isLayered() || pathExists(t.path) }

// getStaged returns the tree that commitStaged renames to t.
func (t tree) getStaged() tree { return tree{t.store, t.path + fstree.StagedSuffix} }

// getReplaced returns the tree that commitStaged renames t to.
func (t tree) getReplaced() tree { return tree{t.store, t.path + fstree.ReplacedSuffix} }

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readChain returns the layers below a layered tree.
func (t tree) readChain() (layer.Chain, error) {
	lease, err := layer.ReadLease(t.getLeasePath(), nil)
	if err != nil {
		return nil, fmt.Errorf("read the layers of %s: %w", t.path, err)
	}
	return lease.Layers, nil
}

// prepareMount returns the tree's mount at target. It creates a missing tree as an empty plain directory.
func (t tree) prepareMount(ctx context.Context, target string) (wire.Entry, error) {
	if !t.isLayered() {
		return wire.Entry{Kind: wire.Bind, Source: t.path, Target: target}, fstree.MakeDir(t.path)
	}
	chain, err := t.readChain()
	if err != nil {
		return wire.Entry{}, err
	}
	if err := t.store.Verify(ctx, chain...); err != nil {
		return wire.Entry{}, fmt.Errorf("mount %s: %w", target, err)
	}
	return wire.Entry{
		Kind: wire.Overlay, Source: t.getUpperDir(), Target: target,
		LowerDirs: t.store.ListPaths(chain), WorkDir: filepath.Join(t.getOverlayDir(), workName),
	}, nil
}

// save returns a chain with the tree's present files, which session has pinned.
func (t tree) save(ctx context.Context, session *layer.Session) (layer.Chain, error) {
	options := layer.SaveOptions{IndexPath: t.getIndexPath(), IsUpper: t.isLayered()}
	var err error
	if options.IsUpper {
		options.LiveDir = t.getUpperDir()
		options.Base, err = t.readChain()
	} else {
		options.LiveDir, err = filepath.EvalSymlinks(t.path) // the user may have moved it to another disk
	}
	if err != nil {
		return nil, err
	}
	return session.Save(ctx, options)
}

// create gives a tree that does not exist the files of base, as an overlay or else as a copy.
func (t tree) create(ctx context.Context, base layer.Lease, isOverlay bool) error {
	// A copied root keeps its lease, so that its snapshots share the image's layers.
	if isOverlay || t.getName() == rootDirName+fstree.StagedSuffix {
		if err := t.copyLease(ctx, base); err != nil {
			return err
		}
	}
	if !isOverlay {
		return t.store.Materialize(ctx, base.Layers, t.path, t.getIndexPath())
	}
	for _, dir := range []string{t.getOverlayDir(), filepath.Join(t.getOverlayDir(), workName)} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return t.store.CreateUpperDir(ctx, base.Layers, t.getUpperDir())
}

// copyLease leases the layers of source for the tree. A hard link to source's file, which is on disk, needs no fsync.
func (t tree) copyLease(ctx context.Context, source layer.Lease) error {
	if source.Path != "" && os.Link(source.Path, t.getLeasePath()) == nil {
		return t.store.Verify(ctx, source.Layers...)
	}
	return t.store.SetLease(ctx, t.getLeasePath(), source.Layers, nil)
}

// commitStaged replaces the tree with its staged one, if there is one. A repeated call completes an interrupted one.
func (t tree) commitStaged() error {
	staged := t.getStaged()
	if !staged.exists() {
		return nil
	}
	// Without a staged lease, the tree's own is either the new one, or one that the plain tree does not need.
	hasNewLease := !pathExists(staged.getLeasePath()) && (staged.isLayered() || t.getName() == rootDirName)
	if err := t.moveTo(t.getReplaced(), !hasNewLease); err != nil {
		return err
	}
	return staged.moveTo(t, true)
}

// moveTo renames the tree's files. The directory is last, so a tree that exists has its lease.
func (t tree) moveTo(destination tree, includesLease bool) error {
	renames := [][2]string{
		{t.getIndexPath(), destination.getIndexPath()}, {t.path, destination.path}, {t.getOverlayDir(), destination.getOverlayDir()},
	}
	if includesLease {
		renames = append([][2]string{{t.getLeasePath(), destination.getLeasePath()}}, renames...)
	}
	for _, paths := range renames {
		if err := syscall.Rename(paths[0], paths[1]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("rename %s to %s: %w", paths[0], paths[1], err)
		}
	}
	return nil
}

// materialize turns a layered tree that is not mounted into a plain one. It stays layered until the copy is complete.
func (t tree) materialize(ctx context.Context) error {
	if !t.isLayered() {
		return nil
	}
	session, err := t.store.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	chain, err := t.save(ctx, session)
	if err != nil {
		return err
	}
	if err := discardDirs(ctx, t.store, t.path); err != nil { // a killed call's partial copy
		return err
	}
	if err := t.store.Materialize(ctx, chain, t.path, t.getIndexPath()); err != nil {
		return errors.Join(err, discardDirs(context.WithoutCancel(ctx), t.store, t.path))
	}
	syscall.Sync() // the copy is about to be the only one
	if err := t.store.Discard(ctx, t.getOverlayDir()); err != nil {
		return err
	}
	return deleteLeases(ctx, t.store, t.getLeasePath())
}
