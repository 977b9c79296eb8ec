package proc

// isStopped reports whether a process is stopped by a signal, or is gone. A stop by a tracer is transient, and does not count.
func isStopped(pid int) bool {
	fields := readStatFields(pid)
	return len(fields) == 0 || fields[0][0] == 'T'
}
