package proc

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
)

// stopPolling bounds the wait for a process in an uninterruptible system call, which stops when that returns.
var stopPolling = backoff.Policy{Initial: 100 * time.Microsecond, Max: 10 * time.Millisecond, Timeout: 500 * time.Millisecond}

// Freezer stops and continues the sandbox's processes with signals, so it needs no cgroup. Its zero value has stopped nothing.
//
// A parent stops before its children and continues after them. It therefore never sees a stopped child,
// on which a shell would move a job to the background, and sudo would suspend itself.
type Freezer struct {
	// stopped is in the order of the signals. It omits the processes that were stopped already, which Thaw leaves so.
	stopped []process
}

// Freeze stops the processes that listPIDs returns, except those that the guest may not signal.
func (f *Freezer) Freeze(ctx context.Context, listPIDs func() []int) error {
	visited := ProcessSet{}
	for ctx.Err() == nil { // a process may fork between a scan and its signal
		pids := slices.Compact(slices.Sorted(slices.Values(listPIDs())))
		if len(pids) == 0 {
			return nil
		}
		var pending []process
		liveCount := 0
		for _, p := range listProcesses() {
			if _, isListed := slices.BinarySearch(pids, p.pid); !isListed {
				continue
			}
			liveCount++
			if !visited.contains(p) {
				visited[p.pid] = p.startTime
				pending = append(pending, p)
			}
		}
		if liveCount == len(pids) && len(pending) == 0 { // one that has just exited may have forked first
			return nil
		}
		for _, generation := range groupByDepth(pending) {
			f.stopProcesses(ctx, generation)
		}
	}
	return ctx.Err()
}

// groupByDepth groups processes by the number of their ancestors that are among them.
func groupByDepth(processes []process) (generations [][]process) {
	parents := map[int]int{}
	for _, p := range processes {
		parents[p.pid] = p.parent
	}
	for _, p := range processes {
		depth := 0
		for pid := p.parent; depth < len(processes); pid = parents[pid] {
			if _, isMember := parents[pid]; !isMember {
				break
			}
			depth++
		}
		for len(generations) <= depth {
			generations = append(generations, nil)
		}
		generations[depth] = append(generations[depth], p)
	}
	return generations
}

// stopProcesses returns once processes have stopped.
func (f *Freezer) stopProcesses(ctx context.Context, processes []process) {
	var signalledPIDs []int
	for _, p := range processes {
		if !isStopped(p.pid) && unix.Kill(p.pid, unix.SIGSTOP) == nil {
			f.stopped = append(f.stopped, p)
			signalledPIDs = append(signalledPIDs, p.pid)
		}
	}
	stopPolling.WaitUntil(ctx, func() bool {
		signalledPIDs = slices.DeleteFunc(signalledPIDs, isStopped)
		return len(signalledPIDs) == 0
	})
}

// Thaw continues the processes that Freeze stopped.
func (f *Freezer) Thaw() {
	if len(f.stopped) == 0 {
		return
	}
	startTimes := ProcessSet{}
	for _, p := range listProcesses() {
		startTimes[p.pid] = p.startTime
	}
	for _, p := range slices.Backward(f.stopped) {
		if startTimes.contains(p) {
			_ = unix.Kill(p.pid, unix.SIGCONT)
		}
	}
	f.stopped = nil
}
