package worker

import "golang.org/x/sys/unix"

func listProcesses() (pids []int, err error) {
	processes, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	for index := range processes {
		pids = append(pids, int(processes[index].Proc.P_pid))
	}
	return pids, err
}

// readEnvironment returns a process's arguments and variables, each terminated by NUL.
func readEnvironment(pid int) ([]byte, error) { return unix.SysctlRaw("kern.procargs2", pid) }
