package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/snapshot/layer"
)

// composeImage stores, under name, the base layers of composition with a layer of the root's changes and one for each tree.
func (t *transfer) composeImage(ctx context.Context, composition image.Composition, input *os.File, name string) (image.Image, error) {
	rootLayers := composition.RootLayers
	if composition.EngineImage != "" {
		root, err := t.storeArchive(ctx, input, name)
		if err != nil {
			return image.Image{}, err
		}
		rootLayers = root.Layers
	}
	if err := t.session.Pin(ctx, rootLayers...); err != nil {
		return image.Image{}, err
	}
	t.progress.startPhase("exported", 0)
	chain := slices.Clone(rootLayers[:min(composition.BaseLayerCount, len(rootLayers))])
	appendLayer := func(archive io.ReadCloser, filter rewriter) error {
		filter.excludedPaths = composition.ExcludedPaths
		filter.isExport = true
		filter.secrets = composition.Secrets
		content := filter.openRewritten(archive)
		defer func() { _ = content.Close() }()
		id, _, err := t.storeStream(ctx, t.progress.countReads(content), chain)
		chain = append(chain, id)
		return err
	}
	if changes := rootLayers[len(chain):]; len(changes) > 0 {
		archive := t.openPackedLayers(ctx, layer.PackOptions{Layers: changes, Lower: rootLayers[:len(chain)]})
		if err := appendLayer(archive, rewriter{}); err != nil {
			return image.Image{}, err
		}
	}
	root, err := filetree.OpenChain(t.store.Layers.ListPaths(rootLayers))
	if err != nil {
		return image.Image{}, fmt.Errorf("read the root file system: %w", err)
	}
	defer root.Close()
	for _, tree := range composition.Trees {
		target, err := resolveTarget(root, tree.Target)
		if err != nil {
			return image.Image{}, fmt.Errorf("resolve %s: %w", tree.Target, err)
		}
		if target != "/" { // a tree never replaces the root file system
			tree.Target = target
		}
		archive, err := t.openTree(ctx, tree)
		if err != nil {
			return image.Image{}, fmt.Errorf("read %s: %w", tree.Target, err)
		}
		if err := appendLayer(archive, rewriter{tree: tree}); err != nil {
			return image.Image{}, err
		}
	}
	return t.store.Put(ctx, name, image.Image{Config: composition.Config, Layers: chain})
}

// resolveTarget returns target without the symbolic links of root. The sandbox's mount was there, and a layer entry would replace a link.
func resolveTarget(root *filetree.Tree, target string) (string, error) {
	node, missingNames, err := root.Resolve(root.Root, target)
	if errors.Is(err, fs.ErrPermission) && target != "/" { // a private directory of a subordinate id
		parent, err := resolveTarget(root, path.Dir(target))
		return path.Join(parent, path.Base(target)), err
	}
	if err != nil {
		return "", err
	}
	return path.Join("/", node.Path, path.Join(missingNames...)), nil
}

// openTree returns a tar stream of tree, whose first entry is its root directory.
func (t *transfer) openTree(ctx context.Context, tree image.Tree) (io.ReadCloser, error) {
	if tree.ArchivePath != "" {
		return os.Open(tree.ArchivePath)
	}
	if err := t.session.Pin(ctx, tree.Layers...); err != nil {
		return nil, err
	}
	return t.openPackedLayers(ctx, layer.PackOptions{Layers: tree.Layers}), nil
}

func (t *transfer) openPackedLayers(ctx context.Context, options layer.PackOptions) io.ReadCloser {
	return openStream(func(writer io.Writer) error { return t.store.Layers.Pack(ctx, options, writer) })
}

// openStream returns what write writes. Its error is that of the last read. Closing the stream makes further writes fail.
func openStream(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { _ = writer.CloseWithError(write(writer)) }()
	return reader
}
