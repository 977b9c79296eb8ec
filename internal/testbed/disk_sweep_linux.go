package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// DiskResource is what a small disk runs out of.
type DiskResource string

// The first two are mount options of tmpfs. Linux 6.1 cannot put layers there, so native then copies its trees.
const (
	tmpfsBlocks DiskResource = "nr_blocks"
	tmpfsInodes DiskResource = "nr_inodes"
	ext4Blocks  DiskResource = "ext4_blocks"
)

// DiskResources are the ways in which SweepFreeSpace fills a disk.
var DiskResources = []DiskResource{tmpfsBlocks, tmpfsInodes, ext4Blocks}

// MountSweepDisk is SmallDisk with the file system that resource needs.
func (s *Fixture) MountSweepDisk(resource DiskResource) {
	s.t.Helper()
	const megabytes = 128
	if resource != ext4Blocks {
		s.SmallDisk(megabytes)
		return
	}
	s.mountHome(func() error {
		const script = `mkfs.ext4 -q -b 4096 -m 0 "$1" "$2"M && mount -o loop "$1" "$3" && chmod 700 "$3"`
		imagePath := filepath.Join(filepath.Dir(s.Home), "disk.img")
		return exec.Command("sh", "-c", script, "sh", imagePath, fmt.Sprint(megabytes), s.Home).Run() //nolint:gosec // the test's own paths
	})
}

// allocateFiller leaves a disk with freeCount free blocks, until restore is called.
func (s *Fixture) allocateFiller(freeCount uint64) (restore func()) {
	s.t.Helper()
	filler, err := os.Create(filepath.Join(s.Home, "filler"))
	Must(s.t, err)
	// Its extents take blocks too, so it takes all that it can, and then shrinks.
	for size := int64(1 << 20); size >= 4096; {
		info, err := filler.Stat()
		Must(s.t, err)
		if syscall.Fallocate(int(filler.Fd()), 0, info.Size(), size) != nil {
			size /= 2
		}
	}
	info, err := filler.Stat()
	Must(s.t, err)
	Must(s.t, filler.Truncate(max(0, info.Size()-int64(freeCount)*4096))) //nolint:gosec // it is small
	return func() { Must(s.t, errors.Join(filler.Truncate(0), filler.Close())) }
}

// limitFreeSpace leaves the disk with freeCount free blocks or inodes, until restore is called.
func (s *Fixture) limitFreeSpace(resource DiskResource, freeCount uint64) (restore func()) {
	s.t.Helper()
	if resource == ext4Blocks {
		return s.allocateFiller(freeCount)
	}
	var total uint64
	remount := func(count uint64) error {
		return syscall.Mount("none", s.Home, "", syscall.MS_REMOUNT, fmt.Sprint(resource, "=", count))
	}
	// The kernel rejects a limit below the usage, which a background process may have raised meanwhile.
	WaitUntil(s.t, "the remount of "+s.Home, func() bool {
		var disk syscall.Statfs_t
		Must(s.t, syscall.Statfs(s.Home, &disk))
		total = disk.Blocks
		free := disk.Bfree
		if resource == tmpfsInodes {
			total = disk.Files
			free = disk.Ffree
		}
		return remount(total-free+freeCount) == nil
	})
	return func() { Must(s.t, remount(total)) }
}

// SweepFreeSpace runs berth with more and more free space after MountSweepDisk, from none, until it succeeds. So the disk
// fills at many points. Each failure must name the full disk, and leave the result of describeState unchanged.
func (s *Fixture) SweepFreeSpace(resource DiskResource, describeState func() string, args ...string) {
	s.t.Helper()
	const maxFreeCount = 10_000
	expected := describeState()
	for freeCount := uint64(0); freeCount < maxFreeCount; freeCount += 1 + freeCount/12 {
		restore := s.limitFreeSpace(resource, freeCount)
		outcome := s.Berth(args...)
		restore()
		if outcome.Code == 0 {
			s.t.Logf("berth %q succeeded with %d free in %s", args, freeCount, resource)
			return
		}
		lines := strings.Split(strings.TrimSpace(outcome.Stderr), "\n")
		message := lines[len(lines)-1]
		s.t.Logf("%d free: %s", freeCount, message)
		if strings.HasSuffix(message, "exit code 1") { // a build step, whose own output names the cause
			message = outcome.Stderr
		}
		if !strings.Contains(strings.ToLower(message), "no space left") {
			s.t.Errorf("berth %q with %d free in %s does not name the full disk: %+v", args, freeCount, resource, outcome)
		}
		if actual := describeState(); actual != expected {
			s.t.Fatalf("berth %q with %d free in %s: %+v\nleft:\n%s\nexpected:\n%s", args, freeCount, resource, outcome, actual, expected)
		}
	}
	s.t.Fatalf("berth %q fails with %d free in %s", args, maxFreeCount, resource)
}
