package manager

import (
	"context"

	"github.com/berth/berth/internal/sandbox"
)

// ErrNotRunning is the error of a passive call that needs a running sandbox.
var ErrNotRunning = sandbox.ErrNotRunning

// WithPassiveAccess returns a context whose calls never start or resume a sandbox, and do not count as a use of it.
func WithPassiveAccess(ctx context.Context) context.Context { return sandbox.WithPassiveAccess(ctx) }
