package copier

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/image/build/plan"
)

// ResolvePaths returns request.Paths without the symbolic links that the base has in them.
func ResolvePaths(request plan.PathsRequest) ([]string, error) {
	base, err := filetree.OpenChain(request.BaseDirs)
	if err != nil {
		return nil, err
	}
	defer base.Close()
	resolvedPaths := make([]string, len(request.Paths))
	for index, name := range request.Paths {
		node, missing, err := base.Resolve(base.Root, name)
		if err != nil {
			return nil, err
		}
		resolvedPaths[index] = path.Join("/", node.Path, path.Join(missing...))
	}
	return resolvedPaths, nil
}

// RemoveMountPoints deletes each of request.Paths, and then each of its parents, from request.OutputDir, unless the base
// has it or it is a directory with entries. No process may be using OutputDir.
func RemoveMountPoints(request plan.PathsRequest) (struct{}, error) {
	base, err := filetree.OpenChain(request.BaseDirs)
	if err != nil {
		return struct{}{}, err
	}
	defer base.Close()
	slices.Sort(request.Paths)
	for _, name := range slices.Backward(request.Paths) { // children first
		missingCount, err := countMissingComponents(base, name)
		if err != nil {
			return struct{}{}, err
		}
		for isParent := false; missingCount > 0; missingCount-- {
			removeEntry(request.OutputDir, name, isParent)
			name = path.Dir(name)
			isParent = true
		}
	}
	return struct{}{}, nil
}

// countMissingComponents returns how many of the last components of name tree lacks. It follows no symbolic link, as a mount does not.
func countMissingComponents(tree *filetree.Tree, name string) (int, error) {
	components := strings.FieldsFunc(name, func(character rune) bool { return character == '/' })
	for node := tree.Root; len(components) > 0 && node.IsDir(); components = components[1:] {
		var err error
		if node, err = tree.Lookup(node, components[0]); node == nil {
			return len(components), err
		}
	}
	return 0, nil
}

// removeEntry deletes an empty directory, or unless isDirOnly any other file. It follows no symbolic link below rootDir.
func removeEntry(rootDir, name string, isDirOnly bool) {
	for parent := path.Dir(name); parent != "/"; parent = path.Dir(parent) {
		if info, err := os.Lstat(filepath.Join(rootDir, parent)); err != nil || !info.IsDir() {
			return
		}
	}
	// Both fail for a directory that has entries.
	if isDirOnly {
		_ = unix.Rmdir(filepath.Join(rootDir, name))
	} else {
		_ = os.Remove(filepath.Join(rootDir, name))
	}
}
