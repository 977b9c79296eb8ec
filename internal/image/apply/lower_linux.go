package apply

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// maxXattrBytes is the kernel's limit on the value of an extended attribute, and on the list of their names.
const maxXattrBytes = 64 << 10

// lowerLayers reads the layers below the one being unpacked, topmost first, through descriptors that outlast the chroot.
type lowerLayers []*os.Root

func openLowerLayers(dirs []string) (layers lowerLayers, err error) {
	for _, dir := range slices.Backward(dirs) {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return nil, fmt.Errorf("open a lower layer: %w", err)
		}
		layers = append(layers, root)
	}
	return layers, nil
}

// lowerEntry is a file of a lower layer.
type lowerEntry struct {
	root *os.Root
	// name is absolute in the image.
	name string
	info fs.FileInfo
}

// findEntry returns what an overlay of the layers has at the absolute path name. It follows no symbolic link.
func (l lowerLayers) findEntry(name string) (lowerEntry, bool) {
	for _, root := range l {
		hasOpaqueAncestor := false
		prefix := "."
		for component := range strings.SplitSeq(name[1:], "/") {
			prefix = path.Join(prefix, component)
			info, err := root.Lstat(prefix)
			if err != nil {
				break
			}
			if prefix == name[1:] {
				isWhiteout := info.Mode()&(fs.ModeCharDevice|fs.ModeSocket) != 0
				return lowerEntry{root: root, name: name, info: info}, !isWhiteout
			}
			if !info.IsDir() {
				return lowerEntry{}, false
			}
			hasOpaqueAncestor = hasOpaqueAncestor || isOpaque(root, prefix)
		}
		if hasOpaqueAncestor {
			break
		}
	}
	return lowerEntry{}, false
}

func isOpaque(root *os.Root, dir string) bool {
	file, err := root.Open(dir)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	_, err = unix.Fgetxattr(int(file.Fd()), layer.OpaqueXattr, nil)
	return err == nil
}

// listTopPaths lists the entries of every layer's root directory.
func (l lowerLayers) listTopPaths() (paths []string, err error) {
	for _, root := range l {
		entries, err := fs.ReadDir(root.FS(), ".")
		if err != nil {
			return nil, fmt.Errorf("list the lower layer %s: %w", root.Name(), err)
		}
		for _, entry := range entries {
			paths = append(paths, "/"+entry.Name())
		}
	}
	return paths, nil
}

// copyUp copies the entry, without a directory's children, to the same path below the process's root directory.
// It adds the entry's ACLs to acls.
func (e lowerEntry) copyUp(acls pendingACLs) error {
	if err := e.createCopy(acls); err != nil {
		return fmt.Errorf("copy %s from a lower layer: %w", e.name, err)
	}
	return nil
}

func (e lowerEntry) createCopy(acls pendingACLs) error {
	stat, _ := e.info.Sys().(*syscall.Stat_t) // it is never another type on Linux
	if err := e.createNode(stat.Mode); err != nil {
		return err
	}
	if err := os.Lchown(e.name, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	if e.info.Mode()&fs.ModeSymlink != 0 {
		return nil
	}
	if e.info.IsDir() || e.info.Mode().IsRegular() {
		if err := e.copyXattrs(acls); err != nil {
			return err
		}
	}
	if err := os.Chmod(e.name, e.info.Mode()); err != nil {
		return err
	}
	return os.Chtimes(e.name, e.info.ModTime(), e.info.ModTime())
}

func (e lowerEntry) createNode(mode uint32) error {
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		return os.Mkdir(e.name, directoryMode)
	case fs.ModeSymlink:
		target, err := e.root.Readlink(e.name[1:])
		if err != nil {
			return err
		}
		return os.Symlink(target, e.name)
	case 0:
		return e.copyContent()
	}
	return unix.Mknod(e.name, mode, 0)
}

func (e lowerEntry) copyContent() error {
	source, err := e.root.Open(e.name[1:])
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	destination, err := os.OpenFile(e.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err := io.Copy(destination, source); err != nil {
		_ = destination.Close()
		return err
	}
	return destination.Close()
}

func (e lowerEntry) copyXattrs(acls pendingACLs) error {
	source, err := e.root.Open(e.name[1:])
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	buffer := make([]byte, maxXattrBytes)
	size, err := unix.Flistxattr(int(source.Fd()), buffer)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		isACL := slices.Contains(aclXattrs, name)
		if !isACL && !isImageXattr(name) {
			continue
		}
		size, err := unix.Fgetxattr(int(source.Fd()), name, buffer)
		if err != nil {
			return err
		}
		if isACL {
			acls.addACL(e.name, name, string(buffer[:size]))
		} else if err := unix.Lsetxattr(e.name, name, buffer[:size], 0); err != nil {
			return err
		}
	}
	return nil
}
