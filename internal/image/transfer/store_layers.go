package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// maxDownloadAttempts is how often a layer is requested if its connection breaks.
const maxDownloadAttempts = 4

var downloadBackoff = backoff.Policy{Initial: 200 * time.Millisecond, Max: 5 * time.Second, Factor: 3}

// errInterrupted marks a download that may succeed if it is repeated.
var errInterrupted = errors.New("it is truncated")

// imageSource is an image in a registry or an archive.
type imageSource struct {
	// action starts the progress lines, as in "pulling debian:13".
	action               string
	manifest, configFile []byte
	// digest and repository are empty unless the source is a registry.
	digest, repository string
	// layers may have zero digests, which are then not verified. Diff IDs always are.
	layers   []v1.Descriptor
	openBlob func(context.Context, v1.Descriptor) (io.ReadCloser, error)
}

func (s imageSource) readBlobDocument(ctx context.Context, descriptor v1.Descriptor) ([]byte, error) {
	content, err := s.openBlob(ctx, descriptor)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	return readDocument(content, descriptor.Digest)
}

// computeLayerID returns the ID of a layer on parents. The unpacked files depend on those, and on the id mapping.
func (t *transfer) computeLayerID(parents layer.Chain, diffID v1.Hash) layer.ID {
	return t.store.Layers.DeriveID("image", fmt.Sprint(parents), diffID.String())
}

// storeLayers downloads the layers of source that the store lacks, unpacks each as soon as those below it are there,
// and returns the image's record.
func (t *transfer) storeLayers(ctx context.Context, source imageSource) (image.Record, error) {
	config, err := parseConfigFile(source.configFile, len(source.layers))
	if err != nil {
		return image.Record{}, err
	}
	chain := layer.Chain{}
	for _, diffID := range config.RootFS.DiffIDs {
		chain = append(chain, t.computeLayerID(chain, diffID))
	}
	missingIndexes, err := t.findMissingLayers(ctx, source, chain)
	if err != nil {
		return image.Record{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayerCount + 1)
	downloads := make([]chan blob, len(chain))
	for _, index := range missingIndexes {
		downloads[index] = make(chan blob, 1)
	}
	group.Go(func() error {
		for _, index := range missingIndexes {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case archive := <-downloads[index]:
				if err := t.storeDownload(ctx, archive, chain[:index]); err != nil {
					return fmt.Errorf("layer %d of %d: %w", index+1, len(chain), err)
				}
			}
		}
		return nil
	})
	for _, index := range missingIndexes {
		group.Go(func() error {
			archive, err := t.downloadWithRetries(ctx, source, source.layers[index])
			if err != nil {
				return fmt.Errorf("layer %d of %d: %w", index+1, len(chain), err)
			}
			archive.DiffID = config.RootFS.DiffIDs[index]
			downloads[index] <- archive
			return nil
		})
	}
	record := newRecord(config, source.configFile, chain)
	record.Digest = source.digest
	record.Manifest = source.manifest
	return record, group.Wait()
}

func newRecord(config *imageConfigFile, configFile []byte, chain layer.Chain) image.Record {
	return image.Record{
		ConfigFile: configFile,
		ID:         image.ComputeDigest(configFile), Created: config.Created.Time, Config: config.Config, Layers: chain,
	}
}

// findMissingLayers pins the layers of chain that the store has, checks the sizes of the others, and starts their progress.
func (t *transfer) findMissingLayers(ctx context.Context, source imageSource, chain layer.Chain) (missingIndexes []int, err error) {
	var totalBytes int64
	for index, id := range chain {
		if t.session.Pin(ctx, id) == nil {
			continue
		}
		if size := source.layers[index].Size; size < 0 || size > image.MaxLayerBytes {
			return nil, wire.Errorf(wire.TooLarge, "layer %d of %d has %s, and the limit is %s",
				index+1, len(chain), humanize.FormatSize(size), humanize.FormatSize(image.MaxLayerBytes))
		}
		missingIndexes = append(missingIndexes, index)
		totalBytes += source.layers[index].Size
	}
	if len(missingIndexes) > 0 && source.action != "" {
		t.progress.printLine("%s: %s, %s", source.action, humanize.FormatCount(len(missingIndexes), "layer"), humanize.FormatSize(totalBytes))
	}
	t.progress.startPhase("downloaded", totalBytes)
	return missingIndexes, t.checkFreeSpace(totalBytes)
}

// checkFreeSpace fails if the store's disk cannot hold even byteCount bytes of archives.
func (t *transfer) checkFreeSpace(byteCount int64) error {
	var filesystem unix.Statfs_t
	isKnown := unix.Statfs(t.scratchDir, &filesystem) == nil && filesystem.Blocks > 0
	if isKnown && float64(byteCount) > float64(filesystem.Bfree)*float64(filesystem.Bsize) {
		return unix.ENOSPC
	}
	return nil
}

// downloadWithRetries returns a blob in a temporary file. It sets neither its media type nor its diff ID.
func (t *transfer) downloadWithRetries(ctx context.Context, source imageSource, descriptor v1.Descriptor) (archive blob, err error) {
	archive.Size = descriptor.Size
	archive.Repository = source.repository
	for attempt := range downloadBackoff.Attempts(ctx) {
		if archive.file, err = os.CreateTemp(t.scratchDir, "blob-"); err != nil {
			return blob{}, err
		}
		if archive.Digest, err = t.downloadBlob(ctx, source, descriptor, archive.file); err == nil {
			return archive, nil
		}
		_ = archive.file.Close()
		_ = os.Remove(archive.file.Name()) // or the collector does
		if !errors.Is(err, errInterrupted) || source.repository == "" || attempt+1 == maxDownloadAttempts {
			break
		}
	}
	return blob{}, err
}

// downloadBlob copies a blob to file, verifies its size and digest, and returns the digest.
func (t *transfer) downloadBlob(ctx context.Context, source imageSource, descriptor v1.Descriptor, file *os.File) (v1.Hash, error) {
	content, err := source.openBlob(ctx, descriptor)
	if err != nil {
		return v1.Hash{}, err
	}
	defer func() { _ = content.Close() }()
	sum := newDigester()
	_, err = io.Copy(io.MultiWriter(file, sum, t.progress), io.LimitReader(content, descriptor.Size+1))
	digest := sum.getDigest()
	_, isFileError := errors.AsType[*fs.PathError](err)
	switch {
	case isFileError || ctx.Err() != nil:
		return digest, errors.Join(err, ctx.Err())
	case sum.byteCount > descriptor.Size:
		return digest, wire.Errorf(wire.Invalid, "it is larger than the %d bytes that the manifest declares", descriptor.Size)
	case sum.byteCount < descriptor.Size:
		t.progress.addBytes(-sum.byteCount)
		return digest, fmt.Errorf("%w: %d of %d bytes arrived", errInterrupted, sum.byteCount, descriptor.Size)
	case descriptor.Digest != v1.Hash{} && digest != descriptor.Digest:
		return digest, wire.Errorf(wire.Invalid, "it is corrupt: its digest is %s, and the manifest declares %s", digest, descriptor.Digest)
	}
	return digest, nil
}
