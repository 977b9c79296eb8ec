package rename

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/supervisor"
)

const (
	// stagingPrefix starts the name of the private directory, beside the renamed one, in which that is rebuilt.
	stagingPrefix = ".berth-rename-"
	// journalName is a symbolic link to the staging directory, in the guest's state directory.
	journalName = "pending-rename"
)

// Supervisor handles the rename calls of one sandbox.
type Supervisor struct {
	// StateDir is the guest's.
	StateDir string
	// rebuilding allows one rebuild at a time.
	rebuilding sync.Mutex
}

// operand is one of the two paths of a rename call.
type operand struct {
	dirFD   int32
	address uint64
}

//nolint:gosec // a descriptor is the low half of its argument
func parseOperands(call supervisor.Call) (source, target operand, isExchange bool) {
	args := call.Args
	if call.Number != unix.SYS_RENAMEAT && call.Number != unix.SYS_RENAMEAT2 {
		return operand{unix.AT_FDCWD, args[0]}, operand{unix.AT_FDCWD, args[1]}, false
	}
	isExchange = call.Number == unix.SYS_RENAMEAT2 && args[4]&unix.RENAME_EXCHANGE != 0
	return operand{int32(args[0]), args[1]}, operand{int32(args[2]), args[3]}, isExchange
}

// readPath returns "" for an invalid operand, which the kernel then reports.
func (o operand) readPath(call supervisor.Call) string {
	path, err := call.ReadString(o.address)
	if path = strings.TrimRight(path, "/"); err != nil || path == "" {
		return ""
	}
	// These links would lead to the guest's own files.
	for _, prefix := range []string{"/proc/self/", "/proc/thread-self/"} {
		if rest, isOwn := strings.CutPrefix(path, prefix); isOwn {
			path = "/proc/" + strconv.Itoa(call.ThreadID) + "/" + rest
		}
	}
	return call.FormatPath(o.dirFD, path)
}

// Handle is the supervisor.Handler of Syscalls.
func (s *Supervisor) Handle(call supervisor.Call) {
	source, target, isExchange := parseOperands(call)
	sourcePath := source.readPath(call)
	var stat unix.Stat_t
	if !isExchange && (unix.Lstat(sourcePath, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR) {
		call.Continue()
		return
	}
	targetPath := target.readPath(call)
	go supervisor.RunPrivileged(func() {
		s.rebuilding.Lock()
		defer s.rebuilding.Unlock()
		err := s.prepareDirectory(sourcePath, targetPath)
		if err == nil && isExchange {
			err = s.prepareDirectory(targetPath, sourcePath)
		}
		// After the kernel's EXDEV, mv would copy and delete, even the files of a volume below the directory.
		for _, errno := range []unix.Errno{unix.EBUSY, unix.ENOSPC, unix.EDQUOT} {
			if errors.Is(err, errno) {
				call.Return(errno)
				return
			}
		}
		call.Continue() // after any other error, the kernel has one of its own
	})
}

// prepareDirectory rebuilds the directory at path, if its rename to targetPath needs that.
func (s *Supervisor) prepareDirectory(path, targetPath string) error {
	parentPath, name := filepath.Split(path)
	targetParentPath, _ := filepath.Split(targetPath)
	if name == "" || name == "." || name == ".." {
		return nil
	}
	parent, err := unix.Open(parentPath, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(parent)
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(parent, &filesystem); err != nil || filesystem.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return err
	}
	targetParent, err := statEntry(unix.AT_FDCWD, targetParentPath)
	if err != nil {
		return err
	}
	directory, err := statEntry(parent, name)
	if err != nil || !isDirectory(directory) || directory.Mnt_id != targetParent.Mnt_id {
		return err
	}
	// Once it is in the upper layer, a directory that a lower layer has too reports one link.
	if err := copyUpEntry(parent, name, directory); err != nil {
		return err
	}
	if directory, err = statEntry(parent, name); err != nil || directory.Nlink != 1 {
		return err
	}
	return s.rebuildDirectory(parent, name, directory)
}

// rebuildDirectory moves the entries of a directory into a new one, which then takes its name.
func (s *Supervisor) rebuildDirectory(parent int, name string, directory unix.Statx_t) error {
	stagingName := generateStagingName()
	if parentPath, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(parent)); err == nil {
		_ = os.Remove(s.getJournalPath())
		_ = os.Symlink(filepath.Join(parentPath, stagingName), s.getJournalPath()) // a private sandbox has nowhere to store it
	}
	err := unix.Mkdirat(parent, stagingName, 0o700)
	if err == nil {
		err = moveToStaging(parent, name, stagingName, directory)
	}
	return errors.Join(err, s.emptyStaging(parent, stagingName))
}

//nolint:gosec // the name need only be unused
func generateStagingName() string { return stagingPrefix + strconv.FormatUint(rand.Uint64(), 36) }

func moveToStaging(parent int, name, stagingName string, directory unix.Statx_t) error {
	staging, err := openStaging(parent, stagingName)
	if err != nil {
		return err
	}
	defer closeFD(staging)
	_ = unix.Fremovexattr(staging, "system.posix_acl_default") // there usually is none to inherit
	// Every directory reports one link on some file systems, such as Btrfs.
	if fstree.RenameUnsupervised(parent, name, staging, name) == nil {
		return nil
	}
	// Copying is slow and can fill the disk, so it is done first, while the directory is whole.
	copier := treeCopier{root: parent, mountID: directory.Mnt_id, linkPaths: map[inodeID]string{}}
	if err := copier.copyUpTree(parent, name, name); err != nil {
		return err
	}
	return moveEntry(parent, staging, name)
}

// openStaging opens a staging directory, and checks that no other user could have put anything into it.
func openStaging(parent int, name string) (int, error) {
	fd, err := openDirectory(parent, name)
	if err != nil {
		return fd, err
	}
	var stat unix.Stat_t
	ownUID, _ := unix.SetfsuidRetUid(-1)
	if unix.Fstat(fd, &stat) != nil || int(stat.Uid) != ownUID || stat.Mode&0o077 != 0 || !strings.HasPrefix(name, stagingPrefix) {
		closeFD(fd)
		return -1, fmt.Errorf("%s is not a staging directory: %w", name, unix.ENOENT)
	}
	return fd, nil
}

// emptyStaging moves what a staging directory holds to its parent, which completes a rebuild or reverts a partial one.
func (s *Supervisor) emptyStaging(parent int, stagingName string) error {
	staging, err := openStaging(parent, stagingName)
	if err == nil {
		defer closeFD(staging)
		err = moveEntries(staging, parent)
	}
	if err == nil {
		err = unix.Unlinkat(parent, stagingName, unix.AT_REMOVEDIR)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	_ = os.Remove(s.getJournalPath())
	return nil
}

// Recover makes a directory whole if the last guest was killed while it rebuilt it. After a failure, the next start retries.
func (s *Supervisor) Recover() {
	stagingPath, err := os.Readlink(s.getJournalPath())
	if err != nil {
		return
	}
	parent, err := unix.Open(filepath.Dir(stagingPath), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer closeFD(parent)
	_ = s.emptyStaging(parent, filepath.Base(stagingPath))
}

func (s *Supervisor) getJournalPath() string { return filepath.Join(s.StateDir, journalName) }
