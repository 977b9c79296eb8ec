// Package copier writes the files of COPY, ADD and WORKDIR into a new layer, and removes a RUN step's mount points from one.
// It runs in the berth-images program, as root of a user namespace.
package copier

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/image/build/plan"
)

// copier applies the rules of a Dockerfile's destinations to the entries of filetree.FileList.Pack.
type copier struct {
	layer       *layerWriter
	destination plan.Destination
	owner       *owner
	mode        Mode
}

// Write copies the entries of a tar stream from filetree.FileList.Pack into request.OutputDir, which must be empty.
func Write(request plan.WriteRequest, stream io.Reader) (result plan.WriteResult, err error) {
	c := &copier{destination: request.Destination}
	if c.mode, err = ParseMode(c.destination.Mode); err != nil {
		return result, err
	}
	baseDirs := request.BaseDirs
	if c.destination.IsLinked {
		baseDirs = nil
	}
	tree, err := filetree.OpenChain(append(slices.Clone(baseDirs), request.OutputDir))
	if err != nil {
		return result, err
	}
	defer tree.Close()
	if c.owner, result.Warnings, err = resolveOwner(tree, c.destination.Owner); err != nil {
		return result, err
	}
	c.layer = newLayerWriter(tree, request.OutputDir, request.HasSingleID)
	if c.destination.CreateDir {
		if err := c.createDir(c.destination.Path); err != nil {
			return result, err
		}
	}
	if err := forEachEntry(tar.NewReader(bufio.NewReaderSize(stream, 256<<10)), c.copyEntry); err != nil {
		return result, err
	}
	result.HasChanges = c.layer.hasChanges
	return result, c.layer.restoreDirTimes()
}

func forEachEntry(archive *tar.Reader, handleEntry func(*tar.Header, io.Reader) error) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		if err := handleEntry(header, archive); err != nil {
			return err
		}
	}
}

// createDir creates what is missing of dir, with the owner of --chown and the mode of an octal --chmod.
func (c *copier) createDir(dir string) error {
	attributes := &tar.Header{Mode: defaultDirMode}
	c.owner.applyTo(attributes)
	Mode{octal: c.mode.octal}.applyTo(attributes)
	_, err := c.layer.ensureDir(dir, attributes)
	return err
}

func (c *copier) copyEntry(header *tar.Header, content io.Reader) error {
	c.owner.applyTo(header)
	c.mode.applyTo(header)
	destination := path.Clean(c.destination.Path)
	if header.Name == "." && !c.destination.CopyTopDir {
		return c.createDir(destination)
	}
	if header.Name == "." || filetree.IsDescendantName(header.Name) {
		if header.Typeflag == tar.TypeLink {
			header.Linkname = path.Join(destination, header.Linkname) //nolint:gosec // a path inside the image, which is never opened on the host
		}
		//nolint:gosec // a path inside the image, which is never opened on the host
		return c.layer.writeEntry(path.Join(destination, header.Name), header, content, keepDirs)
	}
	if header.PAXRecords[filetree.UnpackRecord] != "" {
		var isArchive bool
		if content, isArchive = detectArchive(content); isArchive {
			if err := c.extractArchive(content); err != nil {
				return fmt.Errorf("extract %s: %w", header.Name, err)
			}
			return nil
		}
	}
	return c.copySourceFile(header, content)
}

// copySourceFile writes a file into the destination if that is a directory, and else as the destination.
func (c *copier) copySourceFile(header *tar.Header, content io.Reader) error {
	tree := c.layer.tree
	node, missing, err := tree.Resolve(tree.Root, c.destination.Path)
	if err != nil {
		return err
	}
	target := path.Join("/", node.Path, path.Join(missing...))
	if strings.HasSuffix(c.destination.Path, "/") || len(missing) == 0 && node.IsDir() {
		target = path.Join(target, header.Name) //nolint:gosec // a path inside the image, which is never opened on the host
	}
	if err := c.createDir(path.Dir(target)); err != nil {
		return err
	}
	return c.layer.writeEntry(target, header, content, keepDirs)
}

// replaceUnmappedID returns the id that a file of an archive gets, as in a pulled layer.
func replaceUnmappedID(id int) int {
	if id < 0 || id > idmap.SubordinateCount {
		return idmap.OverflowID
	}
	return id
}

// extractArchive unpacks a tar archive, which may be compressed, into the destination. As in BuildKit, --chmod does not apply.
func (c *copier) extractArchive(compressed io.Reader) error {
	content, err := decompressStream(compressed)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	attributes := &tar.Header{Mode: defaultDirMode}
	c.owner.applyTo(attributes)
	if _, err := c.layer.ensureDir(path.Clean(c.destination.Path), attributes); err != nil {
		return err
	}
	var counter apply.EntryCounter
	err = forEachEntry(tar.NewReader(content), func(header *tar.Header, content io.Reader) error {
		if err := counter.AddEntry(header); err != nil {
			return err
		}
		name := path.Join("/", header.Name) //nolint:gosec // a path inside the image, which is never opened on the host
		if name == "/" {
			return nil
		}
		header.Uid = replaceUnmappedID(header.Uid)
		header.Gid = replaceUnmappedID(header.Gid)
		c.owner.applyTo(header)
		if header.Typeflag == tar.TypeLink {
			//nolint:gosec // a path inside the image, which is never opened on the host
			header.Linkname = path.Join(c.destination.Path, path.Join("/", header.Linkname))
		}
		return c.layer.writeEntry(path.Join(c.destination.Path, name), header, content, replaceDirs)
	})
	if err == nil {
		_, err = io.Copy(io.Discard, content) // which verifies the compression's checksum
	}
	return err
}

// detectArchive reports whether content is a tar archive, and returns a reader of the whole of content.
func detectArchive(content io.Reader) (rewound io.Reader, isArchive bool) {
	var consumed bytes.Buffer
	decompressed, err := decompressStream(io.TeeReader(content, &consumed))
	if err == nil {
		_, err = tar.NewReader(decompressed).Next()
		_ = decompressed.Close()
	}
	return io.MultiReader(&consumed, content), err == nil
}

// decompressStream decodes the formats that ADD supports, which it tells apart by their magic numbers.
func decompressStream(compressed io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(compressed, 64<<10)
	magic, _ := buffered.Peek(6) // a shorter file is not compressed
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		decoder, err := xz.NewReader(buffered)
		return io.NopCloser(decoder), err
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1)) // so that it does not read ahead
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
