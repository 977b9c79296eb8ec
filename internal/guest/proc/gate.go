package proc

import (
	"context"

	"github.com/berth/berth/internal/wire"
)

// Gate bounds the goroutines that may block in system calls, such as reads of
// regular files. Pipes, sockets and terminals do not block a thread.
type Gate chan struct{}

// NewGate returns the gate that ReserveThreads budgets for.
func NewGate() Gate { return make(Gate, blockingSlots) }

// Do runs fn when a slot is free. fn must not wait for a client, or call Do. Its panic is an error.
func (g Gate) Do(ctx context.Context, fn func() error) (err error) {
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-g }()
	defer wire.Recover(&err)
	return fn()
}
