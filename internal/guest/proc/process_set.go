package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"
)

// ProcessSet maps the PIDs of a sandbox's processes to their start times.
type ProcessSet map[int]int64

// ListSandboxProcesses finds the guest's descendants. For a guest that is PID 1 it adds
// what was started from outside, as by `docker exec`, except Berth's own relays.
func ListSandboxProcesses() ProcessSet {
	self := os.Getpid()
	return withDescendants(listProcesses(), func(p process) (member, inherited bool) {
		if self != 1 || p.parent != 0 {
			return p.parent == self, true
		}
		name := readProcFile(p.pid, "comm")
		return len(name) > 0 && !bytes.Equal(name, readProcFile(self, "comm")) && !bytes.HasPrefix(name, []byte("runc:")), true
	})
}

func readProcFile(pid int, name string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return data
}

// readStatFields returns the fields of a process's stat after its name, which may itself hold spaces and brackets.
// The first is its state. There are none if it has exited.
func readStatFields(pid int) [][]byte {
	stat := readProcFile(pid, "stat")
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}

// listOtherPIDs returns the processes in /proc, except the guest.
func listOtherPIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// contains is false for a later process that has the PID of a member.
func (c ProcessSet) contains(p process) bool {
	startTime, isMember := c[p.pid]
	return isMember && startTime == p.startTime
}

// CountExcluding counts the processes that are in neither earlier nor pids.
func (c ProcessSet) CountExcluding(earlier ProcessSet, pids []int) (n int) {
	for pid, startTime := range c {
		if !earlier.contains(process{pid: pid, startTime: startTime}) && !slices.Contains(pids, pid) {
			n++
		}
	}
	return n
}
