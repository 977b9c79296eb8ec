package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/reserve"
)

// Lock gives one process at a time the right to change the sandbox. The lock is on
// its directory, so there is no lock file to leave behind, and it ends with its
// holder. Unlocking deletes the directory if it is empty.
func (id Identity) Lock(ctx context.Context) (unlock func(), err error) {
	for range (backoff.Policy{Initial: 5 * time.Millisecond}).Attempts(ctx) {
		if unlock, err = id.TryLock(ctx); unlock != nil || err != nil {
			return unlock, err
		}
	}
	return nil, ctx.Err()
}

// TryLock is Lock, except that unlock is nil if the lock is held.
func (id Identity) TryLock(ctx context.Context) (unlock func(), err error) {
	return tryLockDir(ctx, id.BaseDir, id.Dir())
}

// ReservedSpace is the disk space that a sandbox keeps for the holder of its lock,
// so that it can be stopped, started, reset and removed on a full disk.
func (id Identity) ReservedSpace() reserve.Space { return getReservedSpace(id.Dir()) }

func getReservedSpace(dir string) reserve.Space { return reserve.Space{Dir: dir, Size: 128 << 10} }

func tryLockDir(ctx context.Context, baseDir, dir string) (unlock func(), err error) {
	for ctx.Err() == nil {
		lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
		isLocked := false
		if err = os.MkdirAll(dir, 0o700); err == nil {
			isLocked, err = lock.TryLock()
		}
		switch {
		case isLocked && isStillNamed(lock):
			getReservedSpace(dir).ReleaseIfDiskLow()
			return func() { unlockDir(lock, baseDir) }, nil
		case isLocked || errors.Is(err, fs.ErrNotExist): // the last holder deleted the directory
			_ = lock.Close()
		case err != nil:
			return nil, fmt.Errorf("lock the sandbox: %w", err)
		default:
			return nil, nil
		}
	}
	return nil, ctx.Err()
}

// isStillNamed reports whether the locked file is the one that its path names.
func isStillNamed(lock *flock.Flock) bool {
	lockedInfo, _ := lock.Stat()
	namedInfo, _ := os.Stat(lock.Path())
	return os.SameFile(lockedInfo, namedInfo)
}

func unlockDir(lock *flock.Flock, baseDir string) {
	dir := lock.Path()
	if _, err := os.Lstat(filepath.Join(dir, recordName)); err == nil {
		getReservedSpace(dir).Allocate()
	} else {
		getReservedSpace(dir).Remove()
	}
	for dir != baseDir && os.Remove(dir) == nil { // only if it is empty
		dir = filepath.Dir(dir)
	}
	_ = lock.Close()
}
