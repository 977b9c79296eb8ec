package native

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// hasRootTree reports whether the sandbox has a root of its own, which outlasts stops and parking.
func (b *Backend) hasRootTree(s *backend.Sandbox) bool { return b.getRootTree(s).exists() }

// initRootTree replaces the root tree of a sandbox that is not running with one that has the files of base.Layers, and leases them.
// The chain may be empty, and must be leased or pinned. base.Path is optional: it names a lease of exactly that chain
// which is never rewritten in place, and saves an fsync.
func (b *Backend) initRootTree(ctx context.Context, s *backend.Sandbox, base layer.Lease) error {
	root := b.getRootTree(s)
	if err := discardTrees(ctx, root.getStaged(), root); err != nil {
		return err
	}
	err := root.getStaged().create(ctx, base, b.checkOverlay(ctx, s.Dir) == nil)
	if err == nil {
		err = root.commitStaged()
	}
	if err != nil {
		_ = discardTrees(context.WithoutCancel(ctx), root.getStaged()) // or the next call does
		return fmt.Errorf("create the sandbox's root: %w", err)
	}
	return nil
}

// getRootWriteDir returns the host directory that holds what the sandbox has written to its root tree.
func (b *Backend) getRootWriteDir(s *backend.Sandbox) string {
	root := b.getRootTree(s)
	if root.isLayered() {
		return root.getUpperDir()
	}
	return root.path
}

// commitRootTree returns the chain of a stopped sandbox's root tree, which session has pinned.
// It may move the tree's files into a layer, so the sandbox can only be removed afterwards.
func (b *Backend) commitRootTree(ctx context.Context, s *backend.Sandbox, session *layer.Session) (layer.Chain, error) {
	root := b.getRootTree(s)
	if !root.isLayered() {
		return root.save(ctx, session)
	}
	chain, err := root.readChain()
	if err != nil {
		return nil, err
	}
	id, err := session.Adopt(ctx, root.getUpperDir())
	if err != nil {
		return nil, err
	}
	return session.Flatten(ctx, append(chain, id))
}

// prepareTreeMounts returns the mounts of the root tree, which is first if there is one, of /workspace, and of the
// home directory at homeTarget. It omits a directory that is in memory or that one of the user's mounts covers.
func (b *Backend) prepareTreeMounts(ctx context.Context, s *backend.Sandbox, homeTarget string) ([]wire.Entry, error) {
	var trees []tree
	var targets []string
	if b.hasRootTree(s) {
		trees = append(trees, b.getRootTree(s))
		targets = append(targets, "/")
	}
	for index, target := range []string{backend.Workspace, homeTarget} {
		if !s.Spec.InMemory && !s.Spec.HasMountAt(target) {
			trees = append(trees, b.listPersistentTrees(s)[index])
			targets = append(targets, target)
		}
	}
	// The state root may have been moved to a file system that overlayfs cannot use.
	needsCopy := slices.ContainsFunc(trees, tree.isLayered) && !isDiskLow(s.Dir) && b.checkOverlay(ctx, s.Dir) != nil
	mounts := make([]wire.Entry, len(trees))
	for index, t := range trees {
		var err error
		if needsCopy {
			err = t.materialize(ctx)
		}
		if err == nil {
			mounts[index], err = t.prepareMount(ctx, targets[index])
		}
		if err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// stopGuest ends the sandbox's processes, and does not wait for its overlays to be unmounted.
func (b *Backend) stopGuest(ctx context.Context, s *backend.Sandbox) error {
	// A mount keeps the space of deleted files in use.
	if slices.ContainsFunc(b.listTrees(s), tree.isLayered) && !isDiskLow(s.Dir) {
		defer b.deferUnmount(s)()
	}
	return b.Guests.Stop(ctx, s)
}

// removeTrees deletes the trees of a stopped sandbox that depth includes. The root tree is part of backend.Instance.
func (b *Backend) removeTrees(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	root := b.getRootTree(s)
	trees := []tree{root, root.getStaged(), b.getTree(s.Dir, overlayTrialName)}
	if depth >= backend.GuestState {
		trees = append(trees, b.getTree(s.Dir, backend.StateDir))
	}
	if depth >= backend.PersistentFiles {
		trees = append(trees, b.listPersistentTrees(s)...)
	}
	return discardTrees(ctx, trees...)
}
