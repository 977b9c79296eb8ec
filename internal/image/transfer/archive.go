package transfer

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/wire"
)

// The files at the top of an image archive.
const (
	dockerManifestName = "manifest.json"
	ociIndexName       = "index.json"
	ociLayoutName      = "oci-layout"
)

// The annotations that name an image in an OCI layout.
const (
	fullNameAnnotation = "io.containerd.image.name"
	tagAnnotation      = "org.opencontainers.image.ref.name"
)

// pathAnnotation is on the descriptors that are made for a `docker save` archive, whose files need not be named for their digests.
const pathAnnotation = "path"

// dockerManifestEntry is one image in the manifest.json of `docker save`.
type dockerManifestEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// indexedArchive is an uncompressed tar archive with random access.
type indexedArchive struct {
	files map[string]*io.SectionReader
	// linkTargets holds the links by which `docker save` stores a repeated layer once.
	linkTargets map[string]string
}

func indexArchive(content *io.SectionReader) (indexedArchive, error) {
	archive := indexedArchive{files: map[string]*io.SectionReader{}, linkTargets: map[string]string{}}
	entries := tar.NewReader(content)
	for entryCount := 0; ; entryCount++ {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return archive, nil
		case err != nil && entryCount == 0:
			return archive, wire.Errorf(wire.Invalid, "it is not a tar archive")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return archive, wire.Errorf(wire.Invalid, "the archive is truncated: it ends after %d entries", entryCount)
		case err != nil:
			return archive, wire.Errorf(wire.Invalid, "the archive is corrupt after entry %d: %v", entryCount, err)
		case entryCount == image.MaxLayerEntries:
			return archive, wire.Errorf(wire.TooLarge, "it has more than the limit of %d entries", image.MaxLayerEntries)
		}
		name := cleanEntryName(header.Name)
		switch header.Typeflag {
		case tar.TypeReg:
			offset, _ := content.Seek(0, io.SeekCurrent) // this does no I/O
			archive.files[name] = io.NewSectionReader(content, offset, header.Size)
		case tar.TypeSymlink:
			//nolint:gosec // a path inside the image, which is never opened on the host
			archive.linkTargets[name] = cleanEntryName(path.Join(path.Dir(name), header.Linkname))
		case tar.TypeLink:
			archive.linkTargets[name] = cleanEntryName(header.Linkname)
		}
	}
}

// isImageArchive reports whether the archive has an image's index, or has its blobs and has been truncated before that.
func (a indexedArchive) isImageArchive() bool {
	for name := range a.files {
		if path.Dir(name) == "blobs/sha256" {
			return true
		}
	}
	return a.files[ociLayoutName] != nil || len(a.readDockerManifest()) > 0
}

// readDockerManifest returns the images of a `docker save` archive. An application's own manifest.json gives none.
func (a indexedArchive) readDockerManifest() (entries []dockerManifestEntry) {
	data, err := a.readFile(dockerManifestName)
	if err != nil || json.Unmarshal(data, &entries) != nil {
		return nil
	}
	return slices.DeleteFunc(entries, func(entry dockerManifestEntry) bool { return entry.Config == "" })
}

func (a indexedArchive) openFile(name string) (*io.SectionReader, error) {
	name = cleanEntryName(name)
	file := a.files[cmp.Or(a.linkTargets[name], name)]
	if file == nil {
		return nil, wire.Errorf(wire.Invalid, "the archive is incomplete: it has no file %.200q", name)
	}
	return io.NewSectionReader(file, 0, file.Size()), nil
}

func (a indexedArchive) readFile(name string) ([]byte, error) {
	file, err := a.openFile(name)
	if err != nil {
		return nil, err
	}
	return readDocument(file, v1.Hash{})
}

func (a indexedArchive) openBlob(_ context.Context, descriptor v1.Descriptor) (io.ReadCloser, error) {
	name := formatBlobPath(descriptor.Digest)
	if descriptor.Digest == (v1.Hash{}) {
		name = descriptor.Annotations[pathAnnotation]
	}
	file, err := a.openFile(name)
	return io.NopCloser(file), err
}

func formatBlobPath(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

// selectImage returns the archive's only image, or the one that it calls name.
func (a indexedArchive) selectImage(ctx context.Context, name string) (imageSource, error) {
	entries := a.readDockerManifest()
	if len(entries) == 0 {
		return a.selectOCIImage(ctx, name)
	}
	index, err := selectByName(len(entries), name, func(index int) []string { return entries[index].RepoTags })
	if err != nil {
		return imageSource{}, err
	}
	source := imageSource{openBlob: a.openBlob}
	for _, layerPath := range entries[index].Layers {
		file, err := a.openFile(layerPath)
		if err != nil {
			return imageSource{}, err
		}
		source.layers = append(source.layers, v1.Descriptor{Size: file.Size(), Annotations: map[string]string{pathAnnotation: layerPath}})
	}
	source.configFile, err = a.readFile(entries[index].Config)
	return source, err
}

func (a indexedArchive) selectOCIImage(ctx context.Context, name string) (imageSource, error) {
	data, err := a.readFile(ociIndexName)
	if err != nil {
		return imageSource{}, err
	}
	var index manifestOrIndex
	if err := json.Unmarshal(data, &index); err != nil {
		return imageSource{}, wire.Errorf(wire.Invalid, "%s is invalid: %v", ociIndexName, err)
	}
	// Entries with one name are the platforms of one image.
	entriesByName := map[string][]v1.Descriptor{}
	for _, entry := range index.Manifests {
		entryName := cmp.Or(entry.Annotations[fullNameAnnotation], entry.Annotations[tagAnnotation])
		entriesByName[entryName] = append(entriesByName[entryName], entry)
	}
	names := slices.Sorted(maps.Keys(entriesByName))
	nameIndex, err := selectByName(len(names), name, func(index int) []string { return names[index : index+1] })
	if err != nil {
		return imageSource{}, err
	}
	index.Manifests = entriesByName[names[nameIndex]]
	if data, err = json.Marshal(index); err != nil {
		return imageSource{}, fmt.Errorf("encode %s: %w", ociIndexName, err)
	}
	source := imageSource{openBlob: a.openBlob}
	manifest, data, err := resolveManifest(data, func(entry v1.Descriptor) ([]byte, error) { return source.readBlobDocument(ctx, entry) })
	if err != nil {
		return imageSource{}, err
	}
	source.manifest = data
	source.layers = manifest.Layers
	source.configFile, err = source.readBlobDocument(ctx, *manifest.Config)
	return source, err
}

// selectByName returns the index of the only image, or of the one for which listNames has name or its tag.
func selectByName(imageCount int, name string, listNames func(index int) []string) (int, error) {
	if imageCount == 1 {
		return 0, nil
	}
	expected, _ := image.ParseReference(name) // the caller of berth-images has validated it
	var allNames []string
	for index := range imageCount {
		for _, candidate := range listNames(index) {
			if reference, _ := image.ParseReference(candidate); reference == expected || candidate == expected.Tag {
				return index, nil
			}
			allNames = append(allNames, candidate)
		}
	}
	return 0, wire.Errorf(wire.Invalid, "the archive has %d images, %.300q; import one under its own name", imageCount, allNames)
}
