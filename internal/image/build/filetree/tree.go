// Package filetree reads the files of a build context, or of a chain of layers as overlayfs would merge them.
// It resolves symbolic links itself, inside the tree. The kernel follows none, so no path leads to the host.
package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
)

const (
	// maxSymlinkCount is how many links Linux follows in one path.
	maxSymlinkCount = 40
	// maxXattrSize is Linux's limit for a value, and for the list of names.
	maxXattrSize = 64 << 10
)

// Tree is a directory tree. It must be closed.
type Tree struct {
	Root *Node
	// isChain means that whiteouts and opaque directories apply, and that owners and extended attributes count.
	isChain bool
	ignore  *patternSet
}

// Node is a file of a Tree.
type Node struct {
	// Path is relative to the root, which is ".", and has no symbolic link.
	Path   string
	Stat   unix.Stat_t
	Parent *Node
	// layers are the descriptors of the layers' roots in which Path counts, topmost first.
	layers []int
	// hidesLowerLayers is set once no further layer can add to the node.
	hidesLowerLayers bool
	ignoreState      matchState
}

// IsDir reports whether the node is a directory.
func (n *Node) IsDir() bool { return n.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsSymlink reports whether the node is a symbolic link.
func (n *Node) IsSymlink() bool { return n.Stat.Mode&unix.S_IFMT == unix.S_IFLNK }

// IsRegular reports whether the node is a regular file.
func (n *Node) IsRegular() bool { return n.Stat.Mode&unix.S_IFMT == unix.S_IFREG }

// isWhiteout reports whether node marks a deletion. A store that is itself on overlayfs uses a socket for that.
func (t *Tree) isWhiteout(node *Node) bool {
	fileType := node.Stat.Mode & unix.S_IFMT
	return t.isChain && (fileType == unix.S_IFCHR && node.Stat.Rdev == 0 || fileType == unix.S_IFSOCK)
}

// OpenContext opens a build context, without the files that ignorePatterns match.
func OpenContext(dir string, ignorePatterns []string) (*Tree, error) {
	ignore, err := newPatternSet(ignorePatterns)
	if err != nil {
		return nil, fmt.Errorf(".dockerignore: %w", err)
	}
	tree := &Tree{Root: &Node{Path: "."}, ignore: ignore}
	return tree, tree.addLayer(dir)
}

// OpenChain opens the merged view of layer directories, lowest first.
func OpenChain(layerDirs []string) (*Tree, error) {
	tree := &Tree{Root: &Node{Path: ".", Stat: unix.Stat_t{Mode: unix.S_IFDIR | 0o755}}, isChain: true}
	for _, dir := range layerDirs {
		if err := tree.addLayer(dir); err != nil {
			tree.Close()
			return nil, err
		}
	}
	return tree, nil
}

func (t *Tree) addLayer(dir string) error {
	descriptor, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	t.Root.layers = slices.Insert(t.Root.layers, 0, descriptor)
	return os.NewSyscallError("fstat", unix.Fstat(descriptor, &t.Root.Stat))
}

// Close releases the tree's descriptors.
func (t *Tree) Close() {
	for _, descriptor := range t.Root.layers {
		_ = unix.Close(descriptor)
	}
}

// IsInTopLayer reports whether the topmost layer has node.
func (t *Tree) IsInTopLayer(node *Node) bool { return node.layers[0] == t.Root.layers[0] }

// MarkInTopLayer records that the caller has created the directory node in the topmost layer.
func (t *Tree) MarkInTopLayer(node *Node) {
	node.layers = slices.Concat(t.Root.layers[:1], node.layers)
}

// Lookup returns the entry called name in dir, or nil if it has none.
func (t *Tree) Lookup(dir *Node, name string) (*Node, error) {
	children, err := t.readChildren(dir, []string{name})
	if len(children) == 0 {
		return nil, err
	}
	return children[0], nil
}

// readChildren returns the entries of dir that have one of the sorted names, or all if names is nil, sorted by name.
func (t *Tree) readChildren(dir *Node, names []string) ([]*Node, error) {
	var children []*Node
	for index := range dir.layers {
		var err error
		if children, err = mergeLayer(dir, index, names, children); err != nil {
			return nil, &fs.PathError{Op: "read", Path: dir.Path, Err: err}
		}
	}
	visibleChildren := children[:0]
	for _, child := range children {
		var err error
		if child.ignoreState, err = t.ignore.match(child.Path, dir.ignoreState); err != nil {
			return nil, fmt.Errorf(".dockerignore: %w", err)
		}
		isIgnored := child.ignoreState.isMatch && (!child.IsDir() || !t.ignore.hasExceptionBelow(child.Path))
		if !isIgnored && !t.isWhiteout(child) {
			visibleChildren = append(visibleChildren, child)
		}
	}
	return visibleChildren, nil
}

// mergeLayer returns the sorted higherChildren, with what dir has in its layer at layerIndex and no higher layer hides.
func mergeLayer(dir *Node, layerIndex int, names []string, higherChildren []*Node) ([]*Node, error) {
	descriptor, err := openBeneath(dir.layers[layerIndex], dir.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(descriptor) }()
	if names == nil {
		if names, err = fstree.ReadNames(descriptor); err != nil {
			return nil, err
		}
	}
	pathPrefix := strings.TrimPrefix(dir.Path+"/", "./")
	entries := make([]Node, len(names))
	children := slices.Grow(higherChildren, len(names))
	for index, name := range names {
		entry := &entries[index]
		entry.Path = pathPrefix + name
		entry.Parent = dir
		higherIndex, isInHigherLayer := slices.BinarySearchFunc(higherChildren, entry, comparePaths)
		if isInHigherLayer && higherChildren[higherIndex].hidesLowerLayers {
			continue
		}
		if err := unix.Fstatat(descriptor, name, &entry.Stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, err
		}
		child := entry
		if isInHigherLayer {
			child = higherChildren[higherIndex]
		} else {
			child.layers = slices.Clip(dir.layers[layerIndex : layerIndex+1])
			children = append(children, child)
		}
		if isInHigherLayer && entry.IsDir() {
			child.layers = append(child.layers, dir.layers[layerIndex])
		}
		child.hidesLowerLayers = !entry.IsDir() || layerIndex < len(dir.layers)-1 && isOpaque(descriptor, name)
	}
	if len(higherChildren) > 0 {
		slices.SortFunc(children, comparePaths)
	}
	return children, nil
}

func comparePaths(a, b *Node) int { return strings.Compare(a.Path, b.Path) }

func isOpaque(parent int, name string) bool {
	descriptor, err := openBeneath(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(descriptor) }()
	var value [1]byte
	_, err = unix.Fgetxattr(descriptor, layer.OpaqueXattr, value[:])
	return err == nil && value[0] == 'y'
}

// Resolve follows name from dir, as if the tree were the root file system. It returns the last node that
// exists, and the components below it that do not.
func (t *Tree) Resolve(dir *Node, name string) (node *Node, missing []string, err error) {
	node = dir
	pending := strings.Split(name, "/")
	for symlinkCount := 0; len(pending) > 0; {
		component := pending[0]
		pending = pending[1:]
		switch {
		case component == "" || component == ".":
		case component == ".." && len(missing) > 0:
			missing = missing[:len(missing)-1]
		case component == "..":
			if node.Parent != nil {
				node = node.Parent
			}
		case len(missing) > 0 || !node.IsDir():
			missing = append(missing, component)
		default:
			child, err := t.Lookup(node, component)
			switch {
			case err != nil:
				return nil, nil, err
			case child == nil:
				missing = append(missing, component)
			case !child.IsSymlink():
				node = child
			default:
				if symlinkCount++; symlinkCount > maxSymlinkCount {
					return nil, nil, &fs.PathError{Op: "resolve", Path: name, Err: unix.ELOOP}
				}
				target, err := child.ReadLink()
				if err != nil {
					return nil, nil, err
				}
				if path.IsAbs(target) {
					node = t.Root
				}
				pending = append(strings.Split(target, "/"), pending...)
			}
		}
	}
	return node, missing, nil
}

// OpenPath opens the regular file that name resolves to. If there is none, its error is fs.ErrNotExist.
func (t *Tree) OpenPath(name string) (*os.File, error) {
	node, missing, err := t.Resolve(t.Root, name)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 || !node.IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return node.Open()
}

// ReadLink returns the target of a symbolic link.
func (n *Node) ReadLink() (string, error) {
	parent, err := openBeneath(n.layers[0], n.Parent.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: n.Parent.Path, Err: err}
	}
	defer func() { _ = unix.Close(parent) }()
	var target [unix.PathMax]byte
	length, err := unix.Readlinkat(parent, path.Base(n.Path), target[:])
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: n.Path, Err: err}
	}
	return string(target[:length]), nil
}

