package confine

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// This architecture has no calls of its own to refuse.
var (
	archSyscalls      []uint32
	legacySetuidRules []rule
)
