package pendingfile

import "golang.org/x/sys/unix"

func openUnnamedFile(dir string) (fd int, err error) {
	return unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
}
