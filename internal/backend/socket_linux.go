package backend

import (
	"io/fs"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

// DialUnix connects to a socket in a directory that a sandbox can write. It
// goes through a descriptor, so the path may be of any length, and a symbolic
// link at the socket's path is not followed.
func DialUnix(path string) (net.Conn, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, &fs.PathError{Op: "connect", Path: path, Err: unix.ENOTSOCK}
	}
	return dialUnix("/proc/self/fd/" + strconv.Itoa(fd))
}
