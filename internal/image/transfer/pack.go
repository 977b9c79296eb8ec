package transfer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
)

// packedImage is a stored image in the form that a registry or an archive takes.
type packedImage struct {
	image.Image
	manifest, configFile []byte
	manifestType         types.MediaType
	layers               []blob
}

// packImage returns the image name with an archive of each layer. It has the original digests if its archives are the original ones.
func (t *transfer) packImage(ctx context.Context, name string, requiresCompression bool) (packedImage, error) {
	record, err := t.store.GetRecord(name)
	if err != nil {
		return packedImage{}, err
	}
	chain := record.GetOriginalLayers()
	if err := t.session.Pin(ctx, chain...); err != nil {
		return packedImage{}, err
	}
	packed := packedImage{Image: record.Image, configFile: record.ConfigFile, layers: make([]blob, len(chain))}
	t.progress.startPhase("compressed", 0)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayerCount)
	for index := range chain {
		group.Go(func() (err error) {
			packed.layers[index], err = t.ensureBlob(ctx, chain[:index+1], requiresCompression)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return packedImage{}, err
	}
	packed.ensureConfigFile()
	packed.ensureManifest(record.Manifest)
	return packed, nil
}

// ensureConfigFile creates a configuration file, unless the original one describes the archives.
func (p *packedImage) ensureConfigFile() {
	var diffIDs []v1.Hash
	for _, archive := range p.layers {
		diffIDs = append(diffIDs, archive.DiffID)
	}
	var original v1.ConfigFile
	if json.Unmarshal(p.configFile, &original) != nil || !slices.Equal(original.RootFS.DiffIDs, diffIDs) {
		p.configFile, _ = json.Marshal(newConfigFile(p.Config, p.Created, diffIDs)) // strings and numbers always encode
	}
}

// ensureManifest uses originalData if that describes the configuration file and the archives, and otherwise creates a manifest.
func (p *packedImage) ensureManifest(originalData []byte) {
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{}}
	manifest.Config = v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: computeHash(p.configFile), Size: int64(len(p.configFile))}
	for _, archive := range p.layers {
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: archive.MediaType, Digest: archive.Digest, Size: archive.Size})
	}
	var original v1.Manifest
	haveSameDigest := func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }
	isCurrent := json.Unmarshal(originalData, &original) == nil && haveSameDigest(original.Config, manifest.Config) &&
		slices.EqualFunc(original.Layers, manifest.Layers, haveSameDigest)
	p.manifestType = types.OCIManifestSchema1
	if !isCurrent {
		p.manifest, _ = json.Marshal(manifest) // strings and numbers always encode
		return
	}
	p.manifest = originalData
	if original.MediaType != "" {
		p.manifestType = original.MediaType
	}
}

// ensureBlob returns the archive of the top layer of chain. If there is none, or it must be compressed, it stores a gzip archive.
func (t *transfer) ensureBlob(ctx context.Context, chain layer.Chain, requiresCompression bool) (blob, error) {
	topIndex := len(chain) - 1
	sideDir := t.store.Layers.SideDir(chain[topIndex])
	unlock, err := acquireLock(ctx, sideDir, os.O_RDONLY)
	if err != nil {
		return blob{}, err
	}
	defer unlock()
	existing, openErr := openBlob(sideDir)
	if openErr == nil && (!requiresCompression || existing.MediaType != types.OCIUncompressedLayer) {
		return existing, nil
	}
	source := io.NopCloser(existing.newReader())
	if openErr != nil {
		packed := t.openPackedLayers(ctx, layer.PackOptions{Layers: chain[topIndex:], Lower: chain[:topIndex]})
		source = rewriter{}.openRewritten(packed)
	}
	defer func() { _ = source.Close() }()
	compressed, err := t.compressToBlob(source)
	if err != nil {
		return blob{}, fmt.Errorf("pack layer %d: %w", len(chain), err)
	}
	if openErr == nil && compressed.DiffID != existing.DiffID {
		return blob{}, fmt.Errorf("%s is corrupt; remove the image, and import it again", existing.file.Name())
	}
	if err := compressed.moveTo(sideDir); err != nil || openErr != nil {
		return compressed, err
	}
	return compressed, os.Remove(filepath.Join(sideDir, existing.Digest.Hex))
}

// compressToBlob writes source to a temporary file with gzip, which every engine reads.
func (t *transfer) compressToBlob(source io.Reader) (archive blob, err error) {
	if archive.file, err = os.CreateTemp(t.scratchDir, "blob-"); err != nil {
		return blob{}, err
	}
	compressedSum := newDigester()
	contentSum := newDigester()
	buffered := bufio.NewWriterSize(io.MultiWriter(archive.file, compressedSum), copyBufferBytes)
	compressor := gzip.NewWriter(buffered)
	if _, err := io.Copy(io.MultiWriter(compressor, contentSum, t.progress), source); err != nil {
		return blob{}, err
	}
	if err := errors.Join(compressor.Close(), buffered.Flush()); err != nil {
		return blob{}, err
	}
	archive.blobInfo = blobInfo{
		MediaType: types.OCILayer, Digest: compressedSum.getDigest(), Size: compressedSum.byteCount, DiffID: contentSum.getDigest(),
	}
	return archive, nil
}
