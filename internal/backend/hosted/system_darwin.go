package hosted

import "golang.org/x/sys/unix"

func pidNamespace() string { return "" }

func isSuspended(pid int) bool {
	const stopped = 4 // SSTOP
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == stopped
}

func isExiting(int) bool { return false }
