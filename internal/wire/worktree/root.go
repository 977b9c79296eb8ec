package worktree

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const directoryFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

// Root is an open directory tree. It keeps the parents of the last path open, so sorted paths take
// no lookup from the top. It is not safe for concurrent use, and must be closed.
type Root struct {
	path string
	// open holds the root, and then the directories down to the last path's parent.
	open         []openDir
	direntBuffer []byte
}

type openDir struct {
	// prefix is empty for the root, and otherwise a relative path with a final slash.
	prefix string
	fd     int
	// wasRead means that ReadDir has moved the offset of fd.
	wasRead bool
}

// OpenRoot opens the directory at dir.
func OpenRoot(dir string) (*Root, error) {
	fd, err := openAt(unix.AT_FDCWD, dir, directoryFlags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return &Root{path: strings.TrimSuffix(dir, "/"), open: []openDir{{fd: fd}}}, nil
}

// Close closes every directory.
func (r *Root) Close() { r.closeFrom(0) }

// Reset makes the next call resolve its path from the top, as it must after a directory has been moved or deleted.
func (r *Root) Reset() { r.closeFrom(1) }

func (r *Root) closeFrom(depth int) {
	for _, dir := range r.open[depth:] {
		_ = unix.Close(dir.fd)
	}
	r.open = r.open[:depth]
}

// IsValidPath reports whether name is relative, and has no NUL and no empty, "." or ".." element.
func IsValidPath(name string) bool {
	for element := range strings.SplitSeq(name, "/") {
		if element == "" || element == "." || element == ".." {
			return false
		}
	}
	return !strings.Contains(name, "\x00")
}

// IsAbsent reports whether err means that a path does not exist, or that one of its parents is not a directory.
func IsAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (r *Root) wrapError(operation, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: r.path + "/" + name, Err: err}
}

