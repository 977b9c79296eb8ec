package native

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// listHomeDirs returns the caller's home, and the parents of other homes.
func listHomeDirs() []string {
	own, _ := os.UserHomeDir()
	// A service's home may be / or a system directory, and holds nothing of its own.
	return slices.DeleteFunc(statemask.ResolvePaths(own, "/home", "/root"), func(dir string) bool {
		return dir == "/" || slices.Contains(systemDirs, dir) || slices.Contains(systemPath, dir)
	})
}

// sourceResolver caches paths without symbolic links, by the original path. Most entries share their parents.
type sourceResolver map[string]string

// resolve returns what an entry shows of the host, without links, or "".
func (r sourceResolver) resolve(e wire.Entry) string {
	if e.Kind != wire.Bind && e.Kind != wire.Layer {
		return ""
	}
	return r.resolvePath(e.Source)
}

func (r sourceResolver) resolvePath(path string) string {
	resolved, isCached := r[path]
	if isCached {
		return resolved
	}
	parent := filepath.Dir(path)
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != os.ModeSymlink && parent != path && filepath.Clean(path) == path {
		resolved = filepath.Join(r.resolvePath(parent), filepath.Base(path))
	} else {
		resolved, _ = filepath.EvalSymlinks(path)
	}
	r[path] = resolved
	return resolved
}

// exposesHiddenDir reports whether a resolved source is a part of Berth's state, or a whole home.
func exposesHiddenDir(source string, state, homes []string) bool {
	return source != "" && (slices.Contains(homes, source) || fstree.IsWithinAny(source, state))
}

// listMasks returns the entries that cover the hidden directories inside the sources of entries.
func (r sourceResolver) listMasks(entries []wire.Entry, hidden []string) (masks []wire.Entry) {
	for _, e := range entries {
		source := r.resolve(e)
		if source == "" || !slices.ContainsFunc(hidden, func(dir string) bool { return fstree.IsWithin(dir, source) }) {
			continue
		}
		for _, mount := range statemask.PlanMounts(config.Volume{Source: source, Target: e.Target, ReadOnly: e.ReadOnly}, hidden) {
			kind := wire.Bind
			if mount.Source == "" {
				kind = wire.Mask
			}
			masks = append(masks, wire.Entry{Kind: kind, Source: mount.Source, Target: mount.Target})
		}
	}
	return masks
}
