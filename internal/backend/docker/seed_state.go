package docker

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// MarkSeeded implements backend.Seeder.
func (b *Backend) MarkSeeded(ctx context.Context, s *backend.Sandbox) error {
	state, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	state.Seeded = true
	return s.SetDriverState(state)
}
