package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// EnsureFork creates the sandbox that target selects as a fork of a snapshot of the one that source selects,
// unless it exists. Unlike with Fork, target may have settings and a mounted directory of its own.
func EnsureFork(ctx context.Context, source Options, snapshotName string, target Options) error {
	fork, err := LoadClient(target, ExistingOnly)
	if err != nil {
		return err
	}
	defer func() { _ = fork.Close() }()
	if _, err := fork.Identity.ReadExisting(); !errors.Is(err, store.ErrNoSandbox) {
		return err
	}
	parent, err := LoadClient(source, ExistingOnly)
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	record, err := parent.Identity.ReadExisting()
	switch {
	case err != nil:
		return err
	case record.Sandbox.Spec.InMemory:
		return wire.Errorf(wire.Invalid, "the sandbox of task %.80q has its workspace in memory", parent.Identity.Task)
	case record.Sandbox.Spec.HasMountAt(backend.Workspace) && fork.Identity.Mount != "":
		return fmt.Errorf("the sandbox of task %.80q has a volume at %s, where %s belongs",
			parent.Identity.Task, backend.Workspace, fork.Identity.Mount)
	}
	options := ForkOptions{Snapshot: snapshotName, TTL: NoTTL} // a board decides when its tasks end
	batch := &forkBatch{parent: parent.Operations(), options: options, forks: []*pendingFork{{client: fork}}}
	return batch.create(ctx, fork.resolver.overrides)
}
