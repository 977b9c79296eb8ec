package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// getSourceOptions selects the sandbox of task in a profile, whatever the caller's directory is.
func getSourceOptions(home config.Home, task string) berth.Options {
	return berth.Options{Home: home.Root, Profile: home.Profile, Task: task, Settings: map[string]string{config.KeyMountCwd: "false"}}
}

// CheckSnapshot returns berth.ErrNotFound unless the profile has the snapshot that reference, TASK:NAME, names.
func CheckSnapshot(ctx context.Context, home config.Home, reference string) error {
	task, name, err := kanban.ParseSnapshot(reference)
	if err != nil {
		return err
	}
	source, err := berth.Find(getSourceOptions(home, task))
	if errors.Is(err, berth.ErrNoSandbox) {
		return wire.Errorf(wire.NotFound, "profile %s has no sandbox for the task %.80q", home.Profile, task)
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	snapshots, err := source.Snapshots(ctx)
	if err == nil && !slices.ContainsFunc(snapshots, func(snapshot berth.Snapshot) bool { return snapshot.Name == name }) {
		return wire.Errorf(wire.NotFound, "the task %.80q of profile %s has no snapshot %.80q", task, home.Profile, name)
	}
	return err
}

// forkSnapshot creates the task's sandbox from its snapshot, if it has one and no sandbox yet. An orchestrator
// or a reviewer gets the snapshot only if its own profile has it.
func (w *Worker) forkSnapshot(ctx context.Context) error {
	if w.Task.Snapshot == "" {
		return nil
	}
	task, name, err := kanban.ParseSnapshot(w.Task.Snapshot)
	if err != nil {
		return err
	}
	err = sandbox.EnsureFork(ctx, sandbox.Options(getSourceOptions(w.getHome(), task)), name, sandbox.Options(w.getSandboxOptions()))
	isMissing := errors.Is(err, berth.ErrNoSandbox) || errors.Is(err, berth.ErrNotFound)
	if err == nil || isMissing && w.Run.ClaimedFrom != kanban.Ready {
		return nil
	}
	return fmt.Errorf("cannot fork the snapshot %s in profile %s: %w", w.Task.Snapshot, w.Run.Profile, err)
}
