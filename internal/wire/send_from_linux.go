package wire

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// countReadableBytes returns at most the number of bytes that source, which may be nil, has now.
func countReadableBytes(source syscall.RawConn) (count int) {
	if source != nil {
		_ = source.Control(func(fd uintptr) { count = queryReadableBytes(int(fd)) })
	}
	return count
}

// queryReadableBytes is countReadableBytes for a socket or a regular file. A file's offset may be past its size, as in /proc,
// where the size is 0. TIOCINQ would return the low 32 bits of the negative difference.
func queryReadableBytes(fd int) int {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return 0
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
		count, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ) // it is 0 after a failure
		return int(count)
	}
	offset, err := unix.Seek(fd, 0, io.SeekCurrent)
	if err != nil {
		return 0
	}
	return int(max(0, stat.Size-offset))
}

// spliceBytes moves up to count bytes to a pipe or a socket, and returns how many. A plain read and write find why it stopped short.
func spliceBytes(target, source syscall.RawConn, count int) (moved int) {
	_ = target.Write(func(targetFD uintptr) (isDone bool) {
		var err error
		for n := 1; n > 0 && moved < count; moved += max(0, n) {
			n = 0
			// The source is held only for the call, so that closing it does not wait for the target.
			_ = source.Control(func(sourceFD uintptr) { n, err = spliceOrSendfile(int(targetFD), int(sourceFD), count-moved) })
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return moved
}

func spliceOrSendfile(target, source, count int) (int, error) {
	n, err := unix.Splice(source, nil, target, nil, count, unix.SPLICE_F_NONBLOCK)
	if errors.Is(err, unix.EINVAL) { // neither is a pipe
		return unix.Sendfile(target, source, nil, count)
	}
	return int(n), err
}
