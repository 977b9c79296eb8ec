package proc

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of start times in /proc, which is fixed by the kernel's ABI.
const tick = 10 * time.Millisecond

func becomeSubreaper() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// raiseOOMScore has the out-of-memory killer take any child before the guest.
// Lowering the guest's own score would need a capability.
func raiseOOMScore(pid int) {
	_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte("1000"), 0)
}

// setTag fails if the child lowered its hard limit. Ancestry is then the only criterion.
func setTag(pid int, tag uint64) {
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: tag, Max: unix.RLIM_INFINITY}, nil)
}

// setOwnTag tags this process, and so the children that it starts, until restore is called.
func setOwnTag(tag uint64) (restore func()) {
	var original unix.Rlimit
	if unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: tag, Max: unix.RLIM_INFINITY}, &original) != nil {
		return func() {}
	}
	return func() { _ = unix.Prlimit(0, unix.RLIMIT_LOCKS, &original, nil) }
}

// sharesAddressSpace is false where the kernel lacks kcmp.
func sharesAddressSpace(pid, otherPID int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(pid), uintptr(otherPID), kcmpVM)
	return errno == 0 && order == 0
}

// handlesSIGTERM reports whether the process has a handler for SIGTERM.
func handlesSIGTERM(pid int) bool {
	_, rest, _ := bytes.Cut(readProcFile(pid, "status"), []byte("\nSigCgt:\t"))
	field, _, _ := bytes.Cut(rest, []byte("\n"))
	caughtSignals, _ := strconv.ParseUint(string(field), 16, 64) // it is 0 if the process has exited
	return caughtSignals&(1<<(unix.SIGTERM-1)) != 0
}

// isRunnable reports whether the process is running, or waits only for a CPU or the disk.
func isRunnable(pid int) bool {
	fields := readStatFields(pid)
	return len(fields) > 0 && (fields[0][0] == 'R' || fields[0][0] == 'D')
}

// toProcessTime converts a time to ticks since boot.
func toProcessTime(t time.Time) int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return int64((time.Duration(now.Nano()) - time.Since(t)) / tick)
}

// listProcesses skips zombies, and processes that end while it reads.
func listProcesses() []process {
	var all []process
	for _, pid := range listOtherPIDs() {
		fields := readStatFields(pid)
		const state, parent, session, threads, started = 0, 1, 3, 17, 19
		if len(fields) <= started || fields[state][0] == 'Z' && parseNumber(fields[threads]) <= 1 {
			continue
		}
		p := process{
			pid: pid, parent: int(parseNumber(fields[parent])), session: int(parseNumber(fields[session])),
			startTime: parseNumber(fields[started]),
		}
		if tag := parseNumberAfter(readProcFile(pid, "limits"), "Max file locks"); tag >= firstTag {
			p.tag = uint64(tag)
		}
		all = append(all, p)
	}
	return all
}
