package tree

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
)

// view is a directory as overlayfs would merge it: its descriptor in each layer that contributes, topmost first.
type view []int

// entry is a name in one layer's directory.
type entry struct {
	dirFD int
	name  string
	stat  unix.Stat_t
}

// openView opens the root of the layers in dirs, which are lowest first.
func openView(dirs []string) (root view, err error) {
	for _, dir := range slices.Backward(dirs) {
		fd, err := openRoot(dir)
		if err != nil {
			root.closeDirs()
			return nil, err
		}
		root = append(root, fd)
	}
	return root, nil
}

func (v view) closeDirs() {
	for _, fd := range v {
		closeFD(fd)
	}
}

// findEntry returns the entry that name resolves to, and whether there is one.
func (v view) findEntry(name string) (entry, bool, error) {
	for _, fd := range v {
		stat, err := statAt(fd, name)
		if !errors.Is(err, unix.ENOENT) {
			return entry{dirFD: fd, name: name, stat: stat}, err == nil && !isWhiteout(&stat), err
		}
	}
	return entry{}, false, nil
}

// openChild opens the subdirectory name, which is empty if there is none. hidesLower reports whether layers below v's are hidden there.
func (v view) openChild(name string) (child view, hidesLower bool, err error) {
	for _, parentFD := range v {
		fd, err := openDirAt(parentFD, name)
		switch {
		case errors.Is(err, unix.ENOENT):
			continue
		case isVanished(err):
			return child, true, nil
		case err != nil:
			child.closeDirs()
			return nil, false, err
		}
		child = append(child, fd)
		if isOpaqueDir(fd) {
			return child, true, nil
		}
	}
	return child, false, nil
}

func isOpaqueDir(fd int) bool {
	var value [1]byte
	size, err := unix.Fgetxattr(fd, layer.OpaqueXattr, value[:])
	return err == nil && size == 1 && value[0] == 'y'
}

// diff is a directory of some layers, as the changes that they make to the layers below them.
type diff struct {
	// path is for error messages.
	path         string
	upper, lower view
	// isOpaque means that the directory hides one in the lower layers.
	isOpaque bool
}

// openDiff opens the root of layerDirs on lowerDirs.
func openDiff(layerDirs, lowerDirs []string) (diff, error) {
	upper, err := openView(layerDirs)
	if err != nil {
		return diff{}, err
	}
	lower, err := openView(lowerDirs)
	if err != nil {
		upper.closeDirs()
		return diff{}, err
	}
	return diff{path: ".", upper: upper, lower: lower}, nil
}

func (d diff) closeDirs() {
	d.upper.closeDirs()
	d.lower.closeDirs()
}

// listChanges returns the sorted entries that the upper layers add, and the names that they delete. It can be called once.
// It omits a whiteout that hides nothing, which overlayfs would list in a directory that only one layer has.
func (d diff) listChanges() (added []entry, deletedNames []string, err error) {
	dirFDs := map[string]int{}
	for _, fd := range slices.Backward(d.upper) {
		names, err := fstree.ReadNames(fd)
		if err != nil {
			return nil, nil, wrapPathError("list", d.path, err)
		}
		for _, name := range names {
			dirFDs[name] = fd
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dirFDs)) {
		stat, err := statAt(dirFDs[name], name)
		if err != nil {
			return nil, nil, wrapPathError("stat", joinErrorPath(d.path, name), err)
		}
		if layerFormat.isStored(&stat) {
			added = append(added, entry{dirFD: dirFDs[name], name: name, stat: stat})
			continue
		}
		if _, isHiding, err := d.lower.findEntry(name); err != nil {
			return nil, nil, wrapPathError("stat", joinErrorPath(d.path, name), err)
		} else if isHiding {
			deletedNames = append(deletedNames, name)
		}
	}
	return added, deletedNames, nil
}

// openChild opens the subdirectory name, which listChanges has returned.
func (d diff) openChild(name string) (diff, error) {
	child := diff{path: joinErrorPath(d.path, name)}
	var hidesLower bool
	var err error
	if child.upper, hidesLower, err = d.upper.openChild(name); err == nil {
		child.lower, _, err = d.lower.openChild(name)
	}
	if err != nil {
		child.closeDirs()
		return diff{}, wrapPathError("open", child.path, err)
	}
	if hidesLower {
		child.isOpaque = len(child.lower) > 0
		child.lower.closeDirs()
		child.lower = nil
	}
	return child, nil
}
