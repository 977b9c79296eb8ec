package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"
)

// CopyWithRoot copies any tar archive from r to w in the form that Merge takes,
// where the first entry is a directory that holds all the others. If r has no
// such entry, "." is added. The last entry can decide that, so r is spooled to
// a temporary file until it is known.
func CopyWithRoot(w io.Writer, r io.Reader) error {
	spool, err := os.CreateTemp("", "berth-tree-")
	if err != nil {
		return fmt.Errorf("spool the archive: %w", err)
	}
	defer func() { _ = spool.Close() }()
	if err := os.Remove(spool.Name()); err != nil {
		return fmt.Errorf("spool the archive: %w", err)
	}
	rooted, err := hasRoot(newReader(bufio.NewReaderSize(io.TeeReader(r, spool), bufferSize)))
	if err != nil {
		return wrapFormatError(err)
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("read the spooled archive: %w", err)
	}
	source := io.MultiReader(spool, r)
	if rooted {
		_, err = io.CopyBuffer(w, struct{ io.Reader }{source}, make([]byte, bufferSize))
		return err
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	if err := addDirectories(tar.NewWriter(buffered), newReader(bufio.NewReaderSize(source, bufferSize))); err != nil {
		return wrapFormatError(err)
	}
	if _, err := io.Copy(io.Discard, r); err != nil { // The sender can still fail after the last entry.
		return err
	}
	return buffered.Flush()
}

// hasRoot reports whether the first entry is a directory that holds all the others.
func hasRoot(r *tar.Reader) (bool, error) {
	first, err := r.Next()
	if err != nil || first.Typeflag != tar.TypeDir {
		return false, err
	}
	root := path.Clean(first.Name)
	for root != "." {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return false, err
		}
		if name := path.Clean(header.Name); name != root && !containsPath(root, name) {
			return false, nil
		}
	}
	return true, nil
}

// addDirectories copies an archive, and adds "." and each parent directory that has no entry.
func addDirectories(w *tar.Writer, r *tar.Reader) error {
	written := map[string]bool{}
	var addDirectory func(name string) error
	addDirectory = func(name string) error {
		if written[name] || !filepath.IsLocal(name) { // Merge rejects a name that is not local.
			return nil
		}
		written[name] = true
		if err := addDirectory(path.Dir(name)); err != nil {
			return err
		}
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: time.Now()})
	}
	if err := addDirectory("."); err != nil {
		return err
	}
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return w.Close()
		}
		if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		switch header.Typeflag {
		case tar.TypeXGlobalHeader: // git archive stores the commit id in one.
			continue
		case tar.TypeGNUSparse: // The reader expands it.
			header.Typeflag = tar.TypeReg
		}
		if err := addDirectory(path.Dir(name)); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			written[name] = true
		}
		header.Format = tar.FormatPAX
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w, r); err != nil {
			return err
		}
	}
}
