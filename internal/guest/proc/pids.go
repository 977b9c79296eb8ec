package proc

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ListPIDs returns the processes in the scope.
func (s *Scope) ListPIDs() []int { return slices.Collect(maps.Keys(s.findMembers(nil))) }

// SkipPIDs consumes the unused PIDs up to lastPID, so that no later process gets one of them before the counter wraps.
func (t *Table) SkipPIDs(lastPID int) {
	load, _ := os.ReadFile("/proc/loadavg") // its last field is the newest PID in this namespace
	text := strings.TrimSpace(string(load))
	newestPID, err := strconv.Atoi(text[strings.LastIndexByte(text, ' ')+1:])
	if err != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for range lastPID - newestPID {
		_, _ = syscall.ForkExec("", nil, nil) // the child gets a PID, fails to exec and is reaped
	}
}
