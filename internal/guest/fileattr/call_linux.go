package fileattr

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/supervisor"
)

var (
	// SetuidSyscalls are the calls that SetuidGuard handles.
	SetuidSyscalls = slices.Concat(legacySetuidSyscalls, []uint32{unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_OPENAT})
	// ChownSyscalls are the calls that change a file's owner.
	ChownSyscalls = slices.Concat(legacyChownSyscalls, []uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT})
)

// operation holds the arguments of a call, in the form of its *at variant.
type operation struct {
	isOpen bool
	dirFD  int32
	// pathAddress is 0 for a call on dirFD itself.
	pathAddress uint64
	// flags are O_* flags if isOpen, and otherwise AT_* flags.
	flags int
	mode  uint32
}

//nolint:gosec // the kernel truncates the arguments in the same way
func decodeCall(call supervisor.Call) operation {
	number, args := convertLegacyCall(call.Number, call.Args)
	decoded := operation{dirFD: int32(args[0]), pathAddress: args[1], mode: uint32(args[2])}
	switch number {
	case unix.SYS_FCHMOD:
		return operation{dirFD: int32(args[0]), mode: uint32(args[1])}
	case unix.SYS_FCHMODAT2:
		decoded.flags = int(int32(args[3]))
	case unix.SYS_OPENAT:
		decoded.isOpen = true
		decoded.flags = int(int32(args[2]))
		decoded.mode = uint32(args[3])
	case unix.SYS_FCHOWN:
		return operation{dirFD: int32(args[0])}
	case unix.SYS_FCHOWNAT:
		decoded.flags = int(int32(args[4]))
	}
	return decoded
}

// openTarget returns an O_PATH descriptor of the file whose attributes a call changes.
func openTarget(call supervisor.Call, operation operation) (fd int, err error) {
	var path string
	if operation.pathAddress != 0 {
		if path, err = call.ReadString(operation.pathAddress); err != nil {
			return -1, err
		}
		if path == "" && operation.flags&unix.AT_EMPTY_PATH == 0 {
			return -1, unix.ENOENT
		}
	}
	// This is how C libraries change a file that they have opened with O_PATH.
	if text, isDescriptor := strings.CutPrefix(path, "/proc/self/fd/"); isDescriptor {
		if callerFD, err := strconv.ParseInt(text, 10, 32); err == nil {
			return openCallerPath(call, int32(callerFD), "", 0)
		}
	}
	var flags int
	if operation.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags = unix.O_NOFOLLOW
	}
	return openCallerPath(call, operation.dirFD, path, flags)
}

// openCallerPath returns an O_PATH descriptor of the file that the caller names by dirFD and path, or of dirFD if path is empty.
func openCallerPath(call supervisor.Call, dirFD int32, path string, flags int) (int, error) {
	procPath := call.FormatPath(dirFD, path)
	if path == "" {
		procPath = strings.TrimSuffix(procPath, "/")
		flags &^= unix.O_NOFOLLOW
	}
	return unix.Open(procPath, flags|unix.O_PATH|unix.O_CLOEXEC, 0)
}

// isOnMountOf reports whether the file fd is on the same mount as path.
func isOnMountOf(fd int, path string) bool {
	var file, reference unix.Statx_t
	return unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &file) == nil &&
		unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &reference) == nil && file.Mnt_id == reference.Mnt_id
}
