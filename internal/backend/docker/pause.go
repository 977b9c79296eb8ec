package docker

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// Pause implements backend.Pauser.
func (b *Backend) Pause(ctx context.Context, _ *backend.Sandbox, status backend.Status) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	return e.runCommand(ctx, "pause", status.ID)
}
