package supervisor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// addedDescriptor is the kernel's struct seccomp_notif_addfd.
type addedDescriptor struct {
	id       uint64
	flags    uint32
	sourceFD uint32
	_        uint32 // newfd
	newFlags uint32
}

// ReturnDescriptor ends the call with a copy of fd as its result. After an error, as before Linux 5.14, the call is unanswered.
func (c Call) ReturnDescriptor(fd int, closeOnExec bool) error {
	request := addedDescriptor{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, sourceFD: uint32(fd)} //nolint:gosec // a descriptor fits
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	return callIoctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)) //nolint:gosec // the ioctl's argument
}
