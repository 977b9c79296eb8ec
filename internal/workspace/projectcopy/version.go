package projectcopy

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/berth/berth/internal/wire/worktree"
)

const (
	bufferSize = 256 << 10
	// executableBit is the one permission that counts as a change, as in git.
	executableBit = 0o100
)

// pack is a file that holds the contents of versions, one after another. It is created by the first add, and opened by the first read.
type pack struct {
	path   string
	file   *os.File
	writer *bufio.Writer
	size   int64
}

func (o *operation) newPack() *pack {
	created := &pack{path: o.Store.getPath("pack-" + rand.Text())}
	o.packs = append(o.packs, created)
	return created
}

// add appends the content of entry. An entry that is no file has none.
func (p *pack) add(entry worktree.Entry, content io.Reader) (added version, err error) {
	if !entry.IsFile() {
		return version{mode: entry.Mode}, nil
	}
	if p.writer == nil {
		if p.file, err = os.OpenFile(p.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return added, fmt.Errorf("store the project's baseline: %w", err)
		}
		p.writer = bufio.NewWriterSize(struct{ io.Writer }{p.file}, bufferSize) // File.ReadFrom would bypass the buffer
	}
	added = version{mode: entry.Mode, pack: p, offset: p.size}
	added.size, err = p.writer.ReadFrom(content)
	p.size += added.size
	if err == nil && added.size != entry.Size {
		err = fmt.Errorf("read %s: %w", entry.Path, io.ErrUnexpectedEOF)
	}
	return added, err
}

func (p *pack) flush() error {
	if p.writer == nil {
		return nil
	}
	return p.writer.Flush()
}

// ReadAt implements io.ReaderAt.
func (p *pack) ReadAt(buffer []byte, offset int64) (count int, err error) {
	if err = p.flush(); err == nil && p.file == nil {
		p.file, err = os.Open(p.path)
	}
	if err == nil {
		count, err = p.file.ReadAt(buffer, offset)
	}
	if err != nil {
		return count, fmt.Errorf("read the project's baseline %s: %w", p.path, err) // never a bare io.EOF, which would truncate a file
	}
	return count, nil
}

func (p *pack) close() {
	if p.file != nil {
		_ = p.file.Close() // what is kept has been flushed
	}
}

// version is the state of one path. The zero value is an absent path, and only a file has content.
type version struct {
	mode   uint32
	size   int64
	pack   *pack
	offset int64
}

func (v version) toEntry(name string) worktree.Entry {
	return worktree.Entry{Path: name, Mode: v.mode, Size: v.size}
}

func (v version) isFile() bool    { return v.toEntry("").IsFile() }
func (v version) isSymlink() bool { return v.toEntry("").IsSymlink() }
func (v version) isDir() bool     { return v.toEntry("").IsDir() }
func (v version) isRegular() bool { return v.isFile() && !v.isSymlink() }

// normalizeMode returns the mode that git would record.
func normalizeMode(mode uint32) uint32 {
	switch {
	case mode&worktree.TypeMask != worktree.TypeRegular:
		return mode & worktree.TypeMask
	case mode&executableBit != 0:
		return worktree.TypeRegular | 0o755
	}
	return worktree.TypeRegular | 0o644
}

func (v version) openContent() io.Reader { return io.NewSectionReader(v.pack, v.offset, v.size) }

func (v version) writeContent(output io.Writer) error {
	_, err := io.Copy(output, io.LimitReader(v.openContent(), v.size)) // which sizes its buffer by the limit
	return err
}

func (v version) computeDigest() (string, error) {
	hash := sha256.New()
	err := v.writeContent(hash)
	return string(hash.Sum(nil)), err
}

// digestFile returns the entry of name in root, and what computeDigest would for its version. It needs no pack.
func digestFile(root *worktree.Root, name string) (found worktree.Entry, digest string, err error) {
	hash := sha256.New()
	err = root.Read(name, func(entry worktree.Entry, content io.Reader) error {
		found = entry
		_, err := io.Copy(hash, io.LimitReader(content, entry.Size)) // which sizes its buffer by the limit
		return err
	})
	return found, string(hash.Sum(nil)), err
}

func (v version) hasSameContent(other version) (bool, error) {
	if v.size != other.size {
		return false, nil
	}
	digest, err := v.computeDigest()
	if err != nil {
		return false, err
	}
	otherDigest, err := other.computeDigest()
	return digest == otherDigest, err
}

func (v version) isEqual(other version) (bool, error) {
	if normalizeMode(v.mode) != normalizeMode(other.mode) {
		return false, nil
	}
	return v.hasSameContent(other)
}

// readVersion adds the file at name in root to p, and returns it with its stamp.
func (p *pack) readVersion(root *worktree.Root, name string) (read version, stamp worktree.Stamp, err error) {
	err = root.Read(name, func(entry worktree.Entry, content io.Reader) (err error) {
		stamp = entry.Stamp
		read, err = p.add(entry, content)
		return err
	})
	return read, stamp, err
}

// create writes the version to name in root, where nothing may exist.
func (v version) create(root *worktree.Root, name string) (worktree.Entry, error) {
	return root.Create(v.toEntry(name), bufio.NewReaderSize(v.openContent(), int(min(v.size, bufferSize))))
}
