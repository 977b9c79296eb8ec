package backend

import (
	"slices"

	"github.com/berth/berth/internal/wire"
)

// TmpfsBudget bounds all of a sandbox's tmpfs mounts together. Their files and inodes count against the memory
// limit and the kernel cannot reclaim them, so the budget leaves enough for the guest, a shell and `rm`.
// The zero value is no bound.
type TmpfsBudget struct {
	SizeKB int
	// InodeCount is separate because each inode takes about 1 KB that SizeKB does not count.
	InodeCount int
}

// ComputeTmpfsBudget returns the budget for a memory limit, which is 0 for none.
func ComputeTmpfsBudget(memoryMB int) TmpfsBudget {
	if memoryMB <= 0 {
		return TmpfsBudget{}
	}
	const reservedKB, minInodeCount = 16 << 10, 1024
	memoryKB := memoryMB << 10
	return TmpfsBudget{
		SizeKB:     max(memoryKB/4, min(memoryKB*3/4, memoryKB-reservedKB)),
		InodeCount: max(minInodeCount, (memoryKB/4-reservedKB/2)/2),
	}
}

// ListTmpfsDirs is Parker.ListTmpfsDirs for a backend that has persistentDirs in memory under InMemory.
func (s Spec) ListTmpfsDirs(persistentDirs ...string) []string {
	if !s.InMemory {
		persistentDirs = nil
	}
	return slices.DeleteFunc(slices.Concat(wire.TemporaryDirs, persistentDirs), s.HasMountAt)
}
