package confine

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// overlayOptions turns off each feature that a kernel may enable by default, and that would record inodes in the upper directory.
const overlayOptions = "userxattr index=off metacopy=off"

// createOverlay returns a detached mount of a wire.Overlay entry. It needs the host's /proc, and changes the working directory.
//
// Before Linux 6.8, all lower directories must fit in one option of 255 bytes. So each directory is named by
// its descriptor, relative to /proc/self/fd. That also needs no escaping, and keeps the host's paths out of mountinfo.
func createOverlay(e wire.Entry) (int, error) {
	paths := slices.Concat(e.LowerDirs, []string{e.Source, e.WorkDir})
	slices.Reverse(paths)
	var names []string
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return noMount, &os.PathError{Op: "open", Path: path, Err: err}
		}
		defer func() { _ = unix.Close(fd) }() //nolint:gocritic // the mount needs them all at once
		names = append(names, strconv.Itoa(fd))
	}
	if err := os.Chdir("/proc/self/fd"); err != nil {
		return noMount, err
	}
	options := fmt.Sprintf("%s workdir=%s upperdir=%s lowerdir=%s", overlayOptions, names[0], names[1], strings.Join(names[2:], ":"))
	mount, err := createFilesystem("overlay", options, int(getWritableAttributes(e))) //nolint:gosec // the attributes are low bits
	if err != nil {
		return noMount, fmt.Errorf("overlayfs on %s: %w", e.Source, err)
	}
	return mount, nil
}
