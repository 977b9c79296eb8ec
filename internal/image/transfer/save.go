package transfer

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/berth/berth/internal/image"
)

// errOutput marks a failure to write the caller's archive, which is not on the store's disk.
var errOutput = errors.New("write the archive")

// archiveFile is a file of an image archive.
type archiveFile struct {
	name    string
	size    int64
	content io.Reader
}

func newDocumentFile(name string, data []byte) archiveFile {
	return archiveFile{name: name, size: int64(len(data)), content: bytes.NewReader(data)}
}

// saveImage writes the image name to output as an OCI layout with Docker's manifest.json, as `docker save` does.
func (t *transfer) saveImage(ctx context.Context, name string, output io.Writer) (image.Image, error) {
	packed, err := t.packImage(ctx, name, false)
	if err != nil {
		return image.Image{}, err
	}
	files := packed.listArchiveFiles()
	var totalBytes int64
	for _, file := range files {
		totalBytes += file.size
	}
	t.progress.startPhase("written", totalBytes)
	if err := writeArchive(ctx, io.MultiWriter(output, t.progress), files); err != nil {
		if pathErr, isMatch := errors.AsType[*fs.PathError](err); isMatch && pathErr.Op == "write" {
			err = pathErr.Err // its path is /dev/stdout, whatever the caller's file is
		}
		return image.Image{}, fmt.Errorf("%w: %w", errOutput, err)
	}
	return packed.Image, nil
}

// listArchiveFiles returns the files of an archive. It names the image only if that has a tag.
func (p packedImage) listArchiveFiles() []archiveFile {
	descriptor := v1.Descriptor{MediaType: p.manifestType, Digest: computeHash(p.manifest), Size: int64(len(p.manifest))}
	entry := dockerManifestEntry{Config: formatBlobPath(computeHash(p.configFile)), Layers: []string{}}
	if reference, err := image.ParseReference(p.Name); err == nil && reference.Tag != "" {
		descriptor.Annotations = map[string]string{fullNameAnnotation: reference.String(), tagAnnotation: reference.Tag}
		entry.RepoTags = []string{reference.FormatShort()}
	}
	blobFiles := []archiveFile{newDocumentFile(formatBlobPath(descriptor.Digest), p.manifest), newDocumentFile(entry.Config, p.configFile)}
	for _, archive := range p.layers {
		blobPath := formatBlobPath(archive.Digest)
		if !slices.Contains(entry.Layers, blobPath) {
			blobFiles = append(blobFiles, archiveFile{name: blobPath, size: archive.Size, content: archive.newReader()})
		}
		entry.Layers = append(entry.Layers, blobPath)
	}
	// Strings and numbers always encode.
	index, _ := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{descriptor}})
	dockerManifest, _ := json.Marshal([]dockerManifestEntry{entry})
	return append([]archiveFile{
		newDocumentFile(ociLayoutName, []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		newDocumentFile(ociIndexName, index),
		newDocumentFile(dockerManifestName, dockerManifest),
	}, blobFiles...)
}

func writeArchive(ctx context.Context, output io.Writer, files []archiveFile) error {
	archive := tar.NewWriter(output)
	for _, file := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: file.name, Size: file.size, Mode: 0o644}); err != nil {
			return err
		}
		if _, err := io.Copy(archive, file.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
