package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
)

// Pause implements backend.Pauser. It needs neither a cgroup nor a privilege.
func (Guests) Pause(ctx context.Context, s *backend.Sandbox, _ backend.Status) error {
	guest, err := findGuestProcess(s)
	if guest == nil {
		return cmp.Or(err, errors.New("the sandbox's guest has exited"))
	}
	defer func() { _ = guest.Release() }()
	if err := guest.Signal(syscall.SIGSTOP); err != nil {
		return fmt.Errorf("stop the process %d: %w", guest.Pid, err)
	}
	polling := backoff.Policy{Initial: 100 * time.Microsecond, Max: 20 * time.Millisecond, Timeout: guestTimeout}
	for range polling.Attempts(ctx) {
		if isSuspended(guest.Pid) {
			return nil
		}
	}
	_ = guest.Signal(syscall.SIGCONT)
	return cmp.Or(ctx.Err(), fmt.Errorf("the process %d did not stop within %v", guest.Pid, guestTimeout))
}
