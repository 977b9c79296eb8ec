package jobs

import "golang.org/x/sys/unix"

const (
	getTermiosRequest = unix.TIOCGETA
	// maxLinePart is below the 1,023 bytes that a terminal in canonical mode keeps of a line.
	maxLinePart = 1000
)
