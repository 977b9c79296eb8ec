package proc

import "golang.org/x/sys/unix"

// isStopped reports whether a process is stopped, or is gone.
func isStopped(pid int) bool {
	const stopped = 4 // SSTOP
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err != nil || info.Proc.P_stat == stopped
}
