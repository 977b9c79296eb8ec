package archive

import (
	"archive/tar"
	"bufio"
	"io"
)

// CopyWithParents copies any tar archive from r to w in the form that Merge takes, where "." holds the archive's top-level entries.
func CopyWithParents(w io.Writer, r io.Reader) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	if err := addDirectories(tar.NewWriter(buffered), newReader(bufio.NewReaderSize(r, bufferSize))); err != nil {
		return err
	}
	return buffered.Flush()
}
