// Package rawfile opens regular files without the os package, whose offer of
// each one to the poller costs more than reading a small file does.
package rawfile

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// File is an open file. Nothing closes it but Close.
type File struct {
	Fd   int
	Path string
}

// Open never waits for the other end of a pipe.
func Open(path string, flags int, mode fs.FileMode) (File, error) {
	fd, err := retryOnEINTR("open", path, func() (int, error) {
		return syscall.Open(path, flags|syscall.O_CLOEXEC|syscall.O_NONBLOCK|syscall.O_NOCTTY, uint32(mode.Perm()))
	})
	return File{fd, path}, err
}

func (f File) Read(p []byte) (int, error) {
	n, err := retryOnEINTR("read", f.Path, func() (int, error) { return syscall.Read(f.Fd, p) })
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (f File) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		if n, err = retryOnEINTR("write", f.Path, func() (int, error) { return syscall.Write(f.Fd, p[written:]) }); n == 0 && err == nil {
			err = io.ErrShortWrite
		}
		written += n
	}
	return written, err
}

// MoveTo sets the offset of the next read or write.
func (f File) MoveTo(offset int64) error {
	_, err := syscall.Seek(f.Fd, offset, io.SeekStart)
	if errors.Is(err, syscall.EINVAL) && offset > 0 { // no file of this file system is that long
		_, err = syscall.Seek(f.Fd, 0, io.SeekEnd)
	}
	return wrapPathError("seek", f.Path, err)
}

// Close may report a write that failed late.
func (f File) Close() error { return wrapPathError("close", f.Path, syscall.Close(f.Fd)) }

func retryOnEINTR(op, path string, call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return max(n, 0), wrapPathError(op, path, err)
		}
	}
}

func wrapPathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
