package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// applyWhiteouts converts the whiteout entries to overlayfs' format.
func (a *applier) applyWhiteouts() error {
	// Opaque directories come first, since a whiteout in one would be listed as a file.
	var hiddenPaths []string
	for _, entryName := range a.whiteouts {
		dir, base := path.Split(entryName)
		hiddenName := strings.TrimPrefix(base, layer.WhiteoutPrefix)
		switch {
		case hiddenName == "" || hiddenName == "." || hiddenName == "..":
			return wire.Errorf(wire.Invalid, "the whiteout %.200q names no file", entryName)
		case base != layer.OpaqueMarker:
			hiddenPaths = append(hiddenPaths, dir+hiddenName)
		case dir == "/": // overlayfs ignores the attribute on a layer's root
			topPaths, err := a.lower.listTopPaths()
			if err != nil {
				return err
			}
			hiddenPaths = append(hiddenPaths, topPaths...)
		default:
			if err := os.MkdirAll(dir, directoryMode); err != nil {
				return err
			}
			if err := a.hideLowerEntry(path.Clean(dir)); err != nil {
				return err
			}
		}
	}
	for _, hiddenPath := range hiddenPaths {
		if err := a.hideLowerEntry(hiddenPath); err != nil {
			return err
		}
	}
	return nil
}

// hideLowerEntry hides what the lower layers have at name, and keeps what this layer has there.
func (a *applier) hideLowerEntry(name string) error {
	if _, isFound := a.lower.findEntry(name); !isFound || isHiddenByAncestor(name) {
		return nil
	}
	info, err := os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = createWhiteout(name)
	case err == nil && info.IsDir():
		err = unix.Lsetxattr(name, layer.OpaqueXattr, []byte("y"), 0)
	}
	if err != nil {
		return fmt.Errorf("create the whiteout of %s: %w", name, err)
	}
	return nil
}

// isHiddenByAncestor reports whether this layer has an opaque directory or a non-directory above name.
func isHiddenByAncestor(name string) bool {
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			return true
		}
		if _, err := unix.Lgetxattr(dir, layer.OpaqueXattr, nil); err == nil {
			return true
		}
	}
	return false
}

// createWhiteout creates the character device 0:0, and keeps the modification time of its directory.
func createWhiteout(name string) error {
	parent, err := os.Lstat(path.Dir(name))
	if err != nil {
		return err
	}
	// A store that is itself on overlayfs cannot hold that device, and is never mounted. The layer store also reads a socket as a deletion.
	if err = unix.Mknod(name, unix.S_IFCHR, 0); errors.Is(err, unix.EPERM) {
		err = unix.Mknod(name, unix.S_IFSOCK, 0)
	}
	if err != nil {
		return err
	}
	return os.Chtimes(path.Dir(name), time.Time{}, parent.ModTime())
}
