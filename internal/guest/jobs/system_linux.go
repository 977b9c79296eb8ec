package jobs

import "golang.org/x/sys/unix"

const (
	getTermiosRequest = unix.TCGETS
	// maxLinePart is below the 4,095 bytes that a terminal in canonical mode keeps of a line.
	maxLinePart = 4000
)
