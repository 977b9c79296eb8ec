package berth

import (
	"context"

	"github.com/berth/berth/internal/sandbox"
)

// Stop kills the sandbox's processes. Its files, packages and shell state stay,
// and the next call starts it again.
func (s *Sandbox) Stop(ctx context.Context) error { return s.client.Operations().Stop(ctx) }

// Recreate rebuilds the sandbox with the current settings and this client's
// options, whether or not they loosen its isolation. It kills all processes. Its files,
// packages and shell state stay, unless Info.KeepsPackages is false.
//
// A new image starts with new shells and none of the old packages. The old
// sandbox is first saved as a snapshot, which a notice names.
func (s *Sandbox) Recreate(ctx context.Context) error { return s.client.Operations().Recreate(ctx) }

// ResetOptions adjust Reset.
type ResetOptions struct {
	// Purge also empties /workspace and the home directory.
	Purge bool
}

// Reset starts the sandbox from its image again, with the current settings, new
// shells and no processes. It keeps /workspace, the home directory and the snapshots.
func (s *Sandbox) Reset(ctx context.Context, o ResetOptions) error {
	return s.client.Operations().Reset(ctx, o.Purge)
}

// RemoveOptions adjust Remove.
type RemoveOptions struct {
	// Purge also deletes /workspace, the home directory and the snapshots.
	Purge bool
}

// Remove deletes the sandbox. It keeps /workspace, the home directory and the
// snapshots for the task's next sandbox.
func (s *Sandbox) Remove(ctx context.Context, o RemoveOptions) error {
	if o.Purge {
		return s.client.Operations().Purge(ctx)
	}
	return s.client.Operations().Remove(ctx)
}

// Purge deletes a sandbox with its persistent files and snapshots, even if the sandbox
// itself was removed before.
//
// Once the sandbox of Dir's project is gone, the options may select another one of the task. Purge then fails with
// ErrNoSandbox, as do the methods of [Find]'s result that delete or stop. Options.NoProject selects that one explicitly.
func Purge(ctx context.Context, o Options) error {
	client, err := sandbox.LoadClient(sandbox.Options(o), sandbox.ExistingOnly)
	if err != nil {
		return err
	}
	return client.Operations().Purge(ctx)
}
