package docker

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire/livemount"
)

// AddMounts implements backend.LiveMounter. The sandbox has no capability to mount, so a helper container that has
// it joins the sandbox's namespaces.
func (b *Backend) AddMounts(ctx context.Context, s *backend.Sandbox, mounts []livemount.Mount) error {
	return b.runBesideSandbox(ctx, s, nil, append([]string{"mount"}, livemount.FormatArgs(mounts)...)...)
}

// runBesideSandbox runs a command of the guest in a helper that is in the sandbox's PID namespace, and may join its others.
// The helper runs only the host's guest program, and the sandbox cannot trace it.
func (b *Backend) runBesideSandbox(ctx context.Context, s *backend.Sandbox, helperArgs []string, command ...string) error {
	state, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	args := append(buildRootArgs(), "--pid", "container:"+s.Name, "--security-opt", "apparmor=unconfined",
		"--cap-add", "SYS_ADMIN", "--cap-add", "SYS_CHROOT", "--cap-add", "SYS_PTRACE")
	args = append(args, helperArgs...)
	return b.withGuestHelper(ctx, s, state, state.Image.ID, args, command, func(e engine, id string) error {
		return e.runCommand(ctx, "start", "--attach", id)
	})
}
