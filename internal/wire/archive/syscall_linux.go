package archive

import (
	"archive/tar"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mkfifoat(dirfd int, name string, mode uint32) error { return unix.Mkfifoat(dirfd, name, mode) }

// setOpenFileModTime is setModTime for a file that is open as fd.
func setOpenFileModTime(fd, _ int, _ string, header *tar.Header) error {
	return Futimens(fd, header.ModTime)
}

// Futimens sets the access and modification time of fd. Package unix lacks it, and kernels before 5.8 reject AT_EMPTY_PATH.
func Futimens(fd int, modTime time.Time) error {
	timespec, err := unix.TimeToTimespec(modTime)
	if err != nil {
		return err
	}
	times := [2]unix.Timespec{timespec, timespec}
	return retryOnEINTR(func() error {
		//nolint:gosec // the pointer is converted within the call
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
			return errno
		}
		return nil
	})
}
