// Package reserve sets a little disk space aside, since even the work of
// clearing a full disk has something to write.
package reserve

import (
	"math"
	"os"
	"path/filepath"
	"syscall"
)

// blockSize is the least that is worth setting aside.
const blockSize = 4 << 10

// Space is a file in Dir that holds nothing but Size bytes of the disk.
type Space struct {
	Dir  string
	Size int64
}

func (s Space) path() string { return filepath.Join(s.Dir, "reserve") }

// Allocate sets the space aside, or as much of it as the disk has.
func (s Space) Allocate() {
	if info, err := os.Lstat(s.path()); err == nil && info.Size() >= s.Size {
		return
	}
	f, err := os.OpenFile(s.path(), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	for size := s.Size; size > 0 && allocate(f, size) != nil; {
		size -= max(blockSize, s.Size/32)
	}
}

// IsDiskLow reports whether the disk has fewer than Size bytes free.
func (s Space) IsDiskLow() bool { return GetFreeBytes(s.Dir) < s.Size }

// GetFreeBytes returns the available space on the disk that holds dir, or math.MaxInt64 if the disk reports none.
func GetFreeBytes(dir string) int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(float64(disk.Bavail)*float64(disk.Bsize), 1<<62))
}

// ReleaseIfDiskLow deletes the reserve file if Scarce, and reports whether it did.
func (s Space) ReleaseIfDiskLow() bool { return s.IsDiskLow() && os.Remove(s.path()) == nil }

// Remove deletes the reserve file, and with it the reservation.
func (s Space) Remove() { _ = os.Remove(s.path()) }
