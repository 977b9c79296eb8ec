package projectcopy

import (
	"path"
	"slices"

	"github.com/berth/berth/internal/wire"
)

// A file or directory that its side's user may not read is left out, with a notice. It never counts as deleted.

func newUnreadableError(dir, name string) error {
	return wire.Errorf(wire.Denied, "cannot read %.300s: permission denied", path.Join(dir, name))
}

// reportUnreadable names paths in a notice. location says which side has them.
func (o *operation) reportUnreadable(location string, paths []string) {
	if len(paths) > 0 {
		o.Notify("left out, because their permissions " + location + " do not allow reading them: " + formatPaths(listTopPaths(paths)))
	}
}

// listTopPaths returns, sorted, those of paths that are not below another.
func listTopPaths(paths []string) []string {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return slices.ContainsFunc(listParents(name), func(dir string) bool {
			_, isListed := slices.BinarySearch(paths, dir)
			return isListed
		})
	})
}
