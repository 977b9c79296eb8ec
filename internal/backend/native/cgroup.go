package native

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// cgroupRoot is where the hierarchies are mounted, on the host and in a sandbox.
const cgroupRoot = "/sys/fs/cgroup"

// controllerNames are the controllers of the limits.
var controllerNames = []string{"cpu", "memory", "pids"}

// cgroups are the groups that hold one sandbox.
type cgroups struct {
	// unified is its version 2 group, and tasks are the files of its version 1 groups.
	unified string
	tasks   []string
	// mounts let the guest count refusals, and runtimes size themselves to the limits.
	mounts []wire.Entry
	// controls are the limits that the groups enforce.
	controls []cgroupLimit
}

// enforcesLimit reports whether the groups enforce the limit with this key.
func (c cgroups) enforcesLimit(key string) bool {
	return slices.ContainsFunc(c.controls, func(enforced cgroupLimit) bool { return enforced.key == key })
}

// listUnifiedMounts returns the mount of the version 2 group dir.
func listUnifiedMounts(dir string) []wire.Entry {
	return []wire.Entry{{Kind: wire.Bind, Source: dir, Target: cgroupRoot, ReadOnly: true}}
}

// newCgroupRootEntry returns a directory for mounts below cgroupRoot.
func newCgroupRootEntry() wire.Entry {
	return wire.Entry{Kind: wire.Tmpfs, Target: cgroupRoot, Source: "mode=755 size=64k", ReadOnly: true}
}

// cgroupLimit is one limit, as the files to write in each version. The first file
// is needed; the second is absent where the kernel does not count swap.
type cgroupLimit struct {
	key, controller string
	v1, v2          [][2]string
	// properties set the same limit on a systemd unit.
	properties []unitProperty
}

func buildCgroupLimits(l backend.Limits) (all []cgroupLimit) {
	if l.CPU > 0 {
		const period, minQuota, second = 100_000, 1000, 1_000_000 // microseconds
		quota := max(minQuota, int(l.CPU*period))
		all = append(all, cgroupLimit{
			key: config.KeyCPU, controller: "cpu",
			v1:         [][2]string{{"cpu.cfs_quota_us", strconv.Itoa(quota)}},
			v2:         [][2]string{{"cpu.max", fmt.Sprint(quota, " ", period)}},
			properties: []unitProperty{{"CPUQuotaPerSecUSec", "t", strconv.Itoa(quota * (second / period))}},
		})
	}
	if l.MemoryMB > 0 {
		bytes := strconv.Itoa(l.MemoryMB << 20)
		all = append(all, cgroupLimit{
			key: config.KeyMemory, controller: "memory",
			v1:         [][2]string{{"memory.limit_in_bytes", bytes}, {"memory.memsw.limit_in_bytes", bytes}},
			v2:         [][2]string{{"memory.max", bytes}, {"memory.swap.max", "0"}},
			properties: []unitProperty{{"MemoryMax", "t", bytes}, {"MemorySwapMax", "t", "0"}},
		})
	}
	if l.PIDs > 0 {
		n := strconv.Itoa(l.PIDs)
		all = append(all, cgroupLimit{
			key: config.KeyPIDs, controller: "pids",
			v1:         [][2]string{{"pids.max", n}},
			v2:         [][2]string{{"pids.max", n}},
			properties: []unitProperty{{"TasksMax", "t", n}},
		})
	}
	return all
}

// hierarchies are the machine's cgroups, as this process finds them.
type hierarchies struct {
	root string
	// membership is the text of /proc/self/cgroup.
	membership string
}

func readHostHierarchies() hierarchies {
	return hierarchies{cgroupRoot, readSetting("/proc/self/cgroup")}
}

// hasUnifiedControllers reports whether a sandbox may get a version 2 group, which takes each controller that no version 1 hierarchy has.
func (h hierarchies) hasUnifiedControllers() bool {
	return slices.ContainsFunc(controllerNames, func(controller string) bool {
		_, _, unified := h.findMembership(controller)
		return unified
	})
}

// findMembership returns the root of a controller's hierarchy, or "", and the path of this process's group in it.
func (h hierarchies) findMembership(controller string) (top, own string, unified bool) {
	for line := range strings.Lines(h.membership) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		names, path, _ := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(names, ","), controller) {
			return filepath.Join(h.root, controller), path, false
		}
		if names == "" {
			top = h.root
			own = path
			unified = true
		}
	}
	return top, own, unified
}

