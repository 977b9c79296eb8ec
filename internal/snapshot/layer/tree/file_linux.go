package tree

import (
	"bytes"
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// file is an entry that is not a directory, opened for reading.
type file struct {
	attributes
	// fd is open for a regular file.
	fd         int
	linkTarget string
}

// openFile opens an entry of a directory in format f. If its type is no longer that of source.stat, the error satisfies isVanished.
func (f format) openFile(source *entry) (opened file, err error) {
	opened = file{stat: source.stat, fd: noFD}
	switch getType(&source.stat) {
	case unix.S_IFREG:
		if opened.fd, err = openAt(source.dirFD, source.name, 0); err != nil {
			return file{}, err
		}
		opened.attributes, err = f.readAttributes(opened.fd)
		if err == nil && getType(&opened.stat) != unix.S_IFREG && !isWhiteout(&opened.stat) {
			err = unix.ENOENT
		}
		if err != nil {
			closeFD(opened.fd)
			return file{}, err
		}
	case unix.S_IFLNK:
		var target [unix.PathMax]byte
		size, err := unix.Readlinkat(source.dirFD, source.name, target[:])
		if errors.Is(err, unix.EINVAL) {
			err = unix.ENOENT
		}
		if err != nil {
			return file{}, err
		}
		opened.linkTarget = string(target[:size])
	}
	return opened, nil
}

// extent is a range of a file that is not a hole.
type extent struct{ offset, length int64 }

// listExtents returns the data in the first stat.Size bytes of a regular file.
func (f *file) listExtents() (extents []extent, err error) {
	const minSearchedSize = 1 << 20 // a larger file may have holes and as many preallocated blocks
	size := f.stat.Size
	if size < minSearchedSize && f.stat.Blocks*blockSize >= size {
		return []extent{{length: size}}, nil
	}
	for offset := int64(0); offset < size; {
		start, err := unix.Seek(f.fd, offset, unix.SEEK_DATA)
		if err == nil {
			offset, err = unix.Seek(f.fd, start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			break
		}
		if err != nil {
			return nil, err
		}
		extents = append(extents, extent{offset: start, length: min(offset, size) - start})
	}
	return extents, nil
}

// copyContent copies a regular file to the empty targetFD, with its holes. If the file shrinks meanwhile, so does the copy.
func (f *file) copyContent(targetFD int) error {
	extents, err := f.listExtents()
	if err != nil {
		return err
	}
	var offset int64
	for _, data := range extents {
		for offset = data.offset; offset < data.offset+data.length; {
			byteCount, err := copyRange(f.fd, targetFD, extent{offset: offset, length: data.offset + data.length - offset})
			if err != nil || byteCount == 0 {
				return err
			}
			offset += int64(byteCount)
		}
	}
	if offset == f.stat.Size {
		return nil
	}
	return unix.Ftruncate(targetFD, f.stat.Size)
}

// copyRange copies the start of data to the same offset of targetFD, as a reflink where the file system has them.
func copyRange(sourceFD, targetFD int, data extent) (byteCount int, err error) {
	sourceOffset := data.offset
	targetOffset := data.offset
	if byteCount, err := unix.CopyFileRange(sourceFD, &sourceOffset, targetFD, &targetOffset, int(data.length), 0); err == nil {
		return byteCount, nil
	}
	// The files are on two file systems, or one lacks the call. Any other error recurs here.
	buffer := bufferPool.Get().(*[bufferSize]byte)
	defer bufferPool.Put(buffer)
	byteCount, err = unix.Pread(sourceFD, buffer[:min(data.length, bufferSize)], data.offset)
	if err != nil {
		return 0, err
	}
	return unix.Pwrite(targetFD, buffer[:byteCount], data.offset)
}

// isEqual reports whether f and other have the same attributes and content.
func (f *file) isEqual(other *file) (bool, error) {
	if !f.attributes.isEqual(&other.attributes) || f.linkTarget != other.linkTarget || f.stat.Size != other.stat.Size {
		return false, nil
	}
	if getType(&f.stat) != unix.S_IFREG {
		return true, nil
	}
	// Outside the extents of both, each has a hole. Usually their extents are the same, and one pass covers both.
	var previous []extent
	for _, owner := range []*file{f, other} {
		extents, err := owner.listExtents()
		if err != nil {
			return false, err
		}
		for index, data := range extents {
			if index < len(previous) && previous[index] == data {
				continue
			}
			if isEqual, err := isRangeEqual(f.fd, other.fd, data); !isEqual {
				return false, err
			}
		}
		previous = extents
	}
	return true, nil
}

func isRangeEqual(firstFD, secondFD int, data extent) (bool, error) {
	buffer := bufferPool.Get().(*[bufferSize]byte)
	defer bufferPool.Put(buffer)
	for end := data.offset + data.length; data.offset < end; data.offset += bufferSize / 2 {
		length := min(end-data.offset, bufferSize/2)
		first := buffer[:length]
		second := buffer[length : 2*length]
		firstCount, firstErr := unix.Pread(firstFD, first, data.offset)
		secondCount, secondErr := unix.Pread(secondFD, second, data.offset)
		if firstCount != len(first) || secondCount != len(second) || !bytes.Equal(first, second) {
			return false, errors.Join(firstErr, secondErr)
		}
	}
	return true, nil
}

// mayHaveWriters reports whether a process may have the regular file open for writing, or mapped shared and writable.
// Such a process can change it without changing its ctime: through a page that is already dirty, or in a write that has begun.
// The kernel refuses a read lease on exactly those files.
func (f *file) mayHaveWriters() bool {
	if f.stat.Uid != 0 { // only the owner may take a lease
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Setfsuid(int(f.stat.Uid))
		defer func() { _ = unix.Setfsuid(0) }()
	}
	fd := uintptr(f.fd)
	if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) // at once, since it delays a writer's open
	return false
}
