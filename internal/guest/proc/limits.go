package proc

import (
	"bytes"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Limits reads how often the sandbox's cgroup or memory monitor has refused something.
type Limits struct {
	// memory and pids are descriptors, or -1.
	memory, pids int
	monitor      *MemoryMonitor
}

// LimitEvents counts out-of-memory kills and refused forks.
type LimitEvents struct{ memory, pids int64 }

// WatchLimits opens the counters below a cgroup root of either version. Those
// that are absent count as zero. The monitor may be nil.
func WatchLimits(root string, monitor *MemoryMonitor) *Limits {
	open := func(names ...string) int {
		for _, name := range names {
			if fd, err := unix.Open(filepath.Join(root, name), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				return fd
			}
		}
		return -1
	}
	if root == "" {
		return &Limits{memory: -1, pids: -1, monitor: monitor}
	}
	return &Limits{open("memory.events", "memory/memory.oom_control"), open("pids.events", "pids/pids.events"), monitor}
}

// ReadEvents reads the counters.
func (l *Limits) ReadEvents() LimitEvents {
	read := func(fd int, key string) int64 {
		if fd < 0 {
			return 0
		}
		var buf [256]byte
		n, _ := unix.Pread(fd, buf[:], 0) // a failure counts as zero
		return parseNumberAfter(buf[:max(n, 0)], key)
	}
	return LimitEvents{read(l.memory, "oom_kill ") + l.monitor.countKills(), read(l.pids, "max ")}
}

// DescribeEventsSince names each limit that was hit after the counters read as before.
func (l *Limits) DescribeEventsSince(before LimitEvents) []string {
	var notices []string
	now := l.ReadEvents()
	if now.memory > before.memory {
		notices = append(notices, "a process was killed at the sandbox's memory limit (container_memory)")
	}
	if now.pids > before.pids {
		notices = append(notices, "the sandbox reached its limit of processes (container_pids)")
	}
	return notices
}

// parseNumber is 0 for anything that is not one.
func parseNumber(field []byte) int64 {
	n, _ := strconv.ParseInt(string(field), 10, 64)
	return n
}

// parseNumberAfter reads the first field after key.
func parseNumberAfter(text []byte, key string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(key))
	for field := range bytes.FieldsSeq(rest) {
		return parseNumber(field)
	}
	return 0
}
