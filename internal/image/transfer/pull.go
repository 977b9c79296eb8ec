package transfer

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/berth/berth/internal/image"
)

// pullImage stores the image that a registry has for name.
func (t *transfer) pullImage(ctx context.Context, name string) (image.Image, error) {
	reference, err := image.ParseReference(name)
	if err != nil {
		return image.Image{}, err
	}
	client, err := newRegistryClient(ctx, reference)
	if err != nil {
		return image.Image{}, err
	}
	source, err := client.resolveImage(ctx)
	if err != nil {
		return image.Image{}, client.describeError(err)
	}
	source.action = "pulling " + reference.FormatShort()
	// Concurrent pulls of one image download it once.
	unlock, err := acquireLock(ctx, t.getDownloadLockPath(source), os.O_CREATE|os.O_RDWR)
	if err != nil {
		return image.Image{}, err
	}
	defer unlock()
	record, err := t.storeLayers(ctx, source)
	if err != nil {
		return image.Image{}, err
	}
	return t.store.PutRecord(ctx, name, record)
}

// getDownloadLockPath returns one of 256 files, so that they need never be deleted.
func (t *transfer) getDownloadLockPath(source imageSource) string {
	return filepath.Join(t.store.Layers.HoldersDir(), "pull-"+computeHash(source.configFile).Hex[:2]+".lock")
}

// resolveImage reads the manifest and the configuration of the client's reference.
func (c *registryClient) resolveImage(ctx context.Context) (imageSource, error) {
	puller, err := remote.NewPuller(c.options...)
	if err != nil {
		return imageSource{}, err
	}
	repository := c.reference.Context()
	top, err := puller.Get(ctx, c.reference)
	if err != nil {
		return imageSource{}, err
	}
	data, err := readDocument(bytes.NewReader(top.Manifest), v1.Hash{})
	if err != nil {
		return imageSource{}, err
	}
	manifest, data, err := resolveManifest(data, func(entry v1.Descriptor) ([]byte, error) {
		child, err := puller.Get(ctx, repository.Digest(entry.Digest.String()))
		if err != nil {
			return nil, err
		}
		return readDocument(bytes.NewReader(child.Manifest), entry.Digest)
	})
	if err != nil {
		return imageSource{}, err
	}
	source := imageSource{manifest: data, digest: top.Digest.String(), repository: repository.Name(), layers: manifest.Layers}
	source.openBlob = func(ctx context.Context, descriptor v1.Descriptor) (io.ReadCloser, error) {
		remoteBlob, err := puller.Layer(ctx, repository.Digest(descriptor.Digest.String()))
		if err != nil {
			return nil, c.describeError(err)
		}
		content, err := remoteBlob.Compressed()
		return content, c.describeError(err)
	}
	source.configFile, err = source.readBlobDocument(ctx, *manifest.Config)
	return source, err
}
