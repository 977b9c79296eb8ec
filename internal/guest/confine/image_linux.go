package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// maxLinkCount is the kernel's limit on the symbolic links in one path.
const maxLinkCount = 40

// reservedDirs are the mount points that the guest relies on. No symbolic link may move one, or lead another mount into one.
var reservedDirs = []string{berthDir, "/dev", "/proc", "/sys"}

// pendingEntry is an entry with its detached mount, which may be noMount.
type pendingEntry struct {
	wire.Entry
	mount int
}

// enterImageRoot pivots into the mount of entries[0], and returns the other entries with resolved targets, in mount order.
func (b *rootBuilder) enterImageRoot(entries []pendingEntry) ([]pendingEntry, error) {
	if len(entries) == 0 || entries[0].Target != "/" {
		return nil, errors.New("the first entry of an image's jail must have the target /")
	}
	if err := pivotRoot(entries[0].mount); err != nil {
		return nil, err
	}
	uncoveredRoot, err := cloneMount("/", defaultAttributes|unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return nil, err
	}
	if err := unix.Dup3(uncoveredRoot, wire.ImageRoot, 0); err != nil {
		return nil, os.NewSyscallError("dup3", err)
	}
	resolved, err := resolveTargets(entries[1:], os.Readlink)
	if err != nil {
		return nil, err
	}
	if err := b.addEntry(wire.Entry{Kind: wire.Tmpfs, Target: berthDir, Source: "mode=755 size=64k", ReadOnly: true}); err != nil {
		return nil, fmt.Errorf("mount %s: %w", berthDir, err)
	}
	return resolved, nil
}

// resolveTargets replaces the root tree's symbolic links in each target, and sorts the entries so that none covers a later one.
//
// The sandbox can write those links. So a target below another entry is relative to that entry's resolved target,
// and is never resolved by itself: a mask then stays on the volume that it belongs to.
func resolveTargets(entries []pendingEntry, readLink func(path string) (string, error)) (resolved []pendingEntry, err error) {
	resolvedByTarget := map[string]string{}
	for _, entry := range entries {
		outerTarget := entry.Target
		for outerTarget != "/" && resolvedByTarget[outerTarget] == "" {
			outerTarget = filepath.Dir(outerTarget)
		}
		var target string
		if outerTarget != "/" {
			target = resolvedByTarget[outerTarget] + strings.TrimPrefix(entry.Target, outerTarget)
		} else if entry.Kind == wire.Symlink || entry.Kind == wire.Text { // an existing link is left as it is
			target = entry.Target
		} else if target, err = resolveMountPoint(entry.Target, readLink); err != nil {
			if entry.Optional {
				continue
			}
			return nil, fmt.Errorf("mount %s: %w", entry.Target, err)
		}
		resolvedByTarget[entry.Target] = target
		entry.Target = target
		resolved = append(resolved, entry)
	}
	slices.SortStableFunc(resolved, func(a, b pendingEntry) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	return resolved, nil
}

// resolveMountPoint returns path without symbolic links. The result need not exist.
func resolveMountPoint(path string, readLink func(path string) (string, error)) (string, error) {
	resolved := "/"
	remaining := strings.Split(path, "/")
	for linkCount := 0; len(remaining) > 0; {
		next := filepath.Join(resolved, remaining[0])
		remaining = remaining[1:]
		destination, err := readLink(next)
		if err != nil { // it is not a link
			resolved = next
			continue
		}
		linkCount++
		if linkCount > maxLinkCount {
			return "", unix.ELOOP
		}
		if filepath.IsAbs(destination) {
			resolved = "/"
		}
		remaining = append(strings.Split(destination, "/"), remaining...)
	}
	if resolved != path && (resolved == "/" || isReserved(resolved) || isReserved(path)) {
		return "", fmt.Errorf("a symbolic link in the sandbox redirects it to %s; `berth reset` restores the image's files", resolved)
	}
	return resolved, nil
}

func isReserved(path string) bool {
	return fstree.IsWithinAny(path, reservedDirs)
}

// bindSharedFile mounts a new file of the shared tmpfs at the entry's target.
func (b *rootBuilder) bindSharedFile(e wire.Entry) error {
	path := b.nextSharedDir()
	if err := os.WriteFile(path, []byte(e.Source), 0o644); err != nil { //nolint:gosec // every user of the sandbox reads it
		return err
	}
	return b.addEntry(wire.Entry{Kind: wire.Bind, Source: path, Target: e.Target, ReadOnly: e.ReadOnly})
}
