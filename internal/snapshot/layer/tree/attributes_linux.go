package tree

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// format says how a directory represents what overlayfs gives a special meaning.
type format bool

const (
	// plainFormat has no special entries.
	plainFormat format = false
	// layerFormat is that of a layer or an upper directory. A file's own user.overlay.* attributes are escaped,
	// and its own character device 0:0 is an empty file with deviceXattr.
	layerFormat format = true
)

const (
	deviceXattr    = layer.OverlayXattrPrefix + "berth-device"
	permissionBits = 0o7777
)

// isStored reports whether a tree keeps an entry. It keeps no socket, no real device, and no whiteout.
func (f format) isStored(stat *unix.Stat_t) bool {
	switch getType(stat) {
	case unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO:
		return true
	}
	return f == plainFormat && isWhiteout(stat)
}

// attributes are the metadata of an entry, as a plain directory would have them.
type attributes struct {
	stat   unix.Stat_t
	xattrs map[string]string
}

// readAttributes returns the attributes of the regular file or directory fd.
func (f format) readAttributes(fd int) (result attributes, err error) {
	if err := unix.Fstat(fd, &result.stat); err != nil {
		return attributes{}, err
	}
	buffer := bufferPool.Get().(*[bufferSize]byte) // the kernel's limit for the list and for a value
	defer bufferPool.Put(buffer)
	size, err := unix.Flistxattr(fd, nil)
	if err == nil && size > 0 {
		size, err = unix.Flistxattr(fd, buffer[:])
	}
	if errors.Is(err, errors.ErrUnsupported) || err == nil && size == 0 {
		return result, nil
	}
	if err != nil {
		return attributes{}, fmt.Errorf("list extended attributes: %w", err)
	}
	result.xattrs = map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(buffer[:size]), "\x00"), "\x00") {
		if f == layerFormat && name == deviceXattr && getType(&result.stat) == unix.S_IFREG && result.stat.Size == 0 {
			result.stat.Mode = unix.S_IFCHR | result.stat.Mode&permissionBits
		}
		if name == "" || !layer.IsFileXattr(f.convertToLayerName(name)) {
			continue
		}
		size, err := unix.Fgetxattr(fd, name, buffer[:])
		if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOVERFLOW) { // it is deleted, or a capability of another namespace
			continue
		}
		if err != nil {
			return attributes{}, fmt.Errorf("read the extended attribute %q: %w", name, err)
		}
		if f == layerFormat {
			name = replacePrefix(name, layer.EscapedXattrPrefix, layer.OverlayXattrPrefix)
		}
		result.xattrs[name] = string(buffer[:size])
	}
	return result, nil
}

// convertToLayerName returns the name that an extended attribute of a directory in format f has in a layer.
func (f format) convertToLayerName(name string) string {
	if f == layerFormat {
		return name
	}
	return replacePrefix(name, layer.OverlayXattrPrefix, layer.EscapedXattrPrefix)
}

func replacePrefix(name, oldPrefix, newPrefix string) string {
	if suffix, hasPrefix := strings.CutPrefix(name, oldPrefix); hasPrefix {
		return newPrefix + suffix
	}
	return name
}

// isEqual reports whether a and other agree in all that a layer keeps, except for the access time.
func (a *attributes) isEqual(other *attributes) bool {
	return a.stat.Mode == other.stat.Mode && a.stat.Uid == other.stat.Uid && a.stat.Gid == other.stat.Gid &&
		a.stat.Mtim == other.stat.Mtim && maps.Equal(a.xattrs, other.xattrs)
}

// writeAttributes sets the attributes of name in dirFD, which was created with its mode unless it is a directory.
// fd is its descriptor, which only extended attributes need.
func (f format) writeAttributes(dirFD int, name string, fd int, source *attributes) error {
	stat := &source.stat
	// The order matters: chown clears the set-id bits and file capabilities.
	if stat.Uid != 0 || stat.Gid != 0 {
		err := unix.Fchownat(dirFD, name, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) { // an owner that the namespace does not map becomes id 0
			return fmt.Errorf("set the owner: %w", err)
		}
	}
	for xattrName, value := range source.xattrs {
		if f == layerFormat {
			xattrName = plainFormat.convertToLayerName(xattrName)
		}
		if err := unix.Fsetxattr(fd, xattrName, []byte(value), 0); err != nil && !isXattrUnavailable(xattrName, err) {
			return fmt.Errorf("set the extended attribute %q: %w", xattrName, err)
		}
	}
	if getType(stat) == unix.S_IFDIR || stat.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
		if err := unix.Fchmodat(dirFD, name, stat.Mode&permissionBits, 0); err != nil {
			return fmt.Errorf("set the mode: %w", err)
		}
	}
	if err := unix.UtimesNanoAt(dirFD, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set the times: %w", err)
	}
	return nil
}

// isXattrUnavailable reports whether err means that the file system has no such attributes, or that only the host may set name.
func isXattrUnavailable(name string, err error) bool {
	return errors.Is(err, errors.ErrUnsupported) ||
		!strings.HasPrefix(name, "user.") && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL))
}
