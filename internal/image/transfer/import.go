package transfer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive/compression"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// rootDirNames are names that a root file system has at its top level, and that an image archive never has.
var rootDirNames = []string{
	".dockerenv", "bin", "boot", "dev", "etc", "home", "lib", "lib64", "media", "mnt", "opt", "proc", "root", "run", "sbin", "srv", "sys",
	"tmp", "usr", "var",
}

// importImage stores the archive input under name.
func (t *transfer) importImage(ctx context.Context, input *os.File, name string) (image.Image, error) {
	record, err := t.storeArchive(ctx, input, name)
	if err != nil {
		return image.Image{}, err
	}
	return t.store.PutRecord(ctx, name, record)
}

// storeArchive stores the layers of input, and returns its record. name selects one of several images.
func (t *transfer) storeArchive(ctx context.Context, input *os.File, name string) (image.Record, error) {
	inputBytes := measureRegularFile(input)
	t.progress.startPhase("read", inputBytes)
	source := bufio.NewReaderSize(t.progress.countReads(input), copyBufferBytes)
	prefix, err := source.Peek(copyBufferBytes)
	if len(prefix) == 0 {
		return image.Record{}, describeEmptyInput(err)
	}
	if startsAsRootFilesystem(prefix) { // then it is unpacked as it arrives
		return t.storeRootFilesystem(ctx, source)
	}
	content := io.NewSectionReader(input, 0, inputBytes)
	if inputBytes == 0 || compression.Detect(prefix) != compression.None {
		if content, err = t.decompressToFile(source); err != nil {
			return image.Record{}, err
		}
	}
	archive, err := indexArchive(content)
	if err != nil {
		return image.Record{}, err
	}
	if !archive.isImageArchive() {
		t.progress.startPhase("read", content.Size())
		return t.storeRootFilesystem(ctx, t.progress.countReads(io.NewSectionReader(content, 0, content.Size())))
	}
	selected, err := archive.selectImage(ctx, name)
	if err != nil {
		return image.Record{}, err
	}
	return t.storeLayers(ctx, selected)
}

// measureRegularFile returns the size of file, or 0 unless it is a regular file whose offset is 0.
func measureRegularFile(file *os.File) int64 {
	info, statErr := file.Stat()
	offset, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || offset != 0 || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

func describeEmptyInput(readErr error) error {
	if errors.Is(readErr, io.EOF) {
		return wire.Errorf(wire.Invalid, "the archive is empty")
	}
	return fmt.Errorf("read the archive: %w", readErr)
}

// startsAsRootFilesystem reports whether the archive that starts with prefix has one of rootDirNames within it.
func startsAsRootFilesystem(prefix []byte) bool {
	content, err := compression.DecompressStream(bytes.NewReader(prefix))
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	entries := tar.NewReader(io.LimitReader(content, copyBufferBytes))
	for {
		header, err := entries.Next()
		if err != nil {
			return false
		}
		if topName, _, _ := strings.Cut(cleanEntryName(header.Name), "/"); slices.Contains(rootDirNames, topName) {
			return true
		}
	}
}

// cleanEntryName returns name without a leading slash or dot.
func cleanEntryName(name string) string { return path.Join("/", name)[1:] }

// decompressToFile writes the content of source to a temporary file.
func (t *transfer) decompressToFile(source io.Reader) (*io.SectionReader, error) {
	content, err := decompressStream(source)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	file, err := os.CreateTemp(t.scratchDir, "archive-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // or the collector does
	byteCount, err := io.Copy(file, io.LimitReader(content, image.MaxLayerBytes+1))
	if err == nil && byteCount > image.MaxLayerBytes {
		err = wire.Errorf(wire.TooLarge, "the archive exceeds the limit of %s", humanize.FormatSize(image.MaxLayerBytes))
	}
	return io.NewSectionReader(file, 0, byteCount), err
}

// storeRootFilesystem stores the tar stream source as an image of one layer.
func (t *transfer) storeRootFilesystem(ctx context.Context, source io.Reader) (image.Record, error) {
	id, diffID, err := t.storeStream(ctx, source, nil)
	if err != nil {
		return image.Record{}, err
	}
	config := newConfigFile(image.Config{Env: []string{"PATH=" + image.DefaultPath}}, time.Now().UTC(), []v1.Hash{diffID})
	data, _ := json.Marshal(config) // strings and numbers always encode
	return newRecord(config, data, layer.Chain{id}), nil
}

// newConfigFile returns the configuration file of an image for this machine.
func newConfigFile(config image.Config, created time.Time, diffIDs []v1.Hash) *imageConfigFile {
	file := &imageConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: created}, Config: config,
		RootFS: v1.RootFS{Type: "layers", DiffIDs: append([]v1.Hash{}, diffIDs...)},
	}
	for range diffIDs {
		file.History = append(file.History, v1.History{Created: file.Created, CreatedBy: "berth"})
	}
	return file
}

// remapImage unpacks the image name again from the archives of its layers.
func (t *transfer) remapImage(ctx context.Context, name string) (image.Image, error) {
	previous, err := t.store.GetRecord(name)
	if err != nil {
		return image.Image{}, err
	}
	source := imageSource{action: "unpacking " + name + " for a new id mapping", manifest: previous.Manifest, configFile: previous.ConfigFile}
	source.digest = previous.Digest
	archives := map[v1.Hash]blob{}
	for _, id := range previous.GetOriginalLayers() {
		archive, err := openBlob(t.store.Layers.SideDir(id))
		if err != nil {
			return image.Image{}, fmt.Errorf("%w; pull or import the image again", err)
		}
		archives[archive.Digest] = archive
		source.layers = append(source.layers, v1.Descriptor{Digest: archive.Digest, Size: archive.Size})
	}
	source.openBlob = func(_ context.Context, descriptor v1.Descriptor) (io.ReadCloser, error) {
		return io.NopCloser(archives[descriptor.Digest].newReader()), nil
	}
	record, err := t.storeLayers(ctx, source)
	if err != nil {
		return image.Image{}, err
	}
	return t.store.PutRecord(ctx, previous.Name, record)
}
