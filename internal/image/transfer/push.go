package transfer

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
)

// pushImage uploads the image source as target. It sends only the layers that the registry lacks.
func (t *transfer) pushImage(ctx context.Context, source, target string) (image.Image, error) {
	reference, err := image.ParseReference(target)
	if err != nil {
		return image.Image{}, err
	}
	client, err := newRegistryClient(ctx, reference)
	if err != nil {
		return image.Image{}, err
	}
	packed, err := t.packImage(ctx, source, true)
	if err != nil {
		return image.Image{}, err
	}
	uploadedCount, err := t.uploadImage(ctx, client, packed)
	if err != nil {
		return image.Image{}, client.describeError(err)
	}
	packed.Name = reference.FormatShort()
	packed.Digest = computeHash(packed.manifest).String()
	t.progress.printLine("uploaded %s; the registry had %d", humanize.FormatCount(uploadedCount, "layer"), len(packed.layers)-uploadedCount)
	return packed.Image, nil
}

// uploadImage uploads the blobs and then the manifest, and returns the number of layers that it sent.
func (t *transfer) uploadImage(ctx context.Context, client *registryClient, packed packedImage) (uploadedCount int, err error) {
	pusher, err := remote.NewPusher(client.options...)
	if err != nil {
		return 0, err
	}
	repository := client.reference.Context()
	if err := pusher.Upload(ctx, repository, static.NewLayer(packed.configFile, types.OCIConfigJSON)); err != nil {
		return 0, err
	}
	t.progress.startPhase("uploaded", 0)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayerCount)
	var sentLayerCount atomic.Int64
	for _, archive := range packed.layers {
		group.Go(func() error {
			upload := &layerUpload{archive: archive, progress: t.progress}
			if err := upload.send(groupCtx, pusher, repository); err != nil {
				return err
			}
			if upload.wasRead.Load() {
				sentLayerCount.Add(1)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return int(sentLayerCount.Load()), pusher.Put(ctx, client.reference, packed)
}

// RawManifest implements remote.Taggable.
func (p packedImage) RawManifest() ([]byte, error) { return p.manifest, nil }

// MediaType is the type under which go-containerregistry uploads the manifest.
func (p packedImage) MediaType() (types.MediaType, error) { return p.manifestType, nil }

// layerUpload is a partial.CompressedLayer.
type layerUpload struct {
	archive  blob
	progress *progressMeter
	wasRead  atomic.Bool
}

// send uploads the layer, unless the repository has it or can mount it from the one that it was pulled from.
func (u *layerUpload) send(ctx context.Context, pusher *remote.Pusher, repository name.Repository) error {
	content, err := partial.CompressedToLayer(u)
	if err != nil {
		return err
	}
	if origin, err := name.NewRepository(u.archive.Repository); err == nil && origin.RegistryStr() == repository.RegistryStr() {
		content = &remote.MountableLayer{Layer: content, Reference: origin.Digest(u.archive.Digest.String())}
	}
	return pusher.Upload(ctx, repository, content)
}

// Digest implements partial.CompressedLayer.
func (u *layerUpload) Digest() (v1.Hash, error) { return u.archive.Digest, nil }

// Size implements partial.CompressedLayer.
func (u *layerUpload) Size() (int64, error) { return u.archive.Size, nil }

// MediaType implements partial.CompressedLayer.
func (u *layerUpload) MediaType() (types.MediaType, error) { return u.archive.MediaType, nil }

// Compressed implements partial.CompressedLayer.
func (u *layerUpload) Compressed() (io.ReadCloser, error) {
	u.wasRead.Store(true)
	return io.NopCloser(u.progress.countReads(u.archive.newReader())), nil
}
