package proc

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxAllocationRate, in bytes per millisecond, is about how fast a process can fill new pages.
	maxAllocationRate = 8 << 20
	minPollInterval   = 5 * time.Millisecond
	maxPollInterval   = time.Second
	// minSleepRatio is the least ratio of sleeping to measuring, which bounds the monitor's CPU time.
	minSleepRatio = 4
	// tmpfsInodeBytes is about how much kernel memory a file in a tmpfs takes.
	tmpfsInodeBytes = 1024
)

// MemoryMonitor enforces a memory limit in a sandbox that has no memory cgroup. It polls the memory that the
// processes use, and kills the largest when the total is over the limit. An rlimit cannot do this: it applies to
// each process alone, and counts the address space that Go, Node and Java reserve and never use.
//
// It polls less often the further the total is from the limit, and not at all while the sandbox is idle.
// A nil MemoryMonitor does nothing.
type MemoryMonitor struct {
	limitPath string
	tmpfsPath string
	// limitBytes is the last value read from limitPath.
	limitBytes  int64
	wake        chan struct{}
	activeCalls atomic.Int64
	killCount   atomic.Int64
}

// processMemory is the memory of one process, in bytes. It leaves out file pages, which the kernel can reclaim.
type processMemory struct {
	pid, parent       int
	anonymous, shared int64
}

// NewMemoryMonitor returns a monitor for the limit in bytes that the file at limitPath holds, which may change.
// The files in the tmpfs at tmpfsPath count against it. The result is nil if limitPath is empty, or if the
// guest is not PID 1, since /proc then lists processes that are not the sandbox's.
func NewMemoryMonitor(limitPath, tmpfsPath string) *MemoryMonitor {
	if limitPath == "" || os.Getpid() != 1 {
		return nil
	}
	return &MemoryMonitor{limitPath: limitPath, tmpfsPath: tmpfsPath, wake: make(chan struct{}, 1)}
}

// Start starts the monitor's goroutine. listIdlePIDs returns the processes that run only during a call.
func (m *MemoryMonitor) Start(listIdlePIDs func() []int) {
	if m == nil {
		return
	}
	go func() {
		interval := minPollInterval
		for range m.wake {
			for busy := true; busy; {
				time.Sleep(interval)
				// This is read before the scan, which then sees whatever a finished call has left running.
				inCall := m.activeCalls.Load() > 0
				var processes []processMemory
				processes, interval = m.enforceLimit()
				idlePIDs := listIdlePIDs()
				busy = inCall || slices.ContainsFunc(processes, func(p processMemory) bool { return !slices.Contains(idlePIDs, p.pid) })
			}
		}
	}()
}

// BeginCall keeps the monitor polling until EndCall, and from then on while any process that is not idle exists.
func (m *MemoryMonitor) BeginCall() {
	if m == nil {
		return
	}
	m.activeCalls.Add(1)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// EndCall pairs with BeginCall.
func (m *MemoryMonitor) EndCall() {
	if m != nil {
		m.activeCalls.Add(-1)
	}
}

func (m *MemoryMonitor) countKills() int64 {
	if m == nil {
		return 0
	}
	return m.killCount.Load()
}

// enforceLimit measures once, and kills if need be. It returns the processes, and the time until the next measurement.
func (m *MemoryMonitor) enforceLimit() ([]processMemory, time.Duration) {
	// The file is empty for an instant while the host rewrites it.
	text, _ := os.ReadFile(m.limitPath)
	m.limitBytes = cmp.Or(parseNumberAfter(text, ""), m.limitBytes)

	start := time.Now()
	processes := listResidentMemory()
	excess := m.computeExcess(processes)
	// Resident sizes count a shared page once for each process. Proportional sizes do not, but are slow to read.
	// They are read twice, because a process that exits during a scan leaves its share to be counted again.
	for pass := 0; pass < 2 && excess > 0; pass++ {
		readProportionalMemory(processes)
		excess = m.computeExcess(processes)
	}
	if excess > 0 && m.limitBytes > 0 {
		m.killLargest(processes)
	}
	untilFull := time.Duration(-excess/maxAllocationRate) * time.Millisecond
	return processes, min(max(untilFull, minPollInterval, minSleepRatio*time.Since(start)), maxPollInterval)
}

// computeExcess returns the bytes in use minus the limit. The guest's own memory is left out, so that a shell
// can always start beside a full tmpfs.
func (m *MemoryMonitor) computeExcess(processes []processMemory) int64 {
	var anonymous, shared int64
	for _, p := range processes {
		anonymous += p.anonymous
		shared += p.shared
	}
	// A mapped tmpfs file is in both of these totals, so only the larger counts.
	return anonymous + max(shared, measureTmpfs(m.tmpfsPath)) - m.limitBytes
}

// killLargest kills processes, from the largest down, until the others fit in the limit.
func (m *MemoryMonitor) killLargest(processes []processMemory) {
	slices.SortFunc(processes, func(a, b processMemory) int { return cmp.Compare(b.anonymous+b.shared, a.anonymous+a.shared) })
	for ; len(processes) > 0 && m.computeExcess(processes) > 0; processes = processes[1:] {
		m.killCount.Add(1) // first, so that the command's result has the notice
		_ = unix.Kill(processes[0].pid, unix.SIGKILL)
	}
}

func measureTmpfs(path string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	//nolint:gosec,unconvert // the sizes are far below 1<<63, and Bsize is narrower on macOS
	return int64(stat.Blocks-stat.Bfree)*int64(stat.Bsize) + int64(stat.Files-stat.Ffree)*tmpfsInodeBytes
}

// listResidentMemory returns every process but the guest, with upper bounds on its memory.
func listResidentMemory() []processMemory {
	var processes []processMemory
	for _, pid := range listOtherPIDs() {
		status := readProcFile(pid, "status")
		processes = append(processes, processMemory{
			pid:       pid,
			parent:    int(parseNumberAfter(status, "\nPPid:")),
			anonymous: (parseNumberAfter(status, "\nRssAnon:") + parseNumberAfter(status, "\nVmSwap:")) << 10,
			shared:    parseNumberAfter(status, "\nRssShmem:") << 10,
		})
	}
	return processes
}

// readProportionalMemory replaces the sizes with ones that divide each page among the processes that map it.
// A process that is not dumpable hides those, and keeps its upper bounds.
func readProportionalMemory(processes []processMemory) {
	for i := range processes {
		p := &processes[i]
		var rollup []byte
		// The child of a vfork reports its parent's memory until it calls exec.
		if !sharesAddressSpace(p.pid, p.parent) {
			var err error
			if rollup, err = os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/smaps_rollup"); os.IsPermission(err) {
				continue
			}
		}
		p.anonymous = (parseNumberAfter(rollup, "\nPss_Anon:") + parseNumberAfter(rollup, "\nSwapPss:")) << 10
		p.shared = parseNumberAfter(rollup, "\nPss_Shmem:") << 10
	}
}
