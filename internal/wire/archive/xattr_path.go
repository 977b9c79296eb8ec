package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// maxXattrNameLength is Linux's limit.
const maxXattrNameLength = 255

// ReadUserXattrs returns the extended attributes that are plain data, of the regular file or directory at path that info describes.
func ReadUserXattrs(path string, info fs.FileInfo) Xattrs {
	if !info.Mode().IsRegular() && !info.IsDir() {
		return nil
	}
	if size, err := unix.Listxattr(path, nil); err != nil || size == 0 {
		return nil
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	xattrs, _ := ReadXattrs(fd, isUserXattr)
	return xattrs
}

// ChangeUserXattrs removes removedNames from the file at path, and then sets xattrs.
// It changes nothing, and returns fs.ErrInvalid, if an attribute is too large or is not plain data.
func ChangeUserXattrs(path string, xattrs Xattrs, removedNames []string) error {
	for _, name := range slices.AppendSeq(slices.Clone(removedNames), maps.Keys(xattrs)) {
		if !isUserXattr(name) || len(name) > maxXattrNameLength || len(xattrs[name]) > maxXattrSize {
			return fmt.Errorf("%w: the extended attribute %.80q needs an unreserved user. name of at most %d bytes, and a value of at most %d",
				fs.ErrInvalid, name, maxXattrNameLength, maxXattrSize)
		}
	}
	for _, name := range removedNames {
		if _, err := unix.Getxattr(path, name, nil); err != nil && !errors.Is(err, fs.ErrPermission) {
			continue // it is not set; the errno for that depends on the operating system
		}
		if err := unix.Removexattr(path, name); err != nil {
			return fmt.Errorf("remove the extended attribute %q of %s: %w", name, path, err)
		}
	}
	for name, value := range xattrs {
		if err := unix.Setxattr(path, name, value, 0); err != nil {
			return fmt.Errorf("set the extended attribute %q of %s: %w", name, path, err)
		}
	}
	return nil
}
