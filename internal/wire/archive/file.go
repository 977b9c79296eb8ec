package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// creation is the mode that a file was created with, and the result.
type creation struct {
	requestedMode uint32
	stat          unix.Stat_t
}

// extractFile extracts anything but a directory.
func (u *unpacker) extractFile(header *tar.Header) error {
	parentPath := path.Dir(header.Name)
	if u.getInnermost(parentPath) == nil {
		if err := u.openExistingDir(parentPath, nil); err != nil {
			return err
		}
	}
	dir := u.getInnermost(parentPath)
	name := path.Base(header.Name)
	var content io.Reader = u.tar
	if dir.isStaged {
		if err := u.createFile(dir, name, header, content); !errors.Is(err, fs.ErrExist) { // or the archive repeats the name
			return err
		}
	} else if !u.Owners && header.Size < int64(len(u.buffer)) && hasSameMetadata(dir, name, header) {
		// Replacing a file takes many times as long as comparing it, and a tree is often copied over its last copy.
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(u.tar, data); err != nil {
			return err
		}
		if hasSameContent(dir, name, data, u.buffer) {
			u.reportProgress(0, header.Size)
			return nil
		}
		content = bytes.NewReader(data)
	}
	u.reportTempPath(dir)
	return u.replaceFile(dir, name, header, content)
}

// replaceFile is createFile for a name that may exist, or that others may read meanwhile.
func (u *unpacker) replaceFile(dir *directory, name string, header *tar.Header, content io.Reader) error {
	if err := u.createFile(dir, u.tempName, header, content); err != nil {
		return err
	}
	err := renameAt(dir.fd, u.tempName, name)
	if err != nil || header.Typeflag == tar.TypeLink { // renaming one link onto another does nothing
		_ = unix.Unlinkat(dir.fd, u.tempName, 0)
	}
	return err
}

// createFile creates name in dir. If that exists, it fails before reading content. After any other failure, name does not exist.
func (u *unpacker) createFile(dir *directory, name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeLink:
		target, err := u.mapName(header.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(u.getCurrentPath(target), path.Join(u.getCurrentPath(dir.path), name))
	case tar.TypeSymlink:
		if err = unix.Symlinkat(header.Linkname, dir.fd, name); err == nil && u.Owners {
			err = ignoreDeniedChown(unix.Fchownat(dir.fd, name, header.Uid, header.Gid, unix.AT_SYMLINK_NOFOLLOW))
		}
	case tar.TypeFifo:
		err = u.createFIFO(dir, name, header)
	default:
		err = u.createRegularFile(dir, name, header, content)
	}
	if err == nil && (header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeFifo) {
		err = setModTime(dir.fd, name, header)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = unix.Unlinkat(dir.fd, name, 0)
	}
	return err
}

