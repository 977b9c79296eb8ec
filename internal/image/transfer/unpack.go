package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/moby/go-archive/compression"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// ApplySubcommand is the subcommand of berth-images that serves ApplyLayer.
const ApplySubcommand = "apply"

const (
	copyBufferBytes = 256 << 10
	// magicBytes is enough of a file to detect its compression.
	magicBytes = 10
)

// ApplyLayer unpacks the standard input. It returns an error that has a code as its result, so that the code reaches the caller.
func ApplyLayer(request apply.Request) (*wire.Error, error) {
	err := apply.UnpackLayer(context.Background(), request, os.Stdin)
	if coded, hasCode := errors.AsType[*wire.Error](err); hasCode {
		return coded, nil
	}
	return nil, err
}

// storeDownload unpacks archive on parents, verifies its diff ID, and only then publishes the layer.
func (t *transfer) storeDownload(ctx context.Context, archive blob, parents layer.Chain) error {
	return t.session.Create(ctx, t.computeLayerID(parents, archive.DiffID), func(draft layer.Draft) error {
		format := detectCompression(bufio.NewReader(archive.newReader()))
		var isAllowed bool
		if archive.MediaType, isAllowed = layerMediaTypes[format]; !isAllowed {
			return wire.Errorf(wire.Unsupported, "it is compressed with neither gzip nor zstd")
		}
		diffID, err := t.unpackBlob(ctx, apply.Request{Dir: draft.TreeDir, LowerDirs: t.store.Layers.ListPaths(parents)}, archive)
		if err != nil {
			return err
		}
		if diffID != archive.DiffID {
			return wire.Errorf(wire.Invalid, "it is corrupt: its diff ID is %s, and the configuration declares %s", diffID, archive.DiffID)
		}
		return archive.moveTo(draft.SideDir)
	})
}

// unpackBlob unpacks archive, whose digest has been computed, and returns its diff ID.
func (t *transfer) unpackBlob(ctx context.Context, request apply.Request, archive blob) (v1.Hash, error) {
	if archive.MediaType == layerMediaTypes[compression.None] {
		return archive.Digest, t.runApplier(ctx, request, func(pipe *os.File) error { return sendFileRange(pipe, archive.file, 0, archive.Size) })
	}
	content, err := decompressStream(archive.newReader())
	if err != nil {
		return v1.Hash{}, err
	}
	defer func() { _ = content.Close() }()
	sum := newDigester()
	if err := t.runApplier(ctx, request, func(pipe *os.File) error { return copyLayer(pipe, content, sum) }); err != nil {
		return v1.Hash{}, err
	}
	return sum.getDigest(), nil
}

// storeStream stores the tar stream source, which may be compressed, as a new layer on parents.
func (t *transfer) storeStream(ctx context.Context, source io.Reader, parents layer.Chain) (layer.ID, v1.Hash, error) {
	draft, err := t.session.NewDraft()
	if err != nil {
		return "", v1.Hash{}, err
	}
	var archive blob
	if archive.file, err = os.CreateTemp(t.scratchDir, "blob-"); err != nil {
		return "", v1.Hash{}, err
	}
	request := apply.Request{Dir: draft.TreeDir, LowerDirs: t.store.Layers.ListPaths(parents), RequireEndMarker: true}
	if archive.blobInfo, err = t.unpackAndCopy(ctx, request, source, archive.file); err != nil {
		return "", v1.Hash{}, err
	}
	if err := archive.moveTo(draft.SideDir); err != nil {
		return "", v1.Hash{}, err
	}
	id := t.computeLayerID(parents, archive.DiffID)
	return id, archive.DiffID, t.session.Commit(ctx, draft, id)
}

// unpackAndCopy unpacks source, and meanwhile writes it to file: as it is if OCI allows its compression, and otherwise uncompressed.
func (t *transfer) unpackAndCopy(ctx context.Context, request apply.Request, source io.Reader, file *os.File) (info blobInfo, err error) {
	buffered := bufio.NewReaderSize(source, copyBufferBytes)
	format := detectCompression(buffered)
	keepsCompression := format == compression.Gzip || format == compression.Zstd
	compressedSum := newDigester()
	source = buffered
	if keepsCompression {
		source = io.TeeReader(buffered, io.MultiWriter(file, compressedSum))
	}
	content, err := decompressStream(source)
	if err != nil {
		return blobInfo{}, err
	}
	defer func() { _ = content.Close() }()
	sum := newDigester()
	err = t.runApplier(ctx, request, func(pipe *os.File) error {
		if keepsCompression {
			return copyLayer(pipe, content, sum)
		}
		return copyLayerThroughFile(pipe, file, content, sum)
	})
	if err != nil {
		return blobInfo{}, err
	}
	info = blobInfo{MediaType: layerMediaTypes[compression.None], Digest: sum.getDigest(), DiffID: sum.getDigest()}
	if keepsCompression {
		info.MediaType = layerMediaTypes[format]
		info.Digest = compressedSum.getDigest()
	}
	info.Size, err = file.Seek(0, io.SeekCurrent)
	return info, err
}

// runApplier runs the applier on what feed writes. If it fails, feed may still be running.
func (t *transfer) runApplier(ctx context.Context, request apply.Request, feed feedFunc) error {
	if t.store.Layers.Mapping().HasSubordinateIDs() {
		request.MaxID = idmap.SubordinateCount
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("start the applier: %w", err)
	}
	apply.EnlargePipe(writer)
	feedResult := make(chan error, 1)
	go func() {
		defer func() { _ = writer.Close() }()
		feedResult <- feed(writer)
	}()
	// The applier is this program, started as the layer store starts its own.
	launcher := t.store.Layers.WithProgram(func(context.Context) (string, error) { return os.Executable() })
	var codedErr *wire.Error
	applyErr := launcher.Run(ctx, layer.Call{Operation: ApplySubcommand, Request: request, Result: &codedErr, Stdin: reader})
	defer func() { _ = reader.Close() }()
	if codedErr != nil {
		applyErr = codedErr
	}
	select {
	case err := <-feedResult: // which precedes the end of the applier's input, and is the cause if that came early
		if err != nil {
			return err
		}
	default:
	}
	return applyErr
}

func detectCompression(source *bufio.Reader) compression.Compression {
	magic, _ := source.Peek(magicBytes) // the next read reports an error
	return compression.Detect(magic)
}

// decompressStream returns the content of source, which may be compressed.
func decompressStream(source io.Reader) (io.ReadCloser, error) {
	content, err := openDecompressor(bufio.NewReaderSize(source, copyBufferBytes))
	if errors.As(err, new(sourceError)) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("decompress the archive: %w", err)
	}
	return decompressedReader{content}, nil
}

func openDecompressor(source *bufio.Reader) (io.ReadCloser, error) {
	magic, err := source.Peek(magicBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if compression.Detect(magic) == compression.Gzip { // the standard library's reader is slower
		return gzip.NewReader(source)
	}
	return compression.DecompressStream(source)
}

// sourceError is an error of what produces a stream, which a decompressor only passes on.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// decompressedReader describes the errors of a decompressor.
type decompressedReader struct{ io.ReadCloser }

func (r decompressedReader) Read(buffer []byte) (int, error) {
	count, err := r.ReadCloser.Read(buffer)
	_, isFileError := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil || errors.Is(err, io.EOF) || isFileError || errors.As(err, new(sourceError)):
		return count, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return count, wire.Errorf(wire.Invalid, "the archive is truncated: its compressed data ends early")
	}
	return count, wire.Errorf(wire.Invalid, "the archive is corrupt: %v", err)
}
