package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire/archive"
)

// overlayTrialName is the directory in which checkOverlay mounts an overlay.
const overlayTrialName = "overlay-trial"

// LocateStorage implements backend.StorageLocator.
func (*Backend) LocateStorage(s *backend.Sandbox) (backend.Storage, error) {
	storage := backend.Storage{OnHost: true}
	state, err := backend.DecodeDriverState[driverState](s)
	if state.Image != nil {
		storage.Home = state.Image.Home
		storage.SeededTemporaryDirs = state.Image.TemporaryDirs
		storage.StartDir = state.Image.getStartDir(s.Spec)
	}
	return storage, err
}

// MaterializeFiles implements backend.LayeredStorage.
func (b *Backend) MaterializeFiles(ctx context.Context, s *backend.Sandbox) error {
	for _, t := range b.listPersistentTrees(s) {
		if err := t.materialize(ctx); err != nil {
			return fmt.Errorf("copy %s out of its layers: %w", t.path, err)
		}
	}
	return nil
}

// mayHaveForeignFiles reports whether the sandbox's trees may have files that only berth-layers can read.
func (b *Backend) mayHaveForeignFiles(s *backend.Sandbox) bool {
	return s.Spec.Image != "" && os.Geteuid() != 0 && b.OpenLayerStore().Mapping().HasSubordinateIDs()
}

// OpenHostView implements backend.LayeredStorage. The caller owns every file of a copy.
func (b *Backend) OpenHostView(
	ctx context.Context, s *backend.Sandbox, name string, isExcluded func(string) bool,
) (dir string, release func(), err error) {
	t := b.getTree(s.PersistentDir, name)
	if !t.isLayered() && (!t.exists() || !b.mayHaveForeignFiles(s)) {
		return t.path, func() {}, nil
	}
	session, err := t.store.NewSession()
	if err != nil {
		return "", nil, err
	}
	dir, err = session.CreateScratchDir()
	if err == nil {
		err = t.extractTo(ctx, dir, isExcluded)
	}
	if err != nil {
		session.Close()
		return "", nil, err
	}
	return dir, session.Close, nil
}

// extractTo copies the tree's files into dir without their owners. It omits the top-level entries that isExcluded selects.
func (t tree) extractTo(ctx context.Context, dir string, isExcluded func(string) bool) error {
	const prefix = "top"
	request := layer.PackRequest{LayerDirs: []string{t.path}, Prefix: prefix, IsPlainArchive: true}
	if t.isLayered() {
		chain, err := t.readChain()
		if err != nil {
			return err
		}
		request.LayerDirs = append(t.store.ListPaths(chain), t.getUpperDir())
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	reader, writer := io.Pipe()
	var packing errgroup.Group
	packing.Go(func() error {
		err := t.store.Run(ctx, layer.Call{Operation: layer.OperationPack, Request: request, Stdout: writer})
		_ = writer.CloseWithError(err)
		return err
	})
	isSkipped := func(name string) bool {
		topName, _, _ := strings.Cut(filepath.Clean(name), "/")
		return topName != "." && isExcluded(topName)
	}
	err = archive.Unpack(root, reader, archive.Options{Top: ".", Skip: isSkipped})
	_ = reader.Close()
	packErr := packing.Wait()
	return cmp.Or(err, packErr)
}

// Size implements backend.Sizer. It counts the layers that the sandbox leased before any other did, so that
// a sum over sandboxes has each layer once. It leaves out the layers of images.
func (b *Backend) Size(ctx context.Context, s *backend.Sandbox, _ []string) (int64, error) {
	store := b.OpenLayerStore()
	leases, err := store.ListLeases()
	size := store.Size(listOwnLayers(leases, store.HoldersDir(), s.Dir))
	if b.mayHaveForeignFiles(s) { // add what the caller's own walk cannot list
		var dirs []string
		for _, t := range b.listTrees(s) {
			if filepath.Dir(t.path) == s.Dir {
				dirs = append(dirs, t.path, t.getOverlayDir())
			}
		}
		usage, measureErr := store.Measure(ctx, dirs...)
		for _, dir := range dirs {
			usage.AllocatedBytes -= fstree.MeasureSize(dir)
		}
		size += max(0, usage.AllocatedBytes)
		err = errors.Join(err, measureErr)
	}
	return size, err
}

// listOwnLayers returns the layers whose first lease is in sandboxDir. Those below holdersDir come first, and then the oldest.
func listOwnLayers(leases []layer.Lease, holdersDir, sandboxDir string) (ids []layer.ID) {
	type holder struct {
		layer.Lease
		created time.Time
	}
	var holders []holder
	for _, lease := range leases {
		if fstree.IsWithin(lease.Path, holdersDir) {
			holders = append(holders, holder{Lease: lease})
		} else if info, err := os.Lstat(lease.Path); err == nil {
			holders = append(holders, holder{lease, info.ModTime()})
		}
	}
	// A fork's lease is a hard link to a snapshot's, which has the longer path.
	slices.SortFunc(holders, func(a, b holder) int {
		return cmp.Or(a.created.Compare(b.created), strings.Count(b.Path, "/")-strings.Count(a.Path, "/"), cmp.Compare(a.Path, b.Path))
	})
	// The store's path may have symbolic links that sandboxDir has resolved. The last element is unique to the sandbox.
	ownElement := "/" + filepath.Base(sandboxDir) + "/"
	isCounted := map[layer.ID]bool{}
	for _, holder := range holders {
		for _, id := range holder.Layers {
			if !isCounted[id] && strings.Contains(holder.Path, ownElement) {
				ids = append(ids, id)
			}
			isCounted[id] = true
		}
	}
	return ids
}

// describeStorage adds the snapshot driver and the id mapping to health.
func (b *Backend) describeStorage(ctx context.Context, health *backend.Health) {
	parentDir := b.Config.SandboxDir()
	for !pathExists(parentDir) {
		parentDir = filepath.Dir(parentDir)
	}
	dir, err := os.MkdirTemp(parentDir, ".doctor-")
	if err == nil {
		defer func() { _ = os.Remove(dir) }()
		err = b.checkOverlay(ctx, dir)
	}
	if err == nil {
		health.Details = append(health.Details, "snapshot driver: overlay, so a fork or a restore copies nothing")
	} else {
		health.Problems = append(health.Problems, backend.Problem{
			What: fmt.Sprintf("snapshot driver: copy, so each fork, restore and image copies every file: %v", err),
			Fix:  "set terminal.sandbox_dir to a directory on ext4, XFS or Btrfs; in a container, to a volume",
		})
	}
	mapping := b.OpenLayerStore().Mapping()
	detail := "id mapping: " + mapping.String()
	if mapping.Advice != "" {
		detail += ". An image that needs other users, such as PostgreSQL's, needs more: " + mapping.Advice
	}
	health.Details = append(health.Details, detail)
}
