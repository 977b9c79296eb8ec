package rename

import "golang.org/x/sys/unix"

// Syscalls are the numbers of the calls that Supervisor.Handle takes.
var Syscalls = []uint32{unix.SYS_RENAME, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
