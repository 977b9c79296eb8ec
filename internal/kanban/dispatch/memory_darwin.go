package dispatch

import "golang.org/x/sys/unix"

func getMemoryBytes() uint64 {
	total, _ := unix.SysctlUint64("hw.memsize")
	return total
}
