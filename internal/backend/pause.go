package backend

import (
	"context"
	"time"
)

// Pauser is a Backend that can suspend a guest.
type Pauser interface {
	// Pause makes a Running sandbox Paused, which Start undoes. The guest has already stopped its other processes.
	Pause(context.Context, *Sandbox, Status) error
}

// Expirer is a Backend whose engine can remove a sandbox when this machine is gone.
type Expirer interface {
	// SetDeadline has the engine delete the sandbox and its files soon after deadline, or never if that is zero.
	// It is called after each start of a sandbox that has a deadline, and does nothing for one that has never started.
	SetDeadline(ctx context.Context, s *Sandbox, deadline time.Time) error
}