func openAt(dirFD int, name string, flags int, mode uint32) (int, error) {
	for {
		if fd, err := unix.Openat(dirFD, name, flags, mode); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// OpenParent returns a descriptor of name's directory, which is valid until the next call, and name's last element.
// With create it makes the missing directories.
func (r *Root) OpenParent(name string, create bool) (dirFD int, base string, err error) {
	prefix, base := path.Split(name)
	for !strings.HasPrefix(prefix, r.open[len(r.open)-1].prefix) {
		r.closeFrom(len(r.open) - 1)
	}
	for {
		parent := r.open[len(r.open)-1]
		if parent.prefix == prefix {
			return parent.fd, base, nil
		}
		element, _, _ := strings.Cut(prefix[len(parent.prefix):], "/")
		fd, err := openAt(parent.fd, element, directoryFlags|unix.O_NOFOLLOW, 0)
		if create && errors.Is(err, unix.ENOENT) {
			if err = unix.Mkdirat(parent.fd, element, 0o777); err == nil {
				fd, err = openAt(parent.fd, element, directoryFlags|unix.O_NOFOLLOW, 0)
			}
		}
		if err != nil {
			return -1, "", r.wrapError("open", parent.prefix+element, err)
		}
		r.open = append(r.open, openDir{prefix: prefix[:len(parent.prefix)+len(element)+1], fd: fd})
	}
}

// Stat describes name. An absent path is no error.
func (r *Root) Stat(name string) (Entry, error) {
	var stat unix.Stat_t
	dirFD, base, err := r.OpenParent(name, false)
	if err == nil {
		err = r.wrapError("stat", name, unix.Fstatat(dirFD, base, &stat, unix.AT_SYMLINK_NOFOLLOW))
	}
	if IsAbsent(err) {
		return Entry{Path: name}, nil
	}
	return newEntry(name, &stat), err
}

// Read calls consume with the entry of name and, if that is a file, its content of exactly entry.Size bytes.
func (r *Root) Read(name string, consume func(entry Entry, content io.Reader) error) error {
	entry, err := r.Stat(name)
	if err != nil {
		return err
	}
	if !entry.IsFile() {
		entry.Size = 0
		return consume(entry, strings.NewReader(""))
	}
	dirFD, base, err := r.OpenParent(name, false)
	if err != nil {
		return err
	}
	if entry.IsSymlink() {
		target := make([]byte, maxStringLength)
		length, err := unix.Readlinkat(dirFD, base, target)
		if err != nil {
			return r.wrapError("readlink", name, err)
		}
		entry.Size = int64(length)
		return consume(entry, strings.NewReader(string(target[:length])))
	}
	fd, err := openAt(dirFD, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return r.wrapError("open", name, err)
	}
	defer func() { _ = unix.Close(fd) }()
	return consume(entry, &fileReader{root: r, name: name, fd: fd, remaining: entry.Size})
}

// ReadIfPermitted is Read, except that consume gets an entry of TypeUnreadable if permissions do not allow opening name.
func (r *Root) ReadIfPermitted(name string, consume func(entry Entry, content io.Reader) error) error {
	isOpened := false
	err := r.Read(name, func(entry Entry, content io.Reader) error {
		isOpened = true
		return consume(entry, content)
	})
	if !isOpened && errors.Is(err, fs.ErrPermission) {
		return consume(Entry{Path: name, Mode: TypeUnreadable}, strings.NewReader(""))
	}
	return err
}

// fileReader avoids os.File, whose registration with the poller costs more than reading a small file.
type fileReader struct {
	root      *Root
	name      string
	fd        int
	remaining int64
}

func (f *fileReader) Read(buffer []byte) (int, error) {
	if f.remaining == 0 {
		return 0, io.EOF
	}
	count, err := unix.Read(f.fd, buffer[:min(int64(len(buffer)), f.remaining)])
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, f.root.wrapError("read", f.name, err)
	case count == 0 && len(buffer) > 0:
		return 0, fmt.Errorf("%s/%s was truncated while it was being read; try again", f.root.path, f.name)
	}
	f.remaining -= int64(count)
	return count, nil
}

type fileWriter int

func (fd fileWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		count, err := unix.Write(int(fd), data[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(count, 0)
	}
	return written, nil
}

// Create makes the file, link or directory of entry, with its parents, and reads entry.Size bytes of content from input.
// A file must not exist yet. It returns the entry as written.
func (r *Root) Create(entry Entry, input *bufio.Reader) (Entry, error) {
	if entry.IsDir() {
		_, _, err := r.OpenParent(entry.Path+"/", true)
		return entry, err
	}
	dirFD, base, err := r.OpenParent(entry.Path, true)
	if err != nil {
		return entry, err
	}
	if entry.IsSymlink() {
		err = createSymlink(dirFD, base, entry, input)
	} else {
		err = createFile(dirFD, base, entry, input)
	}
	if err != nil {
		return entry, r.wrapError("create", entry.Path, err)
	}
	written, err := r.Stat(entry.Path)
	if err != nil || entry.IsSymlink() || written.Mode == entry.Mode {
		return written, err
	}
	if err := unix.Fchmodat(dirFD, base, entry.Mode&0o777, 0); err != nil { // the umask has cleared some bits
		return entry, r.wrapError("chmod", entry.Path, err)
	}
	return r.Stat(entry.Path)
}

func createSymlink(dirFD int, base string, entry Entry, input *bufio.Reader) error {
	if entry.Size > maxStringLength {
		return unix.ENAMETOOLONG
	}
	var target strings.Builder
	if err := CopyContent(&target, input, entry.Size); err != nil {
		return err
	}
	return unix.Symlinkat(target.String(), dirFD, base)
}

func createFile(dirFD int, base string, entry Entry, input *bufio.Reader) error {
	fd, err := openAt(dirFD, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, entry.Mode&0o777)
	if err != nil {
		return err
	}
	err = CopyContent(fileWriter(fd), input, entry.Size)
	if err := errors.Join(err, unix.Close(fd)); err != nil || entry.ModTime == 0 {
		return err
	}
	modTime := unix.NsecToTimespec(entry.ModTime)
	return unix.UtimesNanoAt(dirFD, base, []unix.Timespec{modTime, modTime}, unix.AT_SYMLINK_NOFOLLOW)
}

// Remove deletes a file or a link. An absent one is no error.
func (r *Root) Remove(name string) error {
	dirFD, base, err := r.OpenParent(name, false)
	if err == nil {
		err = r.wrapError("delete", name, unix.Unlinkat(dirFD, base, 0))
	}
	if IsAbsent(err) {
		return nil
	}
	return err
}

// RemoveEmptyDir deletes name if it is an empty directory, and reports whether it did.
func (r *Root) RemoveEmptyDir(name string) bool {
	dirFD, base, err := r.OpenParent(name, false)
	return err == nil && unix.Unlinkat(dirFD, base, unix.AT_REMOVEDIR) == nil
}

// RemoveEmptyParents deletes the directories above name, from the innermost, for as long as they are empty.
func (r *Root) RemoveEmptyParents(name string) {
	for dir := path.Dir(name); dir != "." && r.RemoveEmptyDir(dir); {
		dir = path.Dir(dir)
	}
}

// Rename moves oldName to newName, whose parents it makes. Without replace, it fails if newName exists.
func (r *Root) Rename(oldName, newName string, replace bool) error {
	defer r.Reset()
	dirFD, oldBase, err := r.OpenParent(oldName, false)
	if err != nil {
		return err
	}
	oldDirFD, err := unix.FcntlInt(uintptr(dirFD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return r.wrapError("rename", oldName, err)
	}
	defer func() { _ = unix.Close(oldDirFD) }()
	newDirFD, newBase, err := r.OpenParent(newName, true)
	if err != nil {
		return err
	}
	if !replace {
		err = renameExclusive(oldDirFD, oldBase, newDirFD, newBase)
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) { // as from NFS
			return r.wrapError("rename", newName, err)
		}
		if unix.Fstatat(newDirFD, newBase, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
			return r.wrapError("rename", newName, unix.EEXIST)
		}
	}
	return r.wrapError("rename", newName, unix.Renameat(oldDirFD, oldBase, newDirFD, newBase))
}
