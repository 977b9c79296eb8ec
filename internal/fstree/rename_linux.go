package fstree

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// RenameBypassArgument is the index of an argument that no rename call uses.
// A native sandbox's filter passes a rename to the guest's supervisor, unless that argument holds RenameBypassValue.
const (
	RenameBypassArgument = 5
	RenameBypassValue    = 0x62657274
)

// RenameUnsupervised is renameat for anything but a directory of an overlay's lower layer. It does not wait for a supervisor.
func RenameUnsupervised(oldDirFD int, oldPath string, newDirFD int, newPath string) error {
	oldPointer, err := unix.BytePtrFromString(oldPath)
	if err != nil {
		return err
	}
	newPointer, err := unix.BytePtrFromString(newPath)
	if err != nil {
		return err
	}
	for {
		//nolint:gosec // the arguments of renameat
		_, _, errno := unix.Syscall6(unix.SYS_RENAMEAT, uintptr(oldDirFD), uintptr(unsafe.Pointer(oldPointer)),
			uintptr(newDirFD), uintptr(unsafe.Pointer(newPointer)), 0, RenameBypassValue)
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}
