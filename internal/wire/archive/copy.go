package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// GetCopyName returns what a copy of source is called inside a directory. It is empty for a
// source such as "." or "src/.", which stands for a directory's contents.
func GetCopyName(source string) string {
	if name := filepath.Base(source); name != "." && name != ".." && name != "/" && source != "~" {
		return name
	}
	return ""
}

// ResolveDestination returns where cp would put something called name that is copied to path.
func ResolveDestination(path, name string) string {
	if name == "" {
		return path
	}
	if info, err := os.Stat(path); strings.HasSuffix(path, "/") || err == nil && info.IsDir() {
		return strings.TrimSuffix(path, "/") + "/" + name
	}
	return path
}

// ReadAttributes reports whether the regular file at path, which info describes, may have holes,
// and returns its extended attributes that are plain data. Any other file, or an unreadable one, has neither.
func ReadAttributes(path string, info fs.FileInfo) (isSparse bool, xattrs Xattrs) {
	if !info.Mode().IsRegular() {
		return false, nil
	}
	return mayHaveHoles(info.Size(), info.Sys().(*syscall.Stat_t).Blocks), ReadUserXattrs(path, info)
}

// MergeOptions adjust Merge.
type MergeOptions struct {
	// Progress, if set, is told of each file, and of its bytes as they pass.
	Progress func(files, bytes int64)
	// OnTempPath, if set, is told the path of the next temporary file or directory before it is created.
	// Only one then exists at a time. Without it, several directories are extracted in parallel.
	OnTempPath func(path string)
	// FIFOs extracts named pipes too, on Linux.
	FIFOs bool
	// ReplacesLinks deletes a symbolic link where the archive has a directory. Otherwise it is followed, within the destination.
	ReplacesLinks bool
}

// Merge unpacks the contents of an archive's top directory into dir, which it
// creates if needed. Nothing outside dir is touched, and directories that are
// already there keep their modes.
func Merge(dir string, r io.Reader, o MergeOptions) error {
	input := bufio.NewReaderSize(r, bufferSize)
	u := newUnpacker(nil, input, Options{FIFOs: o.FIFOs, Progress: o.Progress})
	top, err := u.tar.Next()
	if err != nil {
		return wrapFormatError(err)
	}
	if top.Typeflag != tar.TypeDir {
		return fmt.Errorf("%w: the archive must start with the directory that holds the rest", fs.ErrInvalid)
	}
	info, missing := os.Stat(dir)
	if missing == nil && !info.IsDir() {
		return fmt.Errorf("%w: %s is a file, so a directory cannot be copied there", fs.ErrInvalid, dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	u.root = root
	u.onTempPath = o.OnTempPath
	u.replacesLinks = o.ReplacesLinks
	u.mergedTop = filepath.Clean(top.Name)
	if err := u.openExistingDir(".", nil); err != nil {
		return u.wrapError(".", err)
	}
	if o.OnTempPath == nil {
		err = u.extractAllInParallel(nil)
	} else {
		err = u.extractAll()
	}
	if err != nil {
		return wrapFormatError(err)
	}
	// The sender may still fail after the last entry.
	if _, err := io.Copy(io.Discard, input); err != nil || !errors.Is(missing, fs.ErrNotExist) {
		return err
	}
	if err := u.openExistingDir(".", top); err != nil {
		return err
	}
	return u.finishAllDirs()
}

// wrapFormatError marks the errors that are the archive's own.
func wrapFormatError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
		return fmt.Errorf("%w: this is not a whole, uncompressed tar archive: %w", fs.ErrInvalid, err)
	}
	return err
}
