package shell

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// newStateFile makes a file that is in no directory and needs no disk.
func newStateFile(string) (*os.File, error) {
	fd, err := unix.MemfdCreate("berth-shell", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "shell state"), nil
}

// isInDeletedDir reports whether path does not name the shell's working directory.
func (p *process) isInDeletedDir(path string) bool {
	named, err := readFileID(path)
	if err != nil || named == p.cwdID {
		return err != nil
	}
	p.cwdID, err = readFileID("/proc/" + strconv.Itoa(p.child.Pid) + "/cwd")
	return err == nil && named != p.cwdID
}

func readFileID(path string) (fileID, error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return fileID{}, err
	}
	return fileID{device: info.Dev, inode: info.Ino}, nil
}
