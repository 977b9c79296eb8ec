package archive

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bufferSize gathers small files into few writes.
	bufferSize = 128 << 10
	// batchSize is how many names of one directory are held at once.
	batchSize = 512
)

// PackOptions adjust Pack.
type PackOptions struct {
	// Top names the archive's first entry. It defaults to the last element of
	// what is packed, or "top" if that is ".".
	Top string
	// Skip, if set, leaves out the paths for which it is true, with all below
	// them. They are relative to what is packed.
	Skip func(name string) bool
	// Progress, if set, is told of each file, and of its bytes as they pass.
	Progress func(files, bytes int64)
	// FIFOs packs named pipes too.
	FIFOs bool
	// OverrideModes packs the caller's own files and directories even if their modes deny reading.
	// Each gets the owner's read permission while it is packed.
	OverrideModes bool
	// Portable stores holes as zeros and omits extended attributes, for a reader such as BusyBox's tar.
	Portable bool
	// BufferSize, if set, replaces the default size of each of the two buffers, which is 128 KiB.
	BufferSize int
}

// Pack writes the file or tree at name in root, which may be ".". It keeps modes, owners, times, holes,
// extended attributes, symlinks and hard links, and follows no link. Devices, sockets and whatever is
// deleted meanwhile are left out, as are pipes by default.
func Pack(root *os.Root, name string, w io.Writer, o PackOptions) error {
	if o.Top = cmp.Or(o.Top, path.Base(name)); o.Top == "." {
		o.Top = "top"
	}
	p := newPacker(w, o)
	if err := p.packTop(root, name); err != nil {
		return err
	}
	return p.tar.close()
}

// ComputeFingerprint returns what Options.Fingerprint received when the directory name in root was
// unpacked, unless an entry has since been added, deleted, renamed or written. It reads no content.
func ComputeFingerprint(root *os.Root, name string) (fingerprint uint64, err error) {
	p := packer{FIFOs: true, OverrideModes: true, Portable: true, fingerprint: &fingerprint}
	err = p.packTop(root, name)
	return fingerprint, err
}

// hashEntry returns an entry's term in a fingerprint, which is their sum.
func hashEntry(name string, modTime time.Time) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, name, "\x00", modTime.UnixNano()) // a hash never fails
	return hash.Sum64()
}

type fileID struct{ device, inode uint64 }

type packer struct {
	PackOptions
	tar *paxWriter
	// fingerprint, if set, receives the entries in place of tar.
	fingerprint *uint64
	// firstLinks holds the first name of each file that has several.
	firstLinks map[fileID]string
	buffer     []byte
}

// sourceDir is an open directory. Calls on fd take a name with no slash and follow no link, and are cheaper than those of root.
type sourceDir struct {
	root *os.Root
	fd   int
}

// packTop packs name in root as the first entry.
func (p *packer) packTop(root *os.Root, name string) error {
	p.firstLinks = map[fileID]string{}
	parent, err := root.OpenRoot(path.Dir(name))
	if err != nil {
		return wrapSourceError(root, name, err)
	}
	defer func() { _ = parent.Close() }()
	file, err := parent.Open(".")
	if err != nil {
		return wrapSourceError(root, name, err)
	}
	defer func() { _ = file.Close() }()
	return p.packEntry(sourceDir{parent, int(file.Fd())}, path.Base(name), ".")
}

