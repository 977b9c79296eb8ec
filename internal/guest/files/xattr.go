package files

import (
	"strings"

	"golang.org/x/sys/unix"
)

// copyXattrs gives the open file fd the extended attributes of the file at path, its ACL included, and reports
// whether it could. Those under security. are left to the kernel, which labels new files and clears capabilities on a write.
func copyXattrs(fd int, path string) bool {
	// maxXattrSize is Linux's limit on a value, and on a list of names.
	const maxXattrSize = 64 << 10
	if size, err := unix.Listxattr(path, nil); err != nil || size == 0 {
		return true // it has none, or the file system has none
	}
	buffer := make([]byte, maxXattrSize)
	size, err := unix.Listxattr(path, buffer)
	if err != nil {
		return false
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name == "" || strings.HasPrefix(name, "security.") {
			continue
		}
		size, err := unix.Getxattr(path, name, buffer)
		if err != nil || unix.Fsetxattr(fd, name, buffer[:size], 0) != nil {
			return false
		}
	}
	return true
}
