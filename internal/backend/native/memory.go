package native

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// memoryLimitName is a file in BinDir, which the sandbox cannot write. It exists while the guest's monitor
// enforces the memory limit in place of a cgroup, and holds the limit in bytes.
const memoryLimitName = "memory.max"

// listMemoryMounts returns the file systems that end with the guest. All but the guest's pipes share one tmpfs.
func (p plan) listMemoryMounts() []wire.Entry {
	shareTmpfs := func(target, mode string) wire.Entry {
		return wire.Entry{Kind: wire.SharedTmpfs, Target: target, Source: mode}
	}
	mounts := []wire.Entry{
		shareTmpfs("/dev/shm", "1777"),
		{Kind: wire.SharedTmpfs, Target: wire.SharedTmpfsProbe, Source: "555", ReadOnly: true},
		{Kind: wire.Tmpfs, Target: backend.GuestScratch, Source: "mode=755 size=16m"},
	}
	if !p.isBuildStep {
		mounts = append(mounts, shareTmpfs("/tmp", "1777"), shareTmpfs("/var/tmp", "1777"), shareTmpfs("/run", "755"))
	}
	spec := p.sandbox.Spec
	if spec.InMemory && !p.isBuildStep {
		mounts = append(mounts, shareTmpfs(backend.Workspace, "755"), shareTmpfs(home, "755"), shareTmpfs("/home", "755"))
	}
	if p.sandbox.Private {
		mounts = append(mounts, shareTmpfs(backend.GuestRoot+"/"+backend.StateDir, "755"))
	}
	return slices.DeleteFunc(mounts, func(e wire.Entry) bool { return spec.HasMountAt(e.Target) })
}

func formatSharedTmpfsOptions(memoryMB int) string {
	if memoryMB == 0 {
		return ""
	}
	budget := backend.ComputeTmpfsBudget(memoryMB)
	return fmt.Sprintf("size=%dk nr_inodes=%d", budget.SizeKB, budget.InodeCount)
}

// needsMemoryMonitor reports whether the sandbox has a memory limit that no cgroup enforces.
func (p plan) needsMemoryMonitor() bool {
	return p.sandbox.Limits.MemoryMB > 0 && !p.cgroups.enforcesLimit(config.KeyMemory)
}

// listCgroupMounts returns the mounts at cgroupRoot. A sandbox with no group gets the monitor's limit there,
// where runtimes such as Node look for it to size their heaps. Node needs both the hard and the soft limit.
func (p plan) listCgroupMounts() []wire.Entry {
	if len(p.cgroups.mounts) > 0 || !p.needsMemoryMonitor() {
		return p.cgroups.mounts
	}
	names := []string{"memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes"}
	if strings.HasPrefix(readHostHierarchies().membership, "0::") { // the machine has only version 2
		names = []string{"memory.max", "memory.high"}
	}
	limitPath := getMemoryLimitPath(p.sandbox)
	mounts := []wire.Entry{newCgroupRootEntry()}
	for _, name := range names {
		mounts = append(mounts, wire.Entry{Kind: wire.Bind, Source: limitPath, Target: cgroupRoot + "/" + name, ReadOnly: true})
	}
	return mounts
}

// syncMemoryLimitFile writes the file if the sandbox needs the monitor, and otherwise removes it.
func (p plan) syncMemoryLimitFile() error {
	if p.needsMemoryMonitor() {
		return writeMemoryLimitFile(p.sandbox, p.sandbox.Limits.MemoryMB)
	}
	if err := os.Remove(getMemoryLimitPath(p.sandbox)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func getMemoryLimitPath(s *backend.Sandbox) string {
	return filepath.Join(s.Dir, backend.BinDir, memoryLimitName)
}

func hasMemoryLimitFile(s *backend.Sandbox) bool {
	_, err := os.Stat(getMemoryLimitPath(s))
	return err == nil
}

// writeMemoryLimitFile writes in place, because a running sandbox has the file mounted.
func writeMemoryLimitFile(s *backend.Sandbox, memoryMB int) error {
	if err := os.WriteFile(getMemoryLimitPath(s), fmt.Appendln(nil, memoryMB<<20), 0o600); err != nil {
		return err
	}
	return os.Chmod(getMemoryLimitPath(s), 0o644) //nolint:gosec // an image's USER reads it
}
