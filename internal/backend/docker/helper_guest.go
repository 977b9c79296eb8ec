package docker

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// withGuestHelper is withHelper for a command of this version's guest. A running sandbox keeps
// the guest that it started with, which may lack the command, so the helper's is in a subdirectory of its BinDir.
func (b *Backend) withGuestHelper(
	ctx context.Context, s *backend.Sandbox, state driverState, image string, args, command []string, run func(e engine, id string) error,
) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	guestOwner := *s
	guestOwner.Dir = filepath.Join(s.Dir, backend.BinDir)
	if err := fstree.MakeDir(guestOwner.Dir); err != nil {
		return err
	}
	if err := b.installGuest(ctx, &guestOwner, state); err != nil {
		return err
	}
	if !state.RemoteEngine {
		binDir := config.Volume{Source: filepath.Join(guestOwner.Dir, backend.BinDir), Target: filepath.Dir(backend.GuestPath), ReadOnly: true}
		args = slices.Concat(args, buildMountArgs(binDir))
	}
	return e.withHelper(ctx, s, image, args, func(id string) error {
		if state.RemoteEngine {
			if err := e.copyGuest(ctx, &guestOwner, id); err != nil {
				return err
			}
		}
		return run(e, id)
	}, command...)
}
