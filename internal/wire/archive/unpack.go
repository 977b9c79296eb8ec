// Package archive is the form in which file trees cross the wire: a tar stream.
// Neither side trusts an archive, so every path is followed through an os.Root.
package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// maxOmitted bounds how many special files an archive can make the unpacker remember.
const maxOmitted = 1024

// Options adjust Unpack.
type Options struct {
	// Top, if set, replaces the first element of every name. "." unpacks the
	// contents of the archive's top directory into the root itself.
	Top string
	// KeepExisting leaves alone whatever is already there.
	KeepExisting bool
	// Owners applies the archive's owners, set-id bits, ACLs and file capabilities. Without it, an
	// archive can grant no permission but those of a plain mode, so it must be false on the host.
	Owners bool
	// FIFOs extracts named pipes too, on Linux.
	FIFOs bool
	// Skip, if set, leaves out the names for which it is true.
	Skip func(name string) bool
	// Progress, if set, is told of each file, and of its bytes as they pass.
	Progress func(files, bytes int64)
	// Fingerprint, if set, receives a hash of the extracted names and times. See ComputeFingerprint.
	Fingerprint *uint64
	// BufferSize is as in PackOptions.
	BufferSize int
}

// Unpack extracts directories, files and links. Each file appears whole or not at all.
// It reads r to its end, since the sender may still fail after the last entry.
func Unpack(root *os.Root, r io.Reader, o Options) error {
	input := bufio.NewReaderSize(r, cmp.Or(o.BufferSize, bufferSize))
	if err := newUnpacker(root, input, o).extractAll(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, input)
	return err
}

type unpacker struct {
	Options
	root *os.Root
	tar  *entryReader
	// mergedTop, in a merge, is the archive's name for the root. A directory
	// that is already there then keeps its mode.
	mergedTop string
	// replacesLinks is MergeOptions.ReplacesLinks.
	replacesLinks bool
	// openDirs are being filled. The outermost is first.
	openDirs []*directory
	// stagedDir, if set, is the path of the open directory that has tempName until it is complete.
	stagedDir string
	buffer    []byte
	// deferredModes are applied last, since a later hard link may point into their directories. The innermost is first.
	deferredModes []deferredMode
	// omitted holds the names of special files that were not extracted, so that hard links to them are not either.
	omitted map[string]bool
	// tempName is the name of every temporary entry, and tempDir the directory that onTempPath was last told of.
	tempName, tempDir string
	onTempPath        func(path string)
	// pool is set only by extractAllInParallel.
	pool *workerPool
}

func newUnpacker(root *os.Root, r *bufio.Reader, o Options) *unpacker {
	return &unpacker{
		Options: o, root: root, tar: newEntryReader(r),
		buffer: make([]byte, cmp.Or(o.BufferSize, bufferSize)), tempName: TempName(), omitted: map[string]bool{},
	}
}

// TempName is a new name for a file that is not yet whole.
func TempName() string { return ".berth-" + strconv.FormatUint(rand.Uint64(), 36) } //nolint:gosec // the values need not be secret

func (u *unpacker) extractAll() error {
	for {
		header, err := u.tar.Next()
		if errors.Is(err, io.EOF) {
			return u.finishAllDirs()
		}
		if err == nil {
			err = u.extractEntry(header)
		}
		if err != nil {
			_ = u.finishAllDirs()
			return err
		}
	}
}

func (u *unpacker) extractEntry(header *tar.Header) (err error) {
	if header.Name, err = u.mapName(header.Name); err != nil {
		return err
	}
	if u.Skip != nil && u.Skip(header.Name) {
		return nil
	}
	if err := u.leaveDirs(header.Name); err != nil {
		return err
	}
	if parent := u.getInnermost(path.Dir(header.Name)); u.KeepExisting && (parent == nil || !parent.isStaged) {
		if _, err := u.root.Lstat(u.getCurrentPath(header.Name)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	if u.Fingerprint != nil {
		*u.Fingerprint += hashEntry(header.Name, header.ModTime)
	}
	if u.pool != nil {
		if isDeferred, err := u.deferFile(header); isDeferred || err != nil {
			return err
		}
	}
	switch {
	case header.Typeflag == tar.TypeDir:
		err = u.enterDir(header)
	case u.isSupported(header):
		if err = u.extractFile(header); err == nil {
			u.reportProgress(1, 0)
		}
	case len(u.omitted) < maxOmitted:
		u.omitted[header.Name] = true
	}
	if err != nil {
		return u.wrapError(header.Name, err)
	}
	return nil
}

// isSupported reports whether an entry that is not a directory is extracted. Devices never are.
func (u *unpacker) isSupported(header *tar.Header) bool {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeSymlink:
		return true
	case tar.TypeFifo:
		return u.FIFOs && runtime.GOOS == "linux"
	case tar.TypeLink:
		target, _ := u.mapName(header.Linkname) // createFile reports an invalid target
		return !u.omitted[target]
	}
	return false
}

// wrapError gives an error about name in the root its whole path.
func (u *unpacker) wrapError(name string, err error) error {
	return fmt.Errorf("%s: %w", filepath.Join(u.root.Name(), name), unwrapPathError(err))
}

// unwrapPathError drops the temporary or partial path from a file system's error.
func unwrapPathError(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// mapName returns the clean path in the root for a name in the archive.
func (u *unpacker) mapName(name string) (string, error) {
	clean := path.Clean(name)
	switch {
	case !filepath.IsLocal(name):
		return "", fmt.Errorf("%w: the archive's entry %.200q is outside its destination", fs.ErrInvalid, name)
	case u.mergedTop == ".":
		return clean, nil
	case u.mergedTop == clean:
		return ".", nil
	case u.mergedTop != "":
		if !containsPath(u.mergedTop, clean) {
			return "", fmt.Errorf("%w: the archive's entry %.200q is outside its first, %.200q, which must hold the rest",
				fs.ErrInvalid, name, u.mergedTop)
		}
		return clean[len(u.mergedTop)+1:], nil
	case u.Top != "":
		_, rest, _ := strings.Cut(clean, "/")
		return path.Join(u.Top, rest), nil
	}
	return clean, nil
}

// containsPath reports whether name is below dir. Both are clean.
func containsPath(dir, name string) bool {
	return dir == "." && name != "." || len(name) > len(dir) && name[len(dir)] == '/' && name[:len(dir)] == dir
}

func (u *unpacker) reportProgress(fileCount, size int64) {
	if u.Progress != nil {
		u.Progress(fileCount, size)
	}
}
