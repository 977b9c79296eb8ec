package copier

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/snapshot/layer"
)

const defaultDirMode = 0o755

// conflictPolicy says what happens where a directory and another type of file have the same path.
type conflictPolicy bool

const (
	// keepDirs makes the conflict an error, except that a directory is merged into the target of a symbolic link.
	keepDirs conflictPolicy = false
	// replaceDirs has the new entry replace the existing one.
	replaceDirs conflictPolicy = true
)

// layerWriter changes the topmost layer of a tree, as writing through an overlay mount would.
// It passes the kernel only paths that the tree has resolved, in which every parent is a directory of that layer.
type layerWriter struct {
	tree     *filetree.Tree
	layerDir string
	// hasSingleID means that every file belongs to id 0.
	hasSingleID bool
	// hasChanges is set once the layer has more than copies of lower directories.
	hasChanges bool
	// dirs caches ensureDir, by unresolved path.
	dirs map[string]*filetree.Node
	// dirTimes holds the directories' modification times by resolved path, until their entries are written.
	dirTimes map[string]time.Time
	buffer   []byte
}

func newLayerWriter(tree *filetree.Tree, layerDir string, hasSingleID bool) *layerWriter {
	return &layerWriter{
		tree: tree, layerDir: layerDir, hasSingleID: hasSingleID,
		dirs: map[string]*filetree.Node{}, dirTimes: map[string]time.Time{}, buffer: make([]byte, 128<<10),
	}
}

func (w *layerWriter) getHostPath(resolvedPath string) string {
	return filepath.Join(w.layerDir, resolvedPath)
}

// ensureDir returns the directory at the absolute path dir, once the layer has it. Missing directories get attributes.
func (w *layerWriter) ensureDir(dir string, attributes *tar.Header) (*filetree.Node, error) {
	if dir == "/" {
		return w.tree.Root, nil
	}
	if node := w.dirs[dir]; node != nil {
		return node, nil
	}
	parent, err := w.ensureDir(path.Dir(dir), attributes)
	if err != nil {
		return nil, err
	}
	node, missing, err := w.tree.Resolve(parent, path.Base(dir))
	if err != nil {
		return nil, err
	}
	if !node.IsDir() {
		return nil, fmt.Errorf("%s is not a directory in the image", dir)
	}
	if err := w.copyUp(node); err != nil {
		return nil, err
	}
	for _, name := range missing {
		w.hasChanges = true
		if err := w.createDir(path.Join(node.Path, name), attributes); err != nil {
			return nil, err
		}
		if node, err = w.tree.Lookup(node, name); err != nil {
			return nil, err
		}
	}
	w.dirs[dir] = node
	return node, nil
}

// copyUp creates a directory of a lower layer, and its parents, in this layer.
func (w *layerWriter) copyUp(dir *filetree.Node) error {
	if w.tree.IsInTopLayer(dir) {
		return nil
	}
	if err := w.copyUp(dir.Parent); err != nil {
		return err
	}
	xattrs, err := dir.ReadXattrs()
	if err != nil {
		return err
	}
	attributes := &tar.Header{Mode: int64(dir.Stat.Mode & 0o7777), Uid: int(dir.Stat.Uid), Gid: int(dir.Stat.Gid)}
	attributes.PAXRecords = map[string]string{}
	for name, value := range xattrs {
		attributes.PAXRecords[layer.XattrRecordPrefix+name] = value
	}
	w.tree.MarkInTopLayer(dir)
	return w.createDir(dir.Path, attributes)
}

func (w *layerWriter) createDir(resolvedPath string, attributes *tar.Header) error {
	if err := unix.Mkdir(w.getHostPath(resolvedPath), 0o700); err != nil {
		return &fs.PathError{Op: "mkdir", Path: "/" + resolvedPath, Err: err}
	}
	return w.setAttributes(resolvedPath, attributes)
}

// writeEntry writes an archive entry at the absolute path target. The Linkname of a hard link must be absolute too.
func (w *layerWriter) writeEntry(target string, header *tar.Header, content io.Reader, policy conflictPolicy) error {
	if header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock || header.Typeflag == tar.TypeXGlobalHeader {
		return nil // a user namespace cannot create devices
	}
	w.hasChanges = true
	parent, err := w.ensureDir(path.Dir(target), &tar.Header{Mode: defaultDirMode})
	if err != nil {
		return err
	}
	resolvedPath := path.Join(parent.Path, path.Base(target))
	existing, err := w.tree.Lookup(parent, path.Base(target))
	if err != nil {
		return err
	}
	isDir := header.Typeflag == tar.TypeDir
	switch {
	case isDir && (existing == nil || existing.IsDir() || policy == keepDirs):
		return w.mergeDir(target, header)
	case existing == nil:
	case existing.IsDir() && policy == keepDirs:
		return fmt.Errorf("%s is a directory in the image, and a file cannot replace it", target)
	default:
		if err := w.removeEntry(existing); err != nil {
			return err
		}
	}
	if err := w.createFile(w.getHostPath(resolvedPath), header, content); err != nil {
		if pathErr, hasHostPath := errors.AsType[*fs.PathError](err); hasHostPath {
			err = pathErr.Err
		}
		return fmt.Errorf("write %s: %w", target, err)
	}
	if header.Typeflag == tar.TypeLink {
		return nil
	}
	if err := w.setAttributes(resolvedPath, header); err != nil {
		return err
	}
	if isDir {
		w.dirTimes[resolvedPath] = header.ModTime
		return nil
	}
	return w.setTime(resolvedPath, header.ModTime)
}

