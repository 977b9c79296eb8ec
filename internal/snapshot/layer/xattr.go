package layer

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// OverlayXattrPrefix starts the names of the extended attributes that overlayfs keeps for itself.
	OverlayXattrPrefix = "user.overlay."
	// EscapedXattrPrefix replaces OverlayXattrPrefix, in a layer, in the name of a file's own attribute. Linux 6.7 and later undo that.
	EscapedXattrPrefix = OverlayXattrPrefix + "overlay."
	// OpaqueXattr is "y" on a directory that hides those of the same path in lower layers.
	OpaqueXattr = OverlayXattrPrefix + "opaque"
)

// IsFileXattr reports whether the extended attribute name of a file in a layer belongs to the file, and not to overlayfs or the host.
func IsFileXattr(name string) bool {
	return name != "security.selinux" && (!strings.HasPrefix(name, OverlayXattrPrefix) || strings.HasPrefix(name, EscapedXattrPrefix))
}

// hasXattrs reports whether path, in a layer, may have extended attributes of its own.
func hasXattrs(path string) bool {
	var names [1024]byte
	size, err := unix.Llistxattr(path, names[:])
	if err != nil {
		return !errors.Is(err, errors.ErrUnsupported)
	}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		if name != "" && IsFileXattr(name) {
			return true
		}
	}
	return false
}
