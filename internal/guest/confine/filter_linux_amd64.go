package confine

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// These calls exist only on this architecture.
var (
	archSyscalls      = []uint32{unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_MODIFY_LDT, unix.SYS_USELIB, unix.SYS_USTAT}
	legacySetuidRules = []rule{
		denySetuid(unix.SYS_CHMOD, 1), denySetuid(unix.SYS_CREAT, 1), denySetuid(unix.SYS_MKNOD, 1),
		denySetuid(unix.SYS_OPEN, 2, hasCreateFlag(1)),
	}
)
