package files

import (
	"context"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/files/rawfile"
)

// Freeing the blocks of a replaced file takes longer than all the rest of a small write, and waits for any writeback of them.
// So the file is kept open across the rename, and closed off the caller's path.

const (
	// maxReplacedFiles bounds the files that are waiting to be closed.
	maxReplacedFiles = 64
	// closeDelay keeps a close from occupying the guest's only processor just as its caller's next request arrives.
	closeDelay = 5 * time.Millisecond
	// maxDelayedSize bounds the disk space that each file holds during closeDelay.
	maxDelayedSize = 64 << 10
)

// replacedFile is an open file whose path has been given to another.
type replacedFile struct {
	rawfile.File
	// closeAt is zero if the file must be closed without delay.
	closeAt time.Time
}

// closeReplacedFiles runs for as long as the guest does.
func (s *service) closeReplacedFiles() {
	for file := range s.replaced {
		time.Sleep(time.Until(file.closeAt))
		_ = s.Gate.Do(context.Background(), file.Close)
	}
}

// deferOldFileClose opens the file that temp will replace. release queues it to be closed.
func (temp *tempFile) deferOldFileClose() (release func()) {
	old, err := rawfile.Open(temp.Path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return func() {}
	}
	return func() {
		file := replacedFile{File: old}
		if canDelayClose(temp.old) {
			file.closeAt = time.Now().Add(closeDelay)
		}
		select {
		case temp.service.replaced <- file:
		default:
			_ = old.Close()
		}
	}
}

// canDelayClose reports whether a file is small, and on a block device. On NFS and FUSE,
// a deleted file that is still open has a hidden name, which keeps its directory from being removed.
func canDelayClose(info fs.FileInfo) bool {
	device := uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert,gosec // Dev is narrower on macOS
	return runtime.GOOS == "linux" && info.Size() <= maxDelayedSize && unix.Major(device) != 0
}
