package fileattr

import "golang.org/x/sys/unix"

// These calls exist only on this architecture.
var (
	legacySetuidSyscalls = []uint32{unix.SYS_CHMOD, unix.SYS_OPEN, unix.SYS_CREAT}
	legacyChownSyscalls  = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}
)

// convertLegacyCall returns the *at variant of a legacy call, and any other call unchanged.
func convertLegacyCall(number uint32, args [6]uint64) (uint32, [6]uint64) {
	const workingDir = unix.AT_FDCWD & (1<<32 - 1)
	switch number {
	case unix.SYS_CHMOD:
		return unix.SYS_FCHMODAT, [6]uint64{workingDir, args[0], args[1]}
	case unix.SYS_OPEN:
		return unix.SYS_OPENAT, [6]uint64{workingDir, args[0], args[1], args[2]}
	case unix.SYS_CREAT:
		return unix.SYS_OPENAT, [6]uint64{workingDir, args[0], unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, args[1]}
	case unix.SYS_CHOWN:
		return unix.SYS_FCHOWNAT, [6]uint64{workingDir, args[0], args[1], args[2]}
	case unix.SYS_LCHOWN:
		return unix.SYS_FCHOWNAT, [6]uint64{workingDir, args[0], args[1], args[2], unix.AT_SYMLINK_NOFOLLOW}
	}
	return number, args
}
