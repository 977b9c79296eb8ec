package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
)

// directory is one that is being filled. Calls on fd take the name of an entry, with no
// slash, and follow no link. So they are as safe as an os.Root's, with half of the system calls.
type directory struct {
	fd int
	// path is relative to the root.
	path string
	// isStaged means that it is in the unpacker's stagedDir, or is that.
	isStaged bool
	// tempName is set for an outermost staged directory, which has that name in parentFD.
	tempName string
	parentFD int
	// header, if set, has the metadata that it gets last, since it may be read-only.
	header *tar.Header
	// lastCreation tells what the umask and the directory make of a new file's mode and owner.
	lastCreation creation
	// pendingFiles are left to a workerPool. pendingNames has their paths, and pendingSize the memory that they retain.
	pendingFiles []pendingFile
	pendingNames map[string]bool
	pendingSize  int64
}

// deferredMode is that of a directory which denies its owner access.
type deferredMode struct {
	path string
	mode fs.FileMode
}

// openAt opens name in dirFD. It follows no link, and does not block on a FIFO.
func openAt(dirFD int, name string, flags int, mode uint32) (fd int, err error) {
	err = retryOnEINTR(func() (err error) {
		fd, err = unix.Openat(dirFD, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
		return err
	})
	return fd, err
}

func renameAt(dirFD int, from, to string) error {
	return retryOnEINTR(func() error { return fstree.RenameUnsupervised(dirFD, from, dirFD, to) })
}

// retryOnEINTR repeats a call that a signal has interrupted, as on a network's file system.
func retryOnEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// getCurrentPath returns where name is in the root, given that stagedDir has a temporary name.
func (u *unpacker) getCurrentPath(name string) string {
	if u.stagedDir == "" || name != u.stagedDir && !containsPath(u.stagedDir, name) {
		return name
	}
	return path.Join(path.Dir(u.stagedDir), u.tempName, name[len(u.stagedDir):])
}

// getInnermost returns the innermost open directory if it is dirPath, and otherwise nil.
func (u *unpacker) getInnermost(dirPath string) *directory {
	if n := len(u.openDirs); n > 0 && u.openDirs[n-1].path == dirPath {
		return u.openDirs[n-1]
	}
	return nil
}

// openExistingDir makes dirPath the innermost open directory. It follows links within the root. header may be nil.
func (u *unpacker) openExistingDir(dirPath string, header *tar.Header) error {
	file, err := u.root.OpenFile(u.getCurrentPath(dirPath), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		u.openDirs = append(u.openDirs, &directory{fd: fd, path: dirPath, header: header})
	}
	return err
}

// enterDir creates the directory of header if it is missing, and makes it the innermost open one.
func (u *unpacker) enterDir(header *tar.Header) error {
	if parent := u.getInnermost(path.Dir(header.Name)); parent != nil {
		if err := u.createStagedDir(parent, header); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	u.flushPendingFiles() // a symbolic link may lead to a queued directory
	dirPath := header.Name
	currentPath := u.getCurrentPath(dirPath)
	if u.replacesLinks {
		if err := u.removeLink(currentPath); err != nil {
			return err
		}
	}
	info, err := u.root.Stat(currentPath)
	if err != nil || !info.IsDir() {
		if err := u.root.MkdirAll(currentPath, 0o700); err != nil {
			return err
		}
		return u.openExistingDir(dirPath, header)
	}
	isWritable := info.Mode()&0o700 == 0o700
	if !isWritable {
		if err := u.root.Chmod(currentPath, info.Mode()|0o700); err != nil {
			return err
		}
	}
	if u.mergedTop != "" { // an existing directory keeps its mode
		header.Mode = int64(info.Mode().Perm())
		if isWritable {
			header = nil
		}
	}
	return u.openExistingDir(dirPath, header)
}

// removeLink deletes name if it is a symbolic link.
func (u *unpacker) removeLink(name string) error {
	if info, err := u.root.Lstat(name); err == nil && info.Mode().Type() == fs.ModeSymlink {
		return u.root.Remove(name)
	}
	return nil
}

// createStagedDir is enterDir for a directory that parent lacks. The outermost such directory has a
// temporary name until it is complete, so that the files in it need none, and so no rename each.
func (u *unpacker) createStagedDir(parent *directory, header *tar.Header) error {
	name := path.Base(header.Name)
	if !parent.isStaged {
		var stat unix.Stat_t
		if err := unix.Fstatat(parent.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); u.stagedDir != "" || !errors.Is(err, unix.ENOENT) {
			return fs.ErrExist
		}
		u.reportTempPath(parent)
		name = u.tempName
	}
	if err := retryOnEINTR(func() error { return unix.Mkdirat(parent.fd, name, 0o700) }); err != nil {
		return err
	}
	fd, err := openAt(parent.fd, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		_ = unix.Unlinkat(parent.fd, name, unix.AT_REMOVEDIR)
		return err
	}
	dir := &directory{fd: fd, path: header.Name, isStaged: true, header: header}
	if !parent.isStaged {
		u.stagedDir = header.Name
		dir.tempName = name
		dir.parentFD = parent.fd
	}
	u.openDirs = append(u.openDirs, dir)
	return nil
}

// leaveDirs finishes the open directories that do not contain name. None contains "".
func (u *unpacker) leaveDirs(name string) (firstErr error) {
	for len(u.openDirs) > 0 {
		dir := u.openDirs[len(u.openDirs)-1]
		if name != "" && containsPath(dir.path, name) {
			break
		}
		u.openDirs = u.openDirs[:len(u.openDirs)-1]
		if dir.tempName != "" {
			u.stagedDir = ""
		}
		if u.pool != nil && u.queueDir(dir) {
			continue
		}
		if err := u.finishDir(dir); err != nil && firstErr == nil {
			firstErr = u.wrapError(dir.path, err)
		}
	}
	return firstErr
}

// finishDir closes dir, which has been taken out of openDirs.
func (u *unpacker) finishDir(dir *directory) error {
	defer func() { _ = unix.Close(dir.fd) }()
	if dir.tempName != "" {
		stagedPath := path.Join(path.Dir(dir.path), dir.tempName)
		err := renameAt(dir.parentFD, dir.tempName, path.Base(dir.path))
		if errors.Is(err, fs.ErrExist) { // another process has created it meanwhile
			err = MoveContents(u.root, stagedPath, dir.path)
			dir.header = nil
		}
		if err != nil || dir.header == nil {
			return errors.Join(err, RemoveAll(u.root, stagedPath))
		}
	}
	if dir.header == nil {
		return nil
	}
	u.deferRestrictiveMode(dir)
	return u.applyDirMetadata(dir)
}

// deferRestrictiveMode moves a mode that denies the owner access from dir.header to deferredModes.
func (u *unpacker) deferRestrictiveMode(dir *directory) {
	if dir.header.Mode&0o500 != 0o500 {
		u.deferredModes = append(u.deferredModes, deferredMode{dir.path, getMode(dir.header, u.Owners)})
		dir.header.Mode |= 0o500
	}
}

// applyDirMetadata gives dir the time and permissions of dir.header.
func (u *unpacker) applyDirMetadata(dir *directory) error {
	if err := setModTime(dir.fd, ".", dir.header); err != nil {
		return err
	}
	return u.applyPermissions(dir.fd, dir.header)
}

// finishAllDirs finishes every open directory, and applies the deferred modes.
func (u *unpacker) finishAllDirs() error {
	firstErr := u.leaveDirs("")
	for _, dir := range u.deferredModes {
		if err := u.root.Chmod(dir.path, dir.mode); err != nil && firstErr == nil {
			firstErr = fmt.Errorf("chmod %w", u.wrapError(dir.path, err))
		}
	}
	u.deferredModes = nil
	return firstErr
}

// reportTempPath tells onTempPath that tempName is about to be used in dir. Removing stagedDir removes any inside it.
func (u *unpacker) reportTempPath(dir *directory) {
	if u.onTempPath != nil && u.stagedDir == "" && dir.path != u.tempDir {
		u.tempDir = dir.path
		u.onTempPath(filepath.Join(u.root.Name(), dir.path, u.tempName))
	}
}