// packEntry packs name in dir, whose path below the top is relativePath.
func (p *packer) packEntry(dir sourceDir, name, relativePath string) error {
	var stat unix.Stat_t
	if err := retryOnEINTR(func() error { return unix.Fstatat(dir.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return wrapSourceError(dir.root, name, err)
	}
	header := &tar.Header{
		Name: path.Join(p.Top, relativePath), Mode: int64(stat.Mode) & 0o7777, Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: time.Unix(stat.Mtim.Unix()),
	}
	if p.OverrideModes && lacksReadPermission(dir, name, &stat) {
		mode := header.FileInfo().Mode()
		if err := dir.root.Chmod(name, mode|0o500); err != nil {
			return wrapSourceError(dir.root, name, err)
		}
		defer func() { _ = dir.root.Chmod(name, mode) }() // it may have been deleted
	}
	fileType := stat.Mode & unix.S_IFMT
	if p.fingerprint != nil {
		*p.fingerprint += hashEntry(relativePath, header.ModTime)
	}
	if fileType == unix.S_IFDIR {
		return p.packDirectory(dir.root, name, relativePath, header)
	}
	isSupported := fileType == unix.S_IFREG || fileType == unix.S_IFLNK || fileType == unix.S_IFIFO && p.FIFOs
	if !isSupported || p.fingerprint != nil {
		return nil
	}
	id := fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert,gosec // Dev is narrower on macOS
	var err error
	switch {
	case stat.Nlink > 1 && p.firstLinks[id] != "":
		header.Typeflag = tar.TypeLink
		header.Linkname = p.firstLinks[id]
		return p.writeHeader(header, nil)
	case fileType == unix.S_IFREG:
		err = p.packFile(dir, name, header)
	case fileType == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = dir.root.Readlink(name); err != nil {
			return wrapSourceError(dir.root, name, err)
		}
		err = p.writeHeader(header, nil)
	default:
		header.Typeflag = tar.TypeFifo
		err = p.writeHeader(header, nil)
	}
	if err == nil && stat.Nlink > 1 {
		p.firstLinks[id] = header.Name
	}
	return err
}

// lacksReadPermission reports whether this process owns a file or directory, and must change its mode to read it.
func lacksReadPermission(dir sourceDir, name string, stat *unix.Stat_t) bool {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		if stat.Mode&0o500 == 0o500 {
			return false
		}
		name += "/." // which needs search permission too
	case unix.S_IFREG:
		if stat.Mode&0o400 != 0 {
			return false
		}
	default:
		return false
	}
	fd, err := openAt(dir.fd, name, unix.O_RDONLY, 0) // root may or may not have CAP_DAC_OVERRIDE
	if err == nil {
		_ = unix.Close(fd)
	}
	return errors.Is(err, unix.EACCES) && int(stat.Uid) == os.Geteuid()
}

// writeHeader starts an entry that is not a directory. extents is nil unless it has holes.
func (p *packer) writeHeader(header *tar.Header, extents []extent) error {
	p.reportProgress(1, 0)
	return p.tar.writeHeader(header, extents)
}

func (p *packer) reportProgress(fileCount, size int64) {
	if p.Progress != nil {
		p.Progress(fileCount, size)
	}
}

func (p *packer) addXattrs(fd int, header *tar.Header) error {
	if p.Portable {
		return nil
	}
	xattrs, err := ReadXattrs(fd, func(name string) bool { return isUserXattr(name) || isPermissionXattr(name) })
	header.PAXRecords = encodeXattrs(xattrs)
	return err
}

func (p *packer) packDirectory(parent *os.Root, name, relativePath string, header *tar.Header) error {
	root, err := parent.OpenRoot(name)
	if err != nil {
		return wrapSourceError(parent, name, err)
	}
	defer func() { _ = root.Close() }()
	file, err := root.Open(".")
	if err != nil {
		return wrapSourceError(parent, name, err)
	}
	defer func() { _ = file.Close() }()
	dir := sourceDir{root, int(file.Fd())}
	if err := p.addXattrs(dir.fd, header); err != nil {
		return wrapSourceError(parent, name, err)
	}
	header.Typeflag = tar.TypeDir
	header.Name += "/"
	if p.fingerprint == nil {
		if err := p.tar.writeHeader(header, nil); err != nil {
			return err
		}
	}
	for {
		names, err := file.Readdirnames(batchSize)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return wrapSourceError(parent, name, err)
		}
		for _, child := range names {
			childPath := path.Join(relativePath, child)
			if p.Skip != nil && p.Skip(childPath) {
				continue
			}
			if err := p.packEntry(dir, child, childPath); err != nil && !errors.As(err, new(vanishedError)) {
				return err
			}
		}
	}
}

func (p *packer) packFile(dir sourceDir, name string, header *tar.Header) error {
	fd, err := openAt(dir.fd, name, unix.O_RDONLY, 0)
	if err != nil {
		return wrapSourceError(dir.root, name, err)
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return wrapSourceError(dir.root, name, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return fmt.Errorf("%s was replaced while it was being copied; try again", path.Join(dir.root.Name(), name))
	}
	if err := p.addXattrs(fd, header); err != nil {
		return wrapSourceError(dir.root, name, err)
	}
	header.Typeflag = tar.TypeReg
	header.Size = stat.Size
	var extents []extent
	if !p.Portable && mayHaveHoles(stat.Size, stat.Blocks) {
		extents = listExtents(fd, stat.Size)
	}
	return p.writeFile(header, fd, extents, func() string { return path.Join(dir.root.Name(), name) })
}

// writeFile writes header and the content of fd. extents is nil unless that has holes. getPath names it in an error.
func (p *packer) writeFile(header *tar.Header, fd int, extents []extent, getPath func() string) error {
	if err := p.writeHeader(header, extents); err != nil {
		return err
	}
	if extents == nil {
		return p.copyExtent(fd, extent{length: header.Size}, getPath)
	}
	var offset int64
	for _, e := range extents {
		p.reportProgress(0, e.offset-offset)
		if err := p.copyExtent(fd, e, getPath); err != nil {
			return err
		}
		offset = e.offset + e.length
	}
	return nil
}

// copyExtent appends a range of fd to the current entry.
func (p *packer) copyExtent(fd int, e extent, getPath func() string) error {
	for e.length > 0 {
		n, err := unix.Pread(fd, p.buffer[:min(e.length, int64(len(p.buffer)))], e.offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return fmt.Errorf("read %s: %w", getPath(), err)
		case n == 0:
			return fmt.Errorf("%s shrank while it was being copied; try again", getPath())
		}
		if _, err := p.tar.output.Write(p.buffer[:n]); err != nil {
			return err
		}
		p.reportProgress(0, int64(n))
		e.offset += int64(n)
		e.length -= int64(n)
	}
	return nil
}

// vanishedError is the error of an entry that was deleted between two complete entries of the archive.
type vanishedError struct{ error }

func (v vanishedError) Unwrap() error { return v.error }

// wrapSourceError gives an error about name in dir the whole path.
func wrapSourceError(dir *os.Root, name string, err error) error {
	err = fmt.Errorf("%s: %w", path.Join(dir.Name(), name), unwrapPathError(err))
	if errors.Is(err, fs.ErrNotExist) {
		return vanishedError{err}
	}
	return err
}
