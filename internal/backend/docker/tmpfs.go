package docker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
)

const (
	shmDir = "/dev/shm"
	// maxShmKB and maxRunKB bound /dev/shm and /run under any memory limit, and under none.
	maxShmKB = 1 << 20
	maxRunKB = 64 << 10
	// pageKB is the least size of a tmpfs, to which 0 means no limit.
	pageKB = 4
)

// divideTmpfsBudget returns the share of each tmpfs by its directory. An engine cannot mount parts of one tmpfs at
// several paths, so each has a fixed share, and together they stay below the memory limit.
func (p plan) divideTmpfsBudget() map[string]backend.TmpfsBudget {
	budget := backend.ComputeTmpfsBudget(p.limits.MemoryMB)
	weights := map[string]int{"/tmp": 8, shmDir: 4, "/var/tmp": 2, "/run": 1}
	if p.sandbox.Spec.InMemory {
		maps.Copy(weights, map[string]int{backend.Workspace: 24, "/root": 6, "/home": 1})
		if fstree.IsWithin(p.Home, "/home") { // the image has a user of its own
			maps.Copy(weights, map[string]int{"/root": 1, "/home": 6})
		}
	}
	if p.sandbox.Private {
		weights[backend.GuestRoot+"/"+backend.StateDir] = 2
	}
	totalWeight := 0
	for dir, weight := range weights {
		if p.sandbox.Spec.HasMountAt(dir) {
			delete(weights, dir)
		} else {
			totalWeight += weight
		}
	}
	shares := map[string]backend.TmpfsBudget{}
	for dir, weight := range weights {
		var share backend.TmpfsBudget
		if budget.SizeKB > 0 {
			share = backend.TmpfsBudget{
				SizeKB:     max(pageKB, budget.SizeKB*weight/totalWeight),
				InodeCount: budget.InodeCount * weight / totalWeight,
			}
		}
		if maxKB, bounded := map[string]int{shmDir: maxShmKB, "/run": maxRunKB}[dir]; bounded {
			share.SizeKB = min(maxKB, cmp.Or(share.SizeKB, maxKB))
		}
		shares[dir] = share
	}
	return shares
}

// buildTmpfsOptions returns the mount options of each tmpfs but /dev/shm, by its directory.
func (p plan) buildTmpfsOptions() map[string]string {
	uid, gid, _ := strings.Cut(p.getInitialUser(), ":")
	owned := ",mode=755,uid=" + uid + ",gid=" + gid
	if p.Podman && uid == "0" {
		owned = ",mode=755"
	} else if p.Podman { // which takes no owner here
		owned = ",mode=1777"
	}
	options := map[string]string{backend.GuestScratch: "noexec,size=16m" + owned}
	for dir, share := range p.divideTmpfsBudget() {
		switch dir {
		case shmDir:
			continue
		case "/tmp":
			options[dir] = "exec,mode=1777"
		case "/var/tmp":
			options[dir] = "noexec,mode=1777"
		case backend.Workspace, "/root", "/home":
			options[dir] = "exec" + owned
		default:
			options[dir] = "noexec" + owned
		}
		if share.SizeKB > 0 {
			options[dir] += fmt.Sprintf(",size=%dk", share.SizeKB)
		}
		if share.InodeCount > 0 && !p.Podman { // Podman 4 rejects the option
			options[dir] += fmt.Sprintf(",nr_inodes=%d", share.InodeCount)
		}
	}
	return options
}

func (p plan) buildTmpfsArgs() (args []string) {
	if share, mounted := p.divideTmpfsBudget()[shmDir]; mounted {
		args = []string{"--shm-size", fmt.Sprintf("%dk", share.SizeKB)}
	}
	common := ":rw,nosuid,nodev,"
	if p.Podman {
		common += "notmpcopyup,"
	}
	options := p.buildTmpfsOptions()
	for _, dir := range slices.Sorted(maps.Keys(options)) {
		if !p.sandbox.Spec.HasMountAt(dir) {
			args = append(args, "--tmpfs", dir+common+options[dir])
		}
	}
	return args
}
