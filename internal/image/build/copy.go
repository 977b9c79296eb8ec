package build

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
)

// copyStep is COPY, ADD or WORKDIR.
type copyStep struct {
	*builder
	definition *plan.Copy
	files      *source
	downloads  []*download
}

func (b *builder) prepareCopy(ctx context.Context, definition *plan.Copy) (step executableStep, err error) {
	result := &copyStep{builder: b, definition: definition}
	if result.files, err = b.openSource(ctx, definition.Selection); err != nil {
		return nil, err
	}
	for _, remoteFile := range definition.Downloads {
		file := &download{Download: remoteFile}
		result.downloads = append(result.downloads, file)
		if file.Checksum != "" { // which identifies the content, so a cached step needs no request
			continue
		}
		if err := b.fetchURL(ctx, file); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (s *copyStep) listInputs() []any {
	inputs := []any{s.definition.Destination, s.files.getDigest(), s.definition.InlineFiles}
	for _, file := range s.downloads {
		inputs = append(inputs, file.Name, file.Checksum, file.Unpack)
	}
	return inputs
}

func (s *copyStep) execute(ctx context.Context, base layer.Chain) (layer.Chain, error) {
	for _, file := range s.downloads {
		if file.path != "" {
			continue
		}
		if err := s.fetchURL(ctx, file); err != nil {
			return nil, err
		}
	}
	draft, err := s.session.NewDraft()
	if err != nil {
		return nil, err
	}
	request := plan.WriteRequest{BaseDirs: s.layers.ListPaths(base), OutputDir: draft.TreeDir, Destination: s.definition.Destination}
	hasChanges, err := s.writeFiles(ctx, request, s.packFiles)
	if err != nil || !hasChanges {
		return base, err
	}
	id := layer.NewID()
	return append(slices.Clone(base), id), s.session.Commit(ctx, draft, id)
}

func (s *copyStep) packFiles(ctx context.Context, output io.Writer) error {
	if err := s.files.writeTo(ctx, output); err != nil {
		return err
	}
	archive := tar.NewWriter(output)
	for _, file := range s.downloads {
		if err := packDownload(archive, file); err != nil {
			return err
		}
	}
	for _, file := range s.definition.InlineFiles {
		header := &tar.Header{Name: file.Name, Mode: 0o644, Size: int64(len(file.Content)), ModTime: time.Now()}
		if err := packFile(archive, header, bytes.NewReader(file.Content)); err != nil {
			return err
		}
	}
	return archive.Flush()
}

func packDownload(archive *tar.Writer, file *download) error {
	content, err := os.Open(file.path)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	header := &tar.Header{Name: file.Name, Mode: 0o600, Size: file.size, ModTime: file.modTime}
	if file.Unpack {
		header.PAXRecords = map[string]string{filetree.UnpackRecord: "true"}
	}
	return packFile(archive, header, content)
}

func packFile(archive *tar.Writer, header *tar.Header, content io.Reader) error {
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

// writeFiles runs plan.OperationWrite on the tar entries that pack writes.
func (b *builder) writeFiles(
	ctx context.Context, request plan.WriteRequest, pack func(context.Context, io.Writer) error,
) (hasChanges bool, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return false, err
	}
	// Each side records its error before it closes the pipe, so the cause is not the other side's broken pipe.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	packed := make(chan struct{})
	go func() {
		defer close(packed)
		if err := pack(ctx, writer); err != nil {
			fail(err)
		}
		_ = writer.Close()
	}()
	request.HasSingleID = !b.layers.Mapping().HasSubordinateIDs()
	var result plan.WriteResult
	if err := b.runOperation(ctx, layer.Call{Operation: plan.OperationWrite, Request: request, Result: &result, Stdin: reader}); err != nil {
		fail(err)
	}
	_ = reader.Close()
	<-packed
	for _, warning := range result.Warnings {
		b.printLine("warning: %s", warning)
	}
	return result.HasChanges, context.Cause(ctx)
}
