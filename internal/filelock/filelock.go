// Package filelock takes exclusive locks between processes. A lock ends with its process, so a kill leaves none behind.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// pollInterval is that of a wait that can be cancelled.
const pollInterval = 10 * time.Millisecond

// Lock waits until it has locked the file at path, which it creates if it is missing.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return waitForLock(ctx, flock.New(path))
}

// LockDir waits until it has locked dir. It creates that with its parents, only for their owner, if it is missing.
func LockDir(ctx context.Context, dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return waitForLock(ctx, flock.New(dir, flock.SetFlag(os.O_RDONLY)))
}

func waitForLock(ctx context.Context, lock *flock.Flock) (unlock func(), err error) {
	if ctx.Done() == nil {
		err = lock.Lock()
	} else {
		_, err = lock.TryLockContext(ctx, pollInterval)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Close() }, nil
}

// IsLocked reports whether a process has locked path exclusively. It holds a shared lock for an instant. A missing path is not locked.
// It makes only the necessary system calls, since a warm call uses it.
func IsLocked(path string) (bool, error) {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = unix.Close(descriptor) }()
	err = unix.Flock(descriptor, unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return true, nil
	}
	if err != nil {
		return false, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	_ = unix.Flock(descriptor, unix.LOCK_UN) // a child being forked may share the descriptor
	return false, nil
}
