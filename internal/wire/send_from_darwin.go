package wire

import "syscall"

// macOS has no splice.

func countReadableBytes(syscall.RawConn) int { return 0 }

func spliceBytes(_, _ syscall.RawConn, _ int) int { return 0 }
