package hosted

import (
	"bytes"
	"os"
	"strconv"
)

func pidNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/pid")
	return name
}

// readProcessStat returns a process's state, kernel flags and number of threads, or zeros if it is gone.
func readProcessStat(pid int) (state byte, flags uint64, threads int) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	const stateField, flagsField, threadsField = 0, 6, 17
	if len(fields) <= threadsField {
		return 0, 0, 0
	}
	flags, _ = strconv.ParseUint(string(fields[flagsField]), 10, 64)
	threads, _ = strconv.Atoi(string(fields[threadsField]))
	return fields[stateField][0], flags, threads
}

func isSuspended(pid int) bool {
	state, _, _ := readProcessStat(pid)
	return state == 'T'
}

// isExiting reports whether a process has closed its files and not yet ended.
// PID 1 of a namespace stays so until every other process in it is gone.
func isExiting(pid int) bool {
	const pfExiting = 4
	state, flags, threads := readProcessStat(pid)
	return flags&pfExiting != 0 && (state != 'Z' || threads > 1)
}
