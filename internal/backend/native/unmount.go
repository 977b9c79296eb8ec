package native

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/detach"
)

// unmountDelay keeps the sync of an unmount from slowing the fsync calls of the operation that stopped the sandbox.
const unmountDelay = 250 * time.Millisecond

// deferUnmount keeps a running guest's mounts until release has been called, and unmountDelay has passed or this process has exited.
//
// Unmounting an overlay syncs the whole underlying file system, and the last process with a reference to the mount
// waits for that. So a detached process takes a reference. If it cannot, stopping the guest is only slower.
func (b *Backend) deferUnmount(s *backend.Sandbox) (release func()) {
	release = func() {}
	guest, _ := b.FindProcess(s) // Stop reports the error
	if guest == nil {
		return release
	}
	defer func() { _ = guest.Release() }()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", guest.Pid))
	if err != nil {
		return release
	}
	defer func() { _ = namespace.Close() }()
	// It exits when its stdin ends, and starts in a fifth of the time of a Go program.
	holder := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", "read line", "berth-unmount"}, Env: []string{}, ExtraFiles: []*os.File{namespace},
	}
	stdin, err := holder.StdinPipe()
	if err != nil || detach.Start(holder) != nil {
		return release
	}
	return func() { time.AfterFunc(unmountDelay, func() { _ = stdin.Close() }) }
}
