package manager

import (
	"context"
	"errors"
	"uuid"

	"github.com/berth/berth"
)

// WithTemporarySnapshot saves the sandbox of client, calls use with the snapshot's name, and deletes the snapshot.
func WithTemporarySnapshot(ctx context.Context, client *berth.Sandbox, use func(name string) error) error {
	name := "temporary-" + uuid.New().String()
	if _, err := client.Snapshot(ctx, name); err != nil {
		return err
	}
	useErr := use(name)
	err := client.DeleteSnapshot(context.WithoutCancel(ctx), name)
	if errors.Is(err, berth.ErrNoSandbox) { // its snapshots were removed with it
		return useErr
	}
	return errors.Join(useErr, err)
}
