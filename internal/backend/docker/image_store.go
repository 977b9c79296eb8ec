package docker

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	imagestore "github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/pipeline"
)

// SaveImage implements backend.ImageEngine.
func (b *Backend) SaveImage(ctx context.Context, name string, archive io.Writer) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	// Given a name without a tag, `docker save` would write every tag of the repository.
	found, err := e.inspectImage(ctx, name)
	if err != nil {
		return err
	}
	return e.Run(ctx, nil, archive, nil, "save", found.ID)
}

// getLoadRecordPath returns the file that holds the ID, in Berth's store, of an image that was loaded into an engine as engineID.
func (b *Backend) getLoadRecordPath(engineID string) string {
	return filepath.Join(b.host.Config.CacheDir(), "loaded-images", filepath.Base(trimAlgorithm(engineID)))
}

// findStoredImage returns the image of Berth's store that has the tag name.
func (b *Backend) findStoredImage(name string) (stored imagestore.Image, isFound bool) {
	stored, err := b.host.OpenImageStore().Get(name)
	if err != nil {
		return stored, false
	}
	reference, err := imagestore.ParseReference(name)
	return stored, err == nil && reference.Tag != "" && reference.FormatShort() == stored.Name
}

// isOutdatedCopy reports whether the engine's image was loaded from Berth's store, which has another image for name by now.
func (b *Backend) isOutdatedCopy(name string, engineImage image) bool {
	loadedID, err := os.ReadFile(b.getLoadRecordPath(engineImage.ID))
	if err != nil {
		return false
	}
	stored, isFound := b.findStoredImage(name)
	return isFound && stored.ID != string(loadedID)
}

// fetchImage gives the engine the image name: from Berth's store if that has it, and otherwise from its registry.
func (b *Backend) fetchImage(ctx context.Context, e engine, name string) (image, error) {
	stored, isFound := b.findStoredImage(name)
	if !isFound {
		if err := e.Run(ctx, nil, b.host.Progress, nil, "pull", name); err != nil {
			return image{}, fmt.Errorf("cannot pull the image %s: %w", name, err)
		}
		return e.inspectImage(ctx, name)
	}
	_, _ = fmt.Fprintf(b.host.Progress, "berth: loading the image %s into %s\n", stored.Name, e.Name())
	err := pipeline.Run(func(archive io.Writer) (err error) {
		stored, err = b.host.OpenImageStore().Save(ctx, name, archive, b.host.Progress)
		return err
	}, func(archive io.Reader) error {
		return e.Run(ctx, archive, nil, nil, "load")
	})
	if err != nil {
		return image{}, fmt.Errorf("cannot load the image %s: %w", name, err)
	}
	loaded, err := e.inspectImage(ctx, name)
	if err != nil {
		return image{}, err
	}
	recordPath := b.getLoadRecordPath(loaded.ID)
	if err := os.MkdirAll(filepath.Dir(recordPath), 0o700); err != nil {
		return image{}, fmt.Errorf("record the loaded image %s: %w", name, err)
	}
	return loaded, os.WriteFile(recordPath, []byte(stored.ID), 0o600)
}
