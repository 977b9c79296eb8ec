package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
)

// fileLocation identifies a path in every mount namespace.
type fileLocation struct {
	device string
	// path is relative to the root of the device's file system.
	path string
}

// mountEntry is a line of /proc/PID/mountinfo.
type mountEntry struct {
	source     fileLocation
	mountPoint string
}

// readMounts returns nothing for a process that has exited, and on a system without /proc.
func readMounts(mountinfoPath string) (mounts []mountEntry) {
	const device, root, mountPoint = 2, 3, 4
	table, _ := os.ReadFile(mountinfoPath)
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > mountPoint {
			source := fileLocation{fields[device], unescape.Replace(fields[root])}
			mounts = append(mounts, mountEntry{source, unescape.Replace(fields[mountPoint])})
		}
	}
	return mounts
}

// locateFile resolves an absolute path that has no symlinks through the innermost of mounts that contains it.
func locateFile(mounts []mountEntry, path string) fileLocation {
	var innermost mountEntry
	for _, mount := range mounts {
		if fstree.IsWithin(path, mount.mountPoint) && len(mount.mountPoint) >= len(innermost.mountPoint) {
			innermost = mount
		}
	}
	return fileLocation{innermost.source.device, filepath.Join(innermost.source.path, strings.TrimPrefix(path, innermost.mountPoint))}
}

// isMountSource reports whether any process that this one can see has one of paths bind-mounted.
func isMountSource(paths ...string) bool {
	ownMounts := readMounts("/proc/self/mountinfo")
	var locations []fileLocation
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			locations = append(locations, locateFile(ownMounts, resolved))
		}
	}
	if len(locations) == 0 {
		return false
	}
	processDirs, _ := filepath.Glob("/proc/[0-9]*")
	seenNamespaces := map[string]bool{}
	for _, dir := range processDirs {
		namespace, err := os.Readlink(dir + "/ns/mnt") // another user's is unreadable, unlike its mounts
		if err == nil && seenNamespaces[namespace] {
			continue
		}
		mounts := readMounts(dir + "/mountinfo")
		if slices.ContainsFunc(mounts, func(mount mountEntry) bool { return slices.Contains(locations, mount.source) }) {
			return true
		}
		seenNamespaces[namespace] = len(mounts) > 0
	}
	return false
}
