package backend

import (
	"context"

	"github.com/berth/berth/internal/wire/livemount"
)

// LiveMounter is a Backend that can add mounts to a running sandbox. Only its mounted projects are guarded.
type LiveMounter interface {
	// AddMounts makes the mounts in order. They last until the sandbox stops.
	AddMounts(context.Context, *Sandbox, []livemount.Mount) error
}
