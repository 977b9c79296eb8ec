package filetree

import "golang.org/x/sys/unix"

// openBeneath opens name below the directory root, and follows no symbolic link in any component.
func openBeneath(root int, name string, flags int) (int, error) {
	return unix.Openat(root, name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW_ANY, 0)
}
