package proc

import (
	"os"
	"path/filepath"
	"time"
)

// Load is the CPU time that a sandbox has had, and the memory that it holds.
type Load struct {
	CPU    time.Duration
	Memory int64
}

// MeasureLoad adds up the sandbox's processes. It takes memory from the cgroup
// if there is one, which counts shared pages once and knows of files in memory.
func MeasureLoad(cgroup string) (l Load) {
	all := ListSandboxProcesses()
	all[os.Getpid()] = 0
	for pid := range all {
		fields := readStatFields(pid)
		const firstTime, lastTime, resident = 11, 14, 21 // a process's own times, then its ended children's
		if len(fields) > resident {
			for _, ticks := range fields[firstTime : lastTime+1] {
				l.CPU += time.Duration(parseNumber(ticks)) * 10 * time.Millisecond
			}
			l.Memory += parseNumber(fields[resident]) * int64(os.Getpagesize())
		}
	}
	for name, anonymous := range map[string]string{"memory.stat": "\nanon ", "memory/memory.stat": "\nrss "} {
		if stat, err := os.ReadFile(filepath.Join(cgroup, name)); err == nil && cgroup != "" {
			stat = append([]byte{'\n'}, stat...)
			l.Memory = parseNumberAfter(stat, anonymous) + parseNumberAfter(stat, "\nshmem ")
		}
	}
	return l
}
