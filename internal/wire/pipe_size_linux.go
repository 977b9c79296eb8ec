package wire

import "golang.org/x/sys/unix"

// ResizePipe sets the capacity of a pipe.
func ResizePipe(fd, size int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size)
	return err
}
