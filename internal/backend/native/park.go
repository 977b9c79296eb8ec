package native

import (
	"context"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

// endInstance stops the sandbox and leaves it Absent, with all its trees. So parking it saves nothing.
func (b *Backend) endInstance(ctx context.Context, s *backend.Sandbox) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	return b.Guests.Remove(ctx, s, backend.Instance)
}

// Park implements backend.Parker.
func (b *Backend) Park(ctx context.Context, s *backend.Sandbox) error {
	if err := b.endInstance(ctx, s); err != nil {
		return err
	}
	return markParked(s)
}

func markParked(s *backend.Sandbox) error {
	f, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return err
	}
	f.Parked = true
	return s.SetDriverState(f)
}

// ListTmpfsDirs implements backend.Parker.
func (*Backend) ListTmpfsDirs(s *backend.Sandbox) (dirs []string) {
	for _, mount := range (plan{sandbox: s}).listMemoryMounts() {
		if wire.IsTemporaryDir(mount.Target) || slices.Contains([]string{backend.Workspace, home, "/home"}, mount.Target) {
			dirs = append(dirs, mount.Target)
		}
	}
	return dirs
}

// ValidateSpec implements backend.Backend. It pulls an image that the sandbox does not already have.
func (b *Backend) ValidateSpec(ctx context.Context, s *backend.Sandbox) error {
	if err := checkContainerSettings(s.Spec); err != nil {
		return err
	}
	if err := b.newPlan(s).validateVolumes(); err != nil {
		return err
	}
	state, _ := backend.DecodeDriverState[driverState](s) // Create rebuilds a damaged state
	if s.Spec.Image == "" || state.Image != nil && state.Image.Source == s.Spec.Image && !s.IsResetting {
		return nil
	}
	_, err := b.ensureImage(ctx, s.Spec.Image)
	return err
}
