// Package worktree lists, reads and writes the files of a project, for the host and the guest alike, and encodes such lists.
// It follows no symbolic link below the project's root.
package worktree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// The file types of Entry.Mode. They have the same values in git and on every Unix.
const (
	TypeMask    = 0o170000
	TypeDir     = 0o040000
	TypeRegular = 0o100000
	TypeSymlink = 0o120000
)

// TypeUnreadable is the Entry.Mode of a file or directory whose permissions do not allow reading it. No real file has that type.
const TypeUnreadable = TypeMask

const maxStringLength = 4096

// Entry describes one path.
type Entry struct {
	// Path is relative to the root, and has no empty, "." or ".." element.
	Path string
	// Mode holds the file type and the permissions. It is zero if the path is absent.
	Mode uint32
	// Size is that of the content, which for a symbolic link is its target.
	Size int64
	// ModTime is in Unix nanoseconds.
	ModTime int64
	Stamp   Stamp
	// Digest is the SHA-256 of the content, or empty.
	Digest string
}

// IsFile reports whether the entry is a regular file or a symbolic link.
func (e Entry) IsFile() bool { return e.Mode&TypeMask == TypeRegular || e.IsSymlink() }

// IsSymlink reports whether the entry is a symbolic link.
func (e Entry) IsSymlink() bool { return e.Mode&TypeMask == TypeSymlink }

// IsDir reports whether the entry is a directory.
func (e Entry) IsDir() bool { return e.Mode&TypeMask == TypeDir }

// IsUnreadable reports whether the entry stands for a file or directory that may not be read.
func (e Entry) IsUnreadable() bool { return e.Mode == TypeUnreadable }

// Stamp is a hash of the metadata that changes when a file does. Zero is no file's stamp.
// The host sends the baseline's stamps with each scan, so the guest keeps no state, and hashes only the files whose stamp differs.
type Stamp uint64

// UnknownStamp matches no file, and no absent path.
const UnknownStamp = racyBit

const (
	// racyBit marks a file that is so new that a further write may leave its timestamps as they are.
	racyBit Stamp = 1
	// nonzeroBit is set in every stamp.
	nonzeroBit Stamp = 2
	// timestampGranularity is that of the coarsest file systems.
	timestampGranularity = 2 * time.Second
)

// IsUnchanged reports whether a file with the stamp current certainly has the content that it had when s was taken.
func (s Stamp) IsUnchanged(current Stamp) bool { return s&racyBit == 0 && s == current }

// HasSameMetadata compares two stamps regardless of when they were taken.
func (s Stamp) HasSameMetadata(other Stamp) bool { return s|racyBit == other|racyBit }

func newEntry(path string, stat *unix.Stat_t) Entry {
	mode := uint32(stat.Mode) & (TypeMask | 0o777) //nolint:unconvert // Mode is narrower on macOS
	entry := Entry{Path: path, Mode: mode, Size: stat.Size, ModTime: stat.Mtim.Nano()}
	var hash uint64
	for _, field := range [...]int64{int64(stat.Ino), stat.Ctim.Nano(), entry.ModTime, entry.Size, int64(mode)} { //nolint:gosec // only hashed
		hash = (hash ^ uint64(field)) * 0x9e3779b97f4a7c15 //nolint:gosec // only hashed
		hash ^= hash >> 29
	}
	entry.Stamp = Stamp(hash)&^racyBit | nonzeroBit
	if time.Now().UnixNano()-entry.ModTime < int64(timestampGranularity) {
		entry.Stamp |= racyBit
	}
	return entry
}

// AppendEntry appends the encoding of entry to buffer.
func AppendEntry(buffer []byte, entry Entry) []byte {
	for _, text := range [...]string{entry.Path, entry.Digest} {
		buffer = binary.AppendUvarint(buffer, uint64(len(text)))
		buffer = append(buffer, text...)
	}
	buffer = binary.LittleEndian.AppendUint32(buffer, entry.Mode)
	buffer = binary.LittleEndian.AppendUint64(buffer, uint64(entry.Size))    //nolint:gosec // ReadEntry converts it back
	buffer = binary.LittleEndian.AppendUint64(buffer, uint64(entry.ModTime)) //nolint:gosec // ReadEntry converts it back
	return binary.LittleEndian.AppendUint64(buffer, uint64(entry.Stamp))
}

// WriteEntry writes the encoding of entry.
func WriteEntry(output *bufio.Writer, entry Entry) error {
	_, err := output.Write(AppendEntry(output.AvailableBuffer(), entry))
	return err
}

// ReadEntry decodes one entry from untrusted input. It returns io.EOF only between entries.
func ReadEntry(input *bufio.Reader) (entry Entry, err error) {
	if _, err := input.Peek(1); err != nil {
		return entry, err
	}
	defer func() {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}()
	if entry.Path, err = readString(input); err != nil {
		return entry, err
	}
	if entry.Digest, err = readString(input); err != nil {
		return entry, err
	}
	fields, err := input.Peek(4 + 3*8)
	if err != nil {
		return entry, err
	}
	size := binary.LittleEndian.Uint64(fields[4:])
	if size > math.MaxInt64 || !IsValidPath(entry.Path) {
		return entry, fmt.Errorf("the entry %.200q has an invalid path or size", entry.Path)
	}
	entry.Mode = binary.LittleEndian.Uint32(fields) & (TypeMask | 0o777)
	entry.Size = int64(size)
	entry.ModTime = int64(binary.LittleEndian.Uint64(fields[12:])) //nolint:gosec // it may be negative
	entry.Stamp = Stamp(binary.LittleEndian.Uint64(fields[20:]))
	_, err = input.Discard(len(fields))
	return entry, err
}

// ReadEntries calls visit for each entry of input. visit may read the entry's content from input.
func ReadEntries(input *bufio.Reader, visit func(Entry) error) error {
	for {
		entry, err := ReadEntry(input)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(entry)
		}
		if err != nil {
			return err
		}
	}
}

func readString(input *bufio.Reader) (string, error) {
	length, err := binary.ReadUvarint(input)
	if err != nil {
		return "", err
	}
	if length > maxStringLength {
		return "", fmt.Errorf("a path of %d bytes is over the limit of %d", length, maxStringLength)
	}
	data, err := input.Peek(int(length))
	if err != nil {
		return "", err
	}
	text := string(data)
	_, err = input.Discard(len(data))
	return text, err
}

// CopyContent copies exactly size bytes through input's own buffer.
func CopyContent(output io.Writer, input *bufio.Reader, size int64) error {
	for size > 0 {
		if _, err := input.Peek(1); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		data, _ := input.Peek(int(min(size, int64(input.Buffered())))) // it is buffered
		if _, err := output.Write(data); err != nil {
			return err
		}
		discarded, _ := input.Discard(len(data))
		size -= int64(discarded)
	}
	return nil
}