func (u *unpacker) createFIFO(dir *directory, name string, header *tar.Header) error {
	if err := mkfifoat(dir.fd, name, 0o600); err != nil {
		return err
	}
	fd, err := openAt(dir.fd, name, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return u.applyPermissions(fd, header)
}

func (u *unpacker) createRegularFile(dir *directory, name string, header *tar.Header, content io.Reader) (err error) {
	mode := uint32(header.Mode&0o777) | 0o200 //nolint:gosec // 9 bits; setting an extended attribute needs write permission
	fd, err := openAt(dir.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() {
		closeErr := unix.Close(fd)
		err = cmp.Or(err, closeErr)
	}()
	if err := u.writeContent(fd, header, content); err != nil {
		return err
	}
	last := &dir.lastCreation
	if last.requestedMode != mode {
		if err := unix.Fstat(fd, &last.stat); err != nil {
			return err
		}
		last.requestedMode = mode
	}
	hasOwner := !u.Owners || int(last.stat.Uid) == header.Uid && int(last.stat.Gid) == header.Gid
	if !hasOwner || int64(last.stat.Mode&0o7777) != header.Mode&0o7777 || hasXattrs(header) {
		if err := u.applyPermissions(fd, header); err != nil {
			return err
		}
	}
	return setOpenFileModTime(fd, dir.fd, name, header)
}

func (u *unpacker) writeContent(fd int, header *tar.Header, content io.Reader) error {
	extents := parseExtents(header)
	if extents == nil {
		return u.writeExtent(fd, extent{length: header.Size}, func(p []byte) error {
			_, err := io.ReadFull(content, p)
			return err
		})
	}
	for _, e := range extents {
		if err := u.writeExtent(fd, e, u.tar.source.readBypassing); err != nil {
			return err
		}
	}
	u.reportProgress(0, header.Size-GetDataSize(header))
	return unix.Ftruncate(fd, header.Size)
}

func (u *unpacker) writeExtent(fd int, e extent, readFull func([]byte) error) error {
	for e.length > 0 {
		data := u.buffer[:min(e.length, int64(len(u.buffer)))]
		if err := readFull(data); err != nil {
			return err
		}
		if err := writeAt(fd, data, e.offset); err != nil {
			return err
		}
		u.reportProgress(0, int64(len(data)))
		e.offset += int64(len(data))
		e.length -= int64(len(data))
	}
	return nil
}

// applyPermissions gives fd the owner, extended attributes and mode of header, as far as Options.Owners allows.
func (u *unpacker) applyPermissions(fd int, header *tar.Header) error {
	mode := uint32(header.Mode & 0o1777) //nolint:gosec // 10 bits
	if !u.Owners {
		WriteUserXattrs(fd, decodeXattrs(header))
		return retryOnEINTR(func() error { return unix.Fchmod(fd, mode) })
	}
	// In this order, since a change of owner clears capabilities and set-id bits.
	err := retryOnEINTR(func() error { return unix.Fchown(fd, header.Uid, header.Gid) })
	if err == nil {
		mode = uint32(header.Mode & 0o7777) //nolint:gosec // 12 bits
	}
	if err := ignoreDeniedChown(err); err != nil {
		return err
	}
	if err := writeAllXattrs(fd, decodeXattrs(header)); err != nil {
		return err
	}
	return retryOnEINTR(func() error { return unix.Fchmod(fd, mode) })
}

// ignoreDeniedChown drops the error of a user other than root, or for an id that the user namespace lacks.
// The caller then owns the file.
func ignoreDeniedChown(err error) error {
	if errors.Is(err, unix.EPERM) && os.Geteuid() != 0 || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

func setModTime(dirFD int, name string, header *tar.Header) error {
	modTime, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return err
	}
	return retryOnEINTR(func() error {
		return unix.UtimesNanoAt(dirFD, name, []unix.Timespec{modTime, modTime}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// getMode returns the mode that an entry is extracted with. It has setuid and setgid bits only with owners.
func getMode(header *tar.Header, owners bool) fs.FileMode {
	preserved := fs.ModePerm | fs.ModeSticky
	if owners {
		preserved |= fs.ModeSetuid | fs.ModeSetgid
	}
	return header.FileInfo().Mode() & preserved
}

func hasXattrs(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, xattrKeyPrefix) {
			return true
		}
	}
	return false
}

// hasSameMetadata reports whether header is that of a regular file, and extracting it would change only the content of name in dir.
func hasSameMetadata(dir *directory, name string, header *tar.Header) bool {
	if header.Typeflag != tar.TypeReg || hasXattrs(header) || parseExtents(header) != nil {
		return false
	}
	var stat unix.Stat_t
	return unix.Fstatat(dir.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		stat.Size == header.Size && time.Unix(stat.Mtim.Unix()).Equal(header.ModTime) &&
		int64(stat.Mode) == unix.S_IFREG|header.Mode&0o777 && stat.Nlink == 1 && int(stat.Uid) == os.Geteuid()
}

// hasSameContent reports whether name in dir holds content, which is shorter than buffer.
func hasSameContent(dir *directory, name string, content, buffer []byte) bool {
	fd, err := openAt(dir.fd, name, unix.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	n, err := unix.Read(fd, buffer)
	return err == nil && bytes.Equal(buffer[:n], content)
}
