package cloud

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// StopGuest implements backend.GuestStopper. The machine runs on, so the service need not save its disk.
func (b *Backend) StopGuest(ctx context.Context, s *backend.Sandbox) error {
	machine, _, err := b.loadMachine(s)
	if err != nil {
		return err
	}
	status, err := b.service.Find(ctx, machine)
	if err != nil || status.State != backend.Running {
		return err
	}
	guest, err := b.newResident(ctx, machine)
	if err != nil {
		return err
	}
	return guest.Stop(ctx, "")
}
