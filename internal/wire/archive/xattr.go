package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	xattrKeyPrefix = "SCHILY.xattr."
	// maxXattrSize is Linux's limit on a value, and on a list of names.
	maxXattrSize = 64 << 10
)

// Xattrs maps the names of extended attributes to their values.
type Xattrs map[string][]byte

// isUserXattr reports whether name is plain data. Overlay file systems and
// rootless engines read redirects, owners and modes from some names under "user.".
func isUserXattr(name string) bool {
	rest, isUser := strings.CutPrefix(name, "user.")
	namespace, _, _ := strings.Cut(rest, ".")
	return isUser && !slices.Contains([]string{"overlay", "fuseoverlayfs", "containers", "rootlesscontainers"}, namespace)
}

// isPermissionXattr reports whether name grants permissions, and so is extracted only with Options.Owners.
func isPermissionXattr(name string) bool {
	return name == "security.capability" || name == "system.posix_acl_access" || name == "system.posix_acl_default"
}

// ReadXattrs returns the extended attributes of fd for whose names isIncluded is true.
func ReadXattrs(fd int, isIncluded func(name string) bool) (Xattrs, error) {
	if size, err := unix.Flistxattr(fd, nil); err != nil || size == 0 {
		return nil, nil //nolint:nilerr // the file system has no extended attributes
	}
	buffer := make([]byte, maxXattrSize)
	size, err := unix.Flistxattr(fd, buffer)
	if err != nil {
		return nil, fmt.Errorf("list extended attributes: %w", err)
	}
	xattrs := Xattrs{}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if !isIncluded(name) {
			continue
		}
		size, err := unix.Fgetxattr(fd, name, buffer)
		if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOVERFLOW) { // it was deleted, or belongs to another user namespace
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the extended attribute %q: %w", name, err)
		}
		xattrs[name] = slices.Clone(buffer[:size])
	}
	return xattrs, nil
}

// WriteUserXattrs gives fd those of xattrs that are plain data. As with cp -a, any that its file system rejects are omitted.
func WriteUserXattrs(fd int, xattrs Xattrs) {
	for name, value := range xattrs {
		if isUserXattr(name) {
			_ = unix.Fsetxattr(fd, name, value, 0)
		}
	}
}

// writeAllXattrs gives fd the xattrs that its file system supports and this process may set.
func writeAllXattrs(fd int, xattrs Xattrs) error {
	for _, isSelected := range []func(string) bool{isUserXattr, isPermissionXattr} { // an ACL may deny writing the others
		for name, value := range xattrs {
			if !isSelected(name) {
				continue
			}
			err := unix.Fsetxattr(fd, name, value, 0)
			hasUnmappedID := errors.Is(err, unix.EINVAL) && isPermissionXattr(name)
			if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EPERM) && !hasUnmappedID {
				return fmt.Errorf("set the extended attribute %q: %w", name, err)
			}
		}
	}
	return nil
}

// encodeXattrs returns PAX records. A key cannot contain "=", so names are escaped as GNU tar does.
func encodeXattrs(xattrs Xattrs) map[string]string {
	if len(xattrs) == 0 {
		return nil
	}
	records := map[string]string{}
	for name, value := range xattrs {
		records[xattrKeyPrefix+strings.ReplaceAll(strings.ReplaceAll(name, "%", "%25"), "=", "%3D")] = string(value)
	}
	return records
}

func decodeXattrs(header *tar.Header) (xattrs Xattrs) {
	for key, value := range header.PAXRecords {
		if name, isXattr := strings.CutPrefix(key, xattrKeyPrefix); isXattr {
			if xattrs == nil {
				xattrs = Xattrs{}
			}
			xattrs[strings.ReplaceAll(strings.ReplaceAll(name, "%3D", "="), "%25", "%")] = []byte(value)
		}
	}
	return xattrs
}