// Open opens a regular file or a directory for reading.
func (n *Node) Open() (*os.File, error) {
	// O_NONBLOCK keeps a FIFO that has replaced the file from blocking.
	descriptor, err := openBeneath(n.layers[0], n.Path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: n.Path, Err: err}
	}
	return os.NewFile(uintptr(descriptor), n.Path), nil
}

// ReadXattrs returns the extended attributes of a regular file or a directory, except those of overlayfs and SELinux.
func (n *Node) ReadXattrs() (map[string]string, error) {
	if !n.IsRegular() && !n.IsDir() || len(n.layers) == 0 {
		return nil, nil
	}
	descriptor, err := openBeneath(n.layers[0], n.Path, unix.O_RDONLY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: n.Path, Err: err}
	}
	defer func() { _ = unix.Close(descriptor) }()
	if size, _ := unix.Flistxattr(descriptor, nil); size <= 0 { // also where the file system has none
		return nil, nil
	}
	buffer := make([]byte, maxXattrSize)
	size, err := unix.Flistxattr(descriptor, buffer)
	if err != nil {
		return nil, &fs.PathError{Op: "listxattr", Path: n.Path, Err: err}
	}
	xattrs := map[string]string{}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name == "" || name == "security.selinux" || strings.HasPrefix(name, layer.OverlayXattrPrefix) {
			continue
		}
		if size, err = unix.Fgetxattr(descriptor, name, buffer); err != nil {
			return nil, &fs.PathError{Op: "getxattr " + name, Path: n.Path, Err: err}
		}
		xattrs[name] = string(buffer[:size])
	}
	return xattrs, nil
}
