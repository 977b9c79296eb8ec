package berth

import (
	"context"
	"time"
)

// Snapshot is a saved copy of a sandbox's files, packages and shell state. It
// holds no processes, none of the user's own mounts and no forwarded values.
//
// On backends other than docker and native, the files are only /workspace and the home
// directory, or on ssh the task's directory. The local backend has no snapshots.
type Snapshot struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Image   string    `json:"image,omitempty"`
	// Size is the bytes that saving it added on the host. An engine holds its packages besides.
	Size int64 `json:"size"`
}

// Snapshot saves the sandbox under a name that it has not used, or fails with
// ErrExists. Processes resume afterwards; calls that arrive meanwhile wait.
func (s *Sandbox) Snapshot(ctx context.Context, name string) (Snapshot, error) {
	saved, err := s.client.Operations().SaveSnapshot(ctx, name)
	return Snapshot(saved), err
}

// Snapshots lists the sandbox's snapshots, oldest first. It does not start the sandbox.
func (s *Sandbox) Snapshots(context.Context) ([]Snapshot, error) {
	all, err := s.client.Inspector().ListSnapshots()
	listed := make([]Snapshot, len(all))
	for i, one := range all {
		listed[i] = Snapshot(one)
	}
	return listed, err
}

// Restore kills the sandbox's processes, and replaces its files, packages and shell
// state with a snapshot's. The snapshot stays. An unknown name is ErrNotFound.
func (s *Sandbox) Restore(ctx context.Context, name string) error {
	return s.client.Operations().Restore(ctx, name)
}

// DeleteSnapshot deletes a snapshot. An unknown name is ErrNotFound.
func (s *Sandbox) DeleteSnapshot(ctx context.Context, name string) error {
	return s.client.Operations().DeleteSnapshot(ctx, name)
}
