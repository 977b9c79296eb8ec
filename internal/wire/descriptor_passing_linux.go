package wire

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const supportsDescriptorPassing = true

// splicePollMillis is how many milliseconds pass before a splice to a full pipe checks whether its source was revoked.
const splicePollMillis = 100

// spliceDelayNanos is how many nanoseconds a pipe is left to fill, so that each small write does not wake two more processes.
const spliceDelayNanos = 50_000

// reopenPipe returns nil for anything but a pipe. Reopened, it has flags that
// the sandbox cannot change.
func reopenPipe(fd int) *os.File {
	var st syscall.Stat_t
	if syscall.Fstat(fd, &st) != nil || st.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return nil
	}
	pipe, _ := os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return pipe
}

// splice has the kernel move a passed pipe's pages to another pipe, so that this
// process copies nothing. It stops at whatever is not more data, and leaves that
// for a plain read and write to find.
func splice(pipe, to *os.File, writeMu *sync.Mutex) {
	in, err1 := pipe.SyscallConn()
	out, err2 := to.SyscallConn()
	if cmp.Or(err1, err2) != nil {
		return
	}
	_ = out.Control(func(to uintptr) {
		if size, err := unix.FcntlInt(to, unix.F_GETPIPE_SZ, 0); err == nil && size < MaxPipe {
			_ = ResizePipe(int(to), MaxPipe) // a smaller one is only slower
		}
	})
	for more := true; more; {
		var moved int64
		var failed, closed error
		readErr := in.Read(func(from uintptr) (done bool) {
			writeMu.Lock()
			defer writeMu.Unlock()
			// Reacquiring the writer each time lets its deadline and its Close take effect.
			closed = out.Write(func(to uintptr) bool {
				moved, failed = spliceOnce(int(from), int(to))
				return true
			})
			return closed != nil || !errors.Is(failed, unix.EAGAIN)
		})
		if more = cmp.Or(readErr, closed, failed) == nil; more && moved < MaxPipe/4 {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: spliceDelayNanos}, nil)
		}
	}
}

// spliceOnce fails with EAGAIN if from is empty. If to is full, it waits briefly for free space.
func spliceOnce(from, to int) (int64, error) {
	moved, err := unix.Splice(from, nil, to, nil, MaxPipe, unix.SPLICE_F_NONBLOCK)
	if err == nil && moved == 0 {
		return 0, io.EOF
	}
	if !errors.Is(err, unix.EAGAIN) {
		return moved, err
	}
	if waiting, _ := unix.IoctlGetInt(from, unix.TIOCINQ); waiting == 0 {
		return 0, err
	}
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(to), Events: unix.POLLOUT}}, splicePollMillis) //nolint:gosec // a descriptor fits
	return 0, nil
}
