package proc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
)

// memberFinder lists the processes to terminate. Those in known stay members after their parents have died.
type memberFinder func(known ProcessSet) ProcessSet

// terminateProcesses sends SIGTERM to members, and SIGKILL to what find reports after grace.
// It polls, because the kernel reports only the deaths of direct children.
//
// Each signal takes effect as if it reached all of them at once, since they are stopped first. Otherwise a shell would report
// its child's death and run its next command, a pipeline's reader would take the writer's death for the end of its input,
// and a fork bomb would refill each slot that a kill frees. The exception is shells that handle SIGTERM, which get it first.
func terminateProcesses(members ProcessSet, find memberFinder, grace time.Duration, shells ...heldShell) {
	signaled := signalShellsFirst(shells, members, find, grace)
	stopMembers(members, signaled.excludeHandlerProcesses(find), time.Now().Add(killTimeout))
	// Children continue first, since the kernel sends SIGHUP to a stopped process group that its parent's exit orphans.
	for _, pid := range slices.Backward(sortByStartTime(members)) {
		if !slices.Contains(signaled.pids, pid) {
			_ = unix.Kill(pid, unix.SIGTERM)
		}
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	policy := backoff.Policy{Initial: time.Millisecond, Max: 50 * time.Millisecond, Timeout: grace}
	haveAllExited := func(attempt int) bool {
		if attempt > 0 {
			members = find(members)
		}
		return len(members) == 0
	}
	if grace > 0 { // a Timeout of 0 would be no limit
		for attempt := range policy.Attempts(context.Background()) {
			if haveAllExited(attempt) {
				return
			}
		}
	}
	policy.Timeout = killTimeout
	deadline := time.Now().Add(killTimeout)
	for attempt := range policy.Attempts(context.Background()) {
		if haveAllExited(attempt) {
			return
		}
		stopMembers(members, find, deadline)
		for _, pid := range sortByStartTime(members) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// terminateMatching is terminateProcesses for the processes that match, and their descendants.
func terminateMatching(matches func(process) bool, grace time.Duration, shells ...heldShell) {
	find := func(known ProcessSet) ProcessSet {
		return withDescendants(listProcesses(), func(p process) (member, inherited bool) { return matches(p) || known.contains(p), true })
	}
	terminateProcesses(find(nil), find, grace, shells...)
}

// stopMembers sends SIGSTOP to members, and until deadline to those that they fork meanwhile, which it adds to members.
// Parents stop first, so that none sees a stopped child.
func stopMembers(members ProcessSet, find memberFinder, deadline time.Time) {
	isStopping := map[int]bool{}
	for time.Now().Before(deadline) {
		earlierCount := len(isStopping)
		for _, pid := range sortByStartTime(members) {
			if !isStopping[pid] && unix.Kill(pid, unix.SIGSTOP) == nil {
				isStopping[pid] = true
			}
		}
		if len(isStopping) == earlierCount {
			break
		}
		maps.Copy(members, find(members))
	}
}

// sortByStartTime returns the PIDs of members, with each parent before its children.
func sortByStartTime(members ProcessSet) []int {
	return slices.SortedFunc(maps.Keys(members), func(a, b int) int {
		return cmp.Or(cmp.Compare(members[a], members[b]), comparePIDs(a, b))
	})
}

// comparePIDs orders the PIDs of one clock tick as they were allocated. Those are far apart only if the counter has wrapped.
func comparePIDs(a, b int) int {
	const maxDistance = 1 << 14 // half of the smallest default pid_max
	if max(a-b, b-a) > maxDistance {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}
