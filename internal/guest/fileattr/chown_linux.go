package fileattr

import (
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/supervisor"
)

// NewChownHandler returns the supervisor.Handler of ChownSyscalls, which succeed with no effect on the mount at projectDir.
// Otherwise tar and the like, run as root, would give the project's files subordinate ids that the host's user cannot delete.
//
// It prevents accidents, and enforces nothing.
func NewChownHandler(projectDir string) supervisor.Handler {
	return func(call supervisor.Call) {
		fd, err := openTarget(call, decodeCall(call))
		if err != nil {
			call.Continue()
			return
		}
		defer func() { _ = unix.Close(fd) }()
		if isOnMountOf(fd, projectDir) {
			call.Return(0)
		} else {
			call.Continue()
		}
	}
}
