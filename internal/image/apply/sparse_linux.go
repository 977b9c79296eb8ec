package apply

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire/archive"
)

// containerd's applier writes the holes of a sparse file as zeros, and shares neither its tar reader nor the map of the holes.
// So tarSource records the blocks of each header, and a second tar reader starts from those to read a sparse file's content.

const (
	tarBlockSize = 512
	// maxHeaderBytes bounds the recording. A tar reader accepts 1 MiB for each of an entry's extended headers, and for its map.
	maxHeaderBytes = 8 << 20
	// minSparseBytes is the size from which a file may have holes that are worth keeping from containerd's applier.
	minSparseBytes = 64 << 10
	// unknownOffset as the headerOffset suspends the recording until the next entry, which containerd's applier then expands.
	unknownOffset = math.MaxInt64
)

func (s *tarSource) recordHeaderBytes(data []byte) {
	if s.headerBlocks = append(s.headerBlocks, data...); len(s.headerBlocks) > maxHeaderBytes {
		s.headerBlocks = nil
		s.headerOffset = unknownOffset
	}
}

// startEntry must be given each header as the tar reader has returned it. For a sparse file, it returns the header's blocks.
func (s *tarSource) startEntry(header *tar.Header) (sparseHeaderBlocks []byte) {
	if archive.IsSparse(header) {
		sparseHeaderBlocks = s.headerBlocks
		s.headerBlocks = nil
		s.headerOffset = unknownOffset // header lacks the stored size
		return sparseHeaderBlocks
	}
	s.headerBlocks = s.headerBlocks[:0]
	switch header.Typeflag {
	case tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo: // which have no content, whatever their size
		s.expectHeaderAfter(0)
	default:
		s.expectHeaderAfter(header.Size)
	}
	return nil
}

// expectHeaderAfter sets the headerOffset, given that the current entry has contentBytes left.
func (s *tarSource) expectHeaderAfter(contentBytes int64) {
	s.headerOffset = (s.consumedBytes + contentBytes + tarBlockSize - 1) / tarBlockSize * tarBlockSize
}

// bypassingReader reads the stored content of the current entry, which containerd's tar reader then skips.
type bypassingReader struct{ source *tarSource }

func (r bypassingReader) Read(buffer []byte) (int, error) {
	data, err := r.source.takeBytes(int64(len(buffer)))
	r.source.bypassedBytes += int64(len(data))
	return copy(buffer, data), err
}

// createSparseFile creates the file of the current entry, whose header was read from headerBlocks.
func (a *applier) createSparseFile(header *tar.Header, headerBlocks []byte) error {
	content := tar.NewReader(io.MultiReader(bytes.NewReader(headerBlocks), bypassingReader{a.input}))
	if _, err := content.Next(); err != nil {
		return err
	}
	if err := replaceWithSparseFile(header, content); err != nil {
		return err
	}
	a.input.expectHeaderAfter(0)
	return nil
}

// replaceWithSparseFile creates the file of header with a hole for each block of zeros in content, in place of any earlier entry.
func replaceWithSparseFile(header *tar.Header, content io.Reader) error {
	if err := prepareNewPath(header.Name); err != nil {
		return err
	}
	if err := writeSparseFile(header, content); err != nil {
		return fmt.Errorf("write %.200q: %w", header.Name, err)
	}
	return nil
}

func writeSparseFile(header *tar.Header, content io.Reader) (err error) {
	fd, err := unix.Open(header.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	if _, err := io.CopyBuffer(&archive.SparseWriter{FD: fd}, content, make([]byte, min(header.Size+1, readBufferBytes))); err != nil {
		return err
	}
	if err := setPermissions(fd, header); err != nil {
		return err
	}
	for key, value := range header.PAXRecords { // after the owner, since a change of that clears capabilities
		name, isXattr := strings.CutPrefix(key, layer.XattrRecordPrefix)
		if !isXattr {
			continue
		}
		if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("set the extended attribute %q: %w", name, err)
		}
	}
	return archive.Futimens(fd, header.ModTime)
}
