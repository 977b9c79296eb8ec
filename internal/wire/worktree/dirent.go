package worktree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

const direntBufferSize = 32 << 10

// ReadDir lists the directory with the given prefix: "" for the root, and otherwise a path with a final slash.
// An entry has only its base name as Path, and its file type as Mode.
// It reads the descriptor that r keeps open, since opening an os.File takes as long as listing a small directory.
func (r *Root) ReadDir(prefix string) (children []Entry, err error) {
	dirFD, _, err := r.OpenParent(prefix, false)
	if err != nil {
		return nil, err
	}
	dir := &r.open[len(r.open)-1]
	if dir.wasRead {
		if _, err := unix.Seek(dirFD, 0, io.SeekStart); err != nil {
			return nil, r.wrapError("list", prefix, err)
		}
	}
	dir.wasRead = true
	if r.direntBuffer == nil {
		r.direntBuffer = make([]byte, direntBufferSize)
	}
	for {
		byteCount, err := unix.ReadDirent(dirFD, r.direntBuffer)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, r.wrapError("list", prefix, err)
		case byteCount == 0:
			return children, r.resolveUnknownTypes(prefix, children)
		default:
			children = appendDirents(children, r.direntBuffer[:byteCount])
		}
	}
}

// appendDirents decodes records, which are unix.Dirent. unix.ParseDirent would omit their types.
func appendDirents(children []Entry, records []byte) []Entry {
	const (
		lengthOffset = unsafe.Offsetof(unix.Dirent{}.Reclen)
		typeOffset   = unsafe.Offsetof(unix.Dirent{}.Type)
		nameOffset   = unsafe.Offsetof(unix.Dirent{}.Name)
		// typeShift converts Dirent.Type to a mode, as DTTOIF does.
		typeShift = 12
	)
	for len(records) > 0 {
		record := records[:binary.NativeEndian.Uint16(records[lengthOffset:])]
		records = records[len(record):]
		name, _, _ := bytes.Cut(record[nameOffset:], []byte{0})
		if string(name) != "." && string(name) != ".." {
			children = append(children, Entry{Path: string(name), Mode: uint32(record[typeOffset]) << typeShift})
		}
	}
	return children
}

// resolveUnknownTypes sets the types that the file system has not listed. An entry that has been deleted keeps none.
func (r *Root) resolveUnknownTypes(prefix string, children []Entry) error {
	for i, child := range children {
		if child.Mode != 0 {
			continue
		}
		entry, err := r.Stat(prefix + child.Path)
		if err != nil {
			return err
		}
		children[i].Mode = entry.Mode & TypeMask
	}
	return nil
}