func (w *layerWriter) mergeDir(target string, header *tar.Header) error {
	dir, err := w.ensureDir(target, header)
	if err != nil {
		return err
	}
	w.dirTimes[dir.Path] = header.ModTime
	return w.setAttributes(dir.Path, header)
}

// removeEntry prepares for a new file at node's path, which hides what the lower layers have there.
func (w *layerWriter) removeEntry(node *filetree.Node) error {
	if !node.IsRegular() { // cached paths may lead through it
		clear(w.dirs)
		for dir := range w.dirTimes {
			if fstree.IsWithin(dir, node.Path) {
				delete(w.dirTimes, dir)
			}
		}
	}
	if !w.tree.IsInTopLayer(node) {
		return nil
	}
	return os.RemoveAll(w.getHostPath(node.Path))
}

func (w *layerWriter) createFile(hostPath string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir: // it replaces another type of file, which may have hidden a directory
		if err := unix.Mkdir(hostPath, 0o700); err != nil {
			return err
		}
		return unix.Lsetxattr(hostPath, layer.OpaqueXattr, []byte("y"), 0)
	case tar.TypeSymlink:
		return unix.Symlink(header.Linkname, hostPath)
	case tar.TypeFifo:
		return unix.Mkfifo(hostPath, 0o600)
	case tar.TypeLink:
		return w.createHardLink(header.Linkname, hostPath)
	}
	descriptor, err := unix.Open(hostPath, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(descriptor), hostPath)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, w.buffer) // os.File.ReadFrom would allocate a buffer for each file
	return errors.Join(err, file.Close())
}

func (w *layerWriter) createHardLink(source, hostPath string) error {
	dir, missing, err := w.tree.Resolve(w.tree.Root, path.Dir(source))
	if err != nil {
		return err
	}
	if len(missing) > 0 || !dir.IsDir() || !w.tree.IsInTopLayer(dir) {
		return fmt.Errorf("link to %s: %w", source, unix.ENOENT)
	}
	return unix.Linkat(unix.AT_FDCWD, w.getHostPath(path.Join(dir.Path, path.Base(source))), unix.AT_FDCWD, hostPath, 0)
}

// setAttributes sets the owner first, since that clears the set-id bits and capabilities.
func (w *layerWriter) setAttributes(resolvedPath string, header *tar.Header) error {
	hostPath := w.getHostPath(resolvedPath)
	if !w.hasSingleID {
		err := unix.Lchown(hostPath, header.Uid, header.Gid)
		if errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("the owner %d:%d of /%s is outside the ids 0 to 65535; give --chown an owner in that range",
				header.Uid, header.Gid, resolvedPath)
		}
		if err != nil {
			return &fs.PathError{Op: "chown", Path: "/" + resolvedPath, Err: err}
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	if err := unix.Chmod(hostPath, uint32(header.Mode&0o7777)); err != nil {
		return &fs.PathError{Op: "chmod", Path: "/" + resolvedPath, Err: err}
	}
	for record, value := range header.PAXRecords {
		name, isXattr := strings.CutPrefix(record, layer.XattrRecordPrefix)
		if isXattr && !strings.HasPrefix(name, layer.OverlayXattrPrefix) {
			_ = unix.Lsetxattr(hostPath, name, []byte(value), 0) // as in Docker, one that the file system rejects is left out
		}
	}
	return nil
}

func (w *layerWriter) setTime(resolvedPath string, modTime time.Time) error {
	timespec := unix.Timespec{Sec: modTime.Unix(), Nsec: int64(modTime.Nanosecond())}
	err := unix.UtimesNanoAt(unix.AT_FDCWD, w.getHostPath(resolvedPath), []unix.Timespec{timespec, timespec}, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return &fs.PathError{Op: "set the time of", Path: "/" + resolvedPath, Err: err}
	}
	return nil
}

func (w *layerWriter) restoreDirTimes() error {
	for dir, modTime := range w.dirTimes {
		if err := w.setTime(dir, modTime); err != nil {
			return err
		}
	}
	return nil
}
