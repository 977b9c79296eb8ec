package tree

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// inodeKey identifies an inode.
type inodeKey struct {
	device, inode uint64
	// ctime tells a live file from an earlier one with the same inode number. It is zero in layers, where a new link changes it.
	ctime unix.Timespec
}

func getInodeKey(stat *unix.Stat_t) inodeKey { return inodeKey{device: stat.Dev, inode: stat.Ino} }

// treeWriter creates the entries of a new tree. Its methods may be called concurrently.
type treeWriter struct {
	rootFD int
	format format
	// isSourceLive means that the files that it copies may be changing.
	isSourceLive bool

	// A file with several links is created once in linkDir, and linked from there, so that no link needs the path of another.
	linkDir     lazy[int]
	linkDirName string
	linkMutex   sync.Mutex
	linkNames   map[inodeKey]*lazy[string]
}

// newTreeWriter opens the empty directory at path.
func newTreeWriter(path string, targetFormat format) (*treeWriter, error) {
	rootFD, err := openRoot(path)
	if err != nil {
		return nil, err
	}
	// New entries must inherit no ACL and no group from the host's directories.
	_ = unix.Fremovexattr(rootFD, "system.posix_acl_default")
	_ = unix.Fremovexattr(rootFD, "system.posix_acl_access")
	_ = unix.Fchown(rootFD, 0, 0)
	if err := unix.Fchmod(rootFD, 0o755); err != nil {
		closeFD(rootFD)
		return nil, wrapPathError("set the mode of", path, err)
	}
	writer := &treeWriter{rootFD: rootFD, format: targetFormat, linkNames: map[inodeKey]*lazy[string]{}}
	writer.linkDirName = ".links-" + rand.Text()
	writer.linkDir.create = func() (int, error) { return createDirAt(rootFD, writer.linkDirName) }
	return writer, nil
}

func (w *treeWriter) closeDirs() {
	w.linkDir.releaseValue(closeFD)
	closeFD(w.rootFD)
}

// finishDir sets the attributes of the directory fd, once all of its entries are complete.
func (w *treeWriter) finishDir(fd int, source *attributes, isOpaque bool) error {
	if fd == w.rootFD && w.linkDir.isCreated {
		if err := w.removeLinkDir(); err != nil {
			return fmt.Errorf("delete the temporary hard links: %w", err)
		}
	}
	if isOpaque {
		if err := unix.Fsetxattr(fd, layer.OpaqueXattr, []byte("y"), 0); err != nil {
			return fmt.Errorf("mark the directory as opaque: %w", err)
		}
	}
	return w.format.writeAttributes(fd, ".", fd, source)
}

func (w *treeWriter) removeLinkDir() error {
	for _, name := range w.linkNames {
		if err := unix.Unlinkat(w.linkDir.value, name.value, 0); err != nil {
			return err
		}
	}
	return unix.Unlinkat(w.rootFD, w.linkDirName, unix.AT_REMOVEDIR)
}

func createWhiteout(dirFD int, name string) error { return unix.Mknodat(dirFD, name, unix.S_IFCHR, 0) }

// writeFile copies source to name in dirFD, or links it to an earlier copy of the same inode.
func (w *treeWriter) writeFile(dirFD int, name string, source *file) error {
	if source.stat.Nlink < 2 {
		return w.createFile(dirFD, name, source)
	}
	linkDirFD, err := w.linkDir.getValue()
	if err != nil {
		return err
	}
	key := getInodeKey(&source.stat)
	if w.isSourceLive {
		key.ctime = source.stat.Ctim
	}
	w.linkMutex.Lock()
	copyName := w.linkNames[key]
	if copyName == nil {
		newName := strconv.Itoa(len(w.linkNames))
		copyName = &lazy[string]{create: func() (string, error) { return newName, w.createFile(linkDirFD, newName, source) }}
		w.linkNames[key] = copyName
	}
	w.linkMutex.Unlock()
	linkName, err := copyName.getValue()
	if err != nil {
		return err
	}
	return unix.Linkat(linkDirFD, linkName, dirFD, name, 0)
}

func (w *treeWriter) createFile(dirFD int, name string, source *file) (err error) {
	switch fileType := getType(&source.stat); {
	case fileType == unix.S_IFREG, fileType == unix.S_IFCHR && w.format == layerFormat:
		return w.createRegularFile(dirFD, name, source)
	case fileType == unix.S_IFLNK:
		err = unix.Symlinkat(source.linkTarget, dirFD, name)
	default:
		err = unix.Mknodat(dirFD, name, source.stat.Mode, 0)
	}
	if err != nil {
		return err
	}
	return w.format.writeAttributes(dirFD, name, noFD, &attributes{stat: source.stat})
}

func (w *treeWriter) createRegularFile(dirFD int, name string, source *file) error {
	const setIDBits = unix.S_ISUID | unix.S_ISGID
	fd, err := unix.Openat(dirFD, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, source.stat.Mode&permissionBits&^setIDBits)
	if err != nil {
		return err
	}
	if getType(&source.stat) == unix.S_IFREG {
		err = source.copyContent(fd)
	} else {
		err = unix.Fsetxattr(fd, deviceXattr, []byte("y"), 0)
	}
	if err == nil {
		err = w.format.writeAttributes(dirFD, name, fd, &source.attributes)
	}
	if closeErr := unix.Close(fd); err == nil { // NFS reports a full disk here
		return closeErr
	}
	return err
}
