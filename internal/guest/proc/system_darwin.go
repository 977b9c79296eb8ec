package proc

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// macOS has no subreapers, victim scores or limit on locks. Scopes rest on
// ancestry, sessions and start times.

func becomeSubreaper()   {}
func raiseOOMScore(int)  {}
func setTag(int, uint64) {}

func setOwnTag(uint64) (restore func()) { return func() {} }

func sharesAddressSpace(int, int) bool { return false }

func toProcessTime(t time.Time) int64 { return t.UnixMicro() }

func listProcesses() []process {
	const zombie = 5
	entries, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	var all []process
	for _, e := range entries {
		pid := int(e.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && e.Proc.P_stat != zombie && pid != os.Getpid() {
			all = append(all, process{pid: pid, parent: int(e.Eproc.Ppid), session: session, startTime: e.Proc.P_starttime.Nano() / 1000})
		}
	}
	return all
}

// handlesSIGTERM is false, since Darwin's process table cannot tell when a handler has blocked.
func handlesSIGTERM(int) bool { return false }

func isRunnable(int) bool { return false }
