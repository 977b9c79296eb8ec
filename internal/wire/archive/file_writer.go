package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
)

// Writer writes the format of Pack, for a caller that walks a tree itself. Unlike tar.Writer, it keeps the holes of a file.
type Writer struct{ packer packer }

// NewWriter returns a Writer that buffers its output.
func NewWriter(output io.Writer) *Writer { return &Writer{newPacker(output, PackOptions{})} }

func newPacker(output io.Writer, o PackOptions) packer {
	size := cmp.Or(o.BufferSize, bufferSize)
	return packer{PackOptions: o, tar: &paxWriter{output: bufio.NewWriterSize(output, size)}, buffer: make([]byte, size)}
}

// WriteEntry writes header, which must have a Typeflag. If its Size is not 0, the content is that of the regular file fd.
func (w *Writer) WriteEntry(header *tar.Header, fd int) error {
	for key := range header.PAXRecords {
		if strings.Contains(key, "=") {
			return fmt.Errorf("the PAX key %.200q contains \"=\"", key)
		}
	}
	return w.packer.writeFile(header, fd, listExtents(fd, header.Size), func() string { return header.Name })
}

// Close ends the archive, and flushes it.
func (w *Writer) Close() error { return w.packer.tar.close() }
