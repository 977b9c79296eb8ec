package dispatch

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// getMemoryBytes returns the machine's memory, or the container's if that is less.
func getMemoryBytes() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	total := info.Totalram * uint64(info.Unit)
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max")
	if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return min(total, limit)
	}
	return total
}
