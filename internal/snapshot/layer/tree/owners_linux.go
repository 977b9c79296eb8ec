package tree

import (
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
)

// resetOwners implements layer.OperationResetOwners. It follows a symbolic link at path, and none below it.
func resetOwners(path string) error {
	return resetEntryOwners(unix.AT_FDCWD, path+"/.", path)
}

// resetEntryOwners gives the entry name of the directory parentFD, and everything below it, to id 0.
func resetEntryOwners(parentFD int, name, errorPath string) error {
	stat, err := statAt(parentFD, name)
	if err == nil && (stat.Uid != 0 || stat.Gid != 0) {
		err = unix.Fchownat(parentFD, name, 0, 0, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil || getType(&stat) != unix.S_IFDIR {
		return wrapPathError("chown", errorPath, err)
	}
	fd, err := openDirAt(parentFD, name)
	if err != nil {
		return wrapPathError("open", errorPath, err)
	}
	defer closeFD(fd)
	childNames, err := fstree.ReadNames(fd)
	if err != nil {
		return wrapPathError("list", errorPath, err)
	}
	for _, childName := range childNames {
		if err := resetEntryOwners(fd, childName, joinErrorPath(errorPath, childName)); err != nil {
			return err
		}
	}
	return nil
}
