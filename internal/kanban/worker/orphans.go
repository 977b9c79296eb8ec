package worker

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
)

// KillOrphans kills what is left on the host of a worker whose guest was killed.
// Nothing confines it there, so it would run on beside its successor. A job is a
// session of its own, which is known by the tag that its processes inherit.
func (w *Worker) KillOrphans(ctx context.Context) error {
	tag := []byte("\x00" + tagVariable + "=" + w.getProcessTag() + "\x00")
	own, _ := unix.Getsid(0)
	polling := backoff.Policy{Initial: 10 * time.Millisecond}
	for range polling.Attempts(ctx) {
		pids, err := listProcesses()
		if err != nil {
			return fmt.Errorf("list the host's processes: %w", err)
		}
		members := map[int][]int{}
		tagged := map[int]bool{}
		for _, pid := range pids {
			session, err := unix.Getsid(pid)
			if pid == 0 || err != nil || session == own || session == 0 {
				continue
			}
			members[session] = append(members[session], pid)
			if environ, _ := readEnvironment(pid); bytes.Contains(append([]byte{0}, environ...), tag) {
				tagged[session] = true
			}
		}
		if len(tagged) == 0 {
			return nil
		}
		for session := range tagged {
			for _, pid := range members[session] {
				// The handle is opened before the check, so that it cannot refer to a reused PID.
				if p, err := os.FindProcess(pid); err == nil {
					if currentSession, _ := unix.Getsid(pid); currentSession == session {
						_ = p.Kill()
					}
					_ = p.Release()
				}
			}
		}
	}
	return ctx.Err()
}
