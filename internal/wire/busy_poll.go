package wire

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// busyPollDuration is about the CPU time that it costs to sleep and be woken, together with the guest's time for a small read.
	busyPollDuration = 70 * time.Microsecond
	// maxSkippedPolls bounds the calls that do not poll after a poll has timed out.
	maxSkippedPolls = 63
)

// busyPoller waits briefly for a reply without sleeping. It backs off exponentially while replies
// are slower than that, as they are for commands, or when the guest has no other core to run on.
type busyPoller struct {
	// backoff is how many calls will skip the poll after its next timeout, and skipCount how many still skip it after the last.
	backoff, skipCount int
}

// poll returns once socket is readable, or after busyPollDuration, or at once while it is backing off.
func (p *busyPoller) poll(socket *net.UnixConn) {
	if p.skipCount > 0 {
		p.skipCount--
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	var readyCount int
	_ = raw.Control(func(descriptor uintptr) { // the read that follows reports a closed socket
		events := []unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLIN}} //nolint:gosec // a descriptor fits
		for start := time.Now(); readyCount == 0 && time.Since(start) < busyPollDuration; {
			readyCount, _ = unix.Poll(events, 0)
		}
	})
	p.recordResult(readyCount > 0)
}

func (p *busyPoller) recordResult(isReadable bool) {
	if isReadable {
		p.backoff = 0
		return
	}
	p.skipCount = p.backoff
	p.backoff = min(2*p.backoff+1, maxSkippedPolls)
}