// findParentGroup returns where a sandbox's group for a controller goes, or "": the highest
// group above the caller that the caller may write. In the caller's own group,
// the sandbox would end with a login or a service.
func (h hierarchies) findParentGroup(controller string) (dir string, unified bool) {
	top, own, unified := h.findMembership(controller)
	for up := filepath.Join(top, own); top != "" && fstree.IsWithin(up, top); up = filepath.Dir(up) {
		if unix.Access(up, unix.W_OK) == nil && unix.Access(filepath.Join(up, "cgroup.procs"), unix.W_OK) == nil {
			dir = up
		}
	}
	return dir, unified
}

// createGroups makes a sandbox's groups, and says why it lacks each limit that it could not set.
func (h hierarchies) createGroups(name string, limits backend.Limits) (c cgroups, unenforceable map[string]string) {
	unenforceable = map[string]string{}
	for _, control := range buildCgroupLimits(limits) {
		parent, unified := h.findParentGroup(control.controller)
		dir := filepath.Join(parent, name)
		if parent == "" {
			unenforceable[control.key] = "this user has no cgroup to manage (under systemd with cgroup v2, `loginctl enable-linger` provides one)"
			continue
		}
		if err := control.writeFiles(dir, unified); err != nil {
			unenforceable[control.key] = fmt.Sprintf("the %s controller is not available in %s (%v)", control.controller, parent, err)
			continue
		}
		c.controls = append(c.controls, control)
		if unified {
			c.unified = dir
		} else {
			c.tasks = append(c.tasks, filepath.Join(dir, "tasks"))
			c.mounts = append(c.mounts, wire.Entry{Kind: wire.Bind, Source: dir, Target: cgroupRoot + "/" + control.controller, ReadOnly: true})
		}
	}
	if len(c.mounts) > 0 {
		c.mounts = append(c.mounts, newCgroupRootEntry())
	} else if c.unified != "" {
		c.mounts = listUnifiedMounts(c.unified)
	}
	return c, unenforceable
}

func (c cgroupLimit) writeFiles(dir string, unified bool) error {
	files := c.v1
	if unified {
		files = c.v2
		// Only the machine's root group, which has no type, may hold both processes and controlled groups.
		if parent := filepath.Dir(dir); readSetting(parent+"/cgroup.type") != "" && readSetting(parent+"/cgroup.procs") != "" {
			return fmt.Errorf("the parent cgroup %s contains processes", parent)
		}
		// If this fails and matters, the limit's file is missing.
		_ = writeExistingFile(filepath.Join(filepath.Dir(dir), "cgroup.subtree_control"), "+"+c.controller)
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	for i, file := range files {
		if err := writeExistingFile(filepath.Join(dir, file[0]), file[1]); err != nil && (i == 0 || !errors.Is(err, os.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// writeExistingFile makes no file.
func writeExistingFile(path, value string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return cmp.Or(err, f.Close())
}

// removeGroups deletes a sandbox's groups if they are empty.
func (h hierarchies) removeGroups(name string) {
	for _, controller := range controllerNames {
		if parent, _ := h.findParentGroup(controller); parent != "" {
			_ = unix.Rmdir(filepath.Join(parent, name))
		}
	}
}

func removeCgroups(s *backend.Sandbox) { readHostHierarchies().removeGroups(s.Name) }

// applyLimits makes the sandbox's groups, unless a systemd manager is to, and returns the limits that will be in force.
func applyLimits(s *backend.Sandbox, manager *systemdManager) (cgroups, backend.Limits, error) {
	h := readHostHierarchies()
	h.removeGroups(s.Name) // a guest that ended by itself left them, with its own limits
	var c cgroups
	var unenforceable map[string]string
	if manager != nil {
		c, unenforceable = manager.selectControls(s.Spec.Limits)
	} else {
		c, unenforceable = h.createGroups(s.Name, s.Spec.Limits)
	}
	delete(unenforceable, config.KeyMemory) // the guest's monitor replaces the controller
	unenforceable[config.KeyDisk] = "the native backend keeps its files in plain directories"
	// RLIMIT_NPROC counts within a user namespace since Linux 5.14. It never binds root.
	if os.Geteuid() != 0 && isKernelAtLeast(readSetting(kernelRelease), 5, 14) {
		delete(unenforceable, config.KeyPIDs)
	}
	limits, err := s.Spec.FilterEnforceableLimits(unenforceable)
	return c, limits, err
}
