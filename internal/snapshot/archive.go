package snapshot

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/berth/berth/internal/reserve"
	"github.com/berth/berth/internal/wire/archive"
)

// WriteArchive makes one of a snapshot's files, and sees it onto the disk.
func WriteArchive(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

// DiskUsage is what files take of a file system.
type DiskUsage struct{ Bytes, Inodes int64 }

// Add returns the sum of two usages.
func (u DiskUsage) Add(other DiskUsage) DiskUsage {
	return DiskUsage{u.Bytes + other.Bytes, u.Inodes + other.Inodes}
}

// MeasureArchive estimates what a tar file takes once it is extracted on the same file system.
// It fails for one that is missing or truncated, and reads only the headers.
func MeasureArchive(path string) (usage DiskUsage, err error) {
	const blockSize = 4096
	file, err := os.Open(path)
	if err != nil {
		return usage, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return usage, err
	}
	for r := tar.NewReader(file); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return usage, fmt.Errorf("%s is damaged: %w", path, err)
		}
		if h.Typeflag != tar.TypeLink {
			usage = usage.Add(DiskUsage{Bytes: (archive.GetDataSize(h) + blockSize - 1) / blockSize * blockSize, Inodes: 1})
		}
	}
	// An archive ends with two empty blocks, which the reader does not insist on.
	var end [1024]byte
	if _, err := file.ReadAt(end[:], info.Size()-int64(len(end))); err != nil || end != [1024]byte{} {
		return usage, fmt.Errorf("%s is damaged: %w", path, io.ErrUnexpectedEOF)
	}
	// A file system that has compressed the archive compresses its contents too.
	compressionRatio := float64(info.Sys().(*syscall.Stat_t).Blocks*512) / float64(info.Size())
	usage.Bytes = int64(float64(usage.Bytes) * min(1, compressionRatio))
	return usage, nil
}

// CheckFreeSpace fails with ENOSPC unless the file system of dir can hold required, and then start a sandbox.
func CheckFreeSpace(dir string, required DiskUsage) error {
	required = required.Add(DiskUsage{Bytes: 1 << 20, Inodes: 64})
	if free := reserve.GetFreeBytes(dir); free < required.Bytes {
		return fmt.Errorf("it needs %d MiB in %s, which has %d MiB free: %w", required.Bytes>>20, dir, free>>20, syscall.ENOSPC)
	}
	var disk syscall.Statfs_t
	// A file system that allocates inodes on demand reports a total of 0.
	if syscall.Statfs(dir, &disk) == nil && disk.Files > 0 && float64(disk.Ffree) < float64(required.Inodes) {
		return fmt.Errorf("it needs %d inodes in %s, which has %d free: %w", required.Inodes, dir, disk.Ffree, syscall.ENOSPC)
	}
	return nil
}
