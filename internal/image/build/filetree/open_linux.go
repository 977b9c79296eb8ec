package filetree

import "golang.org/x/sys/unix"

// openBeneath opens name below the directory root, and follows no symbolic link in any component.
func openBeneath(root int, name string, flags int) (int, error) {
	//nolint:gosec // the value is small and not negative
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(root, name, &how)
}
