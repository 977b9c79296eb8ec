package native

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire/livemount"
)

// AddMounts implements backend.LiveMounter.
func (*Backend) AddMounts(_ context.Context, s *backend.Sandbox, mounts []livemount.Mount) error {
	return s.AddMountsOnHost(mounts)
}
