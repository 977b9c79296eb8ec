package worker

import (
	"context"
	"errors"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox"
)

// OpenPersistentFiles attaches to the task's sandbox in the run's profile, and starts it. If the sandbox has been removed, it creates one
// around the kept files. release stops or removes it again. The error is berth.ErrNoSandbox if the profile has nothing of the task.
func (w *Worker) OpenPersistentFiles(ctx context.Context) (release func(), err error) {
	cleanupCtx := context.WithoutCancel(ctx)
	options := w.getSandboxOptions()
	if _, err := w.findSandbox(&w.sandbox, options); err == nil {
		if _, err := w.sandbox.Exec(ctx, berth.Command{Text: ":", Shell: ownShell}); err != nil {
			return nil, err
		}
		return func() { _ = w.sandbox.Stop(cleanupCtx) }, nil
	} else if !errors.Is(err, berth.ErrNoSandbox) {
		return nil, err
	}
	err = w.withResolvableOptions(options, func() error {
		client, err := sandbox.LoadClient(sandbox.Options(options), sandbox.ExistingOnly)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		record, err := client.Identity.ReadRecord()
		if err == nil && record == nil {
			return berth.ErrNoSandbox
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := w.loadLayout(); err != nil {
		return nil, err
	}
	if w.sandbox, err = berth.Open(ctx, w.getCreationOptions()); err != nil { // it runs no agent
		return nil, err
	}
	return func() { _ = w.sandbox.Remove(cleanupCtx, berth.RemoveOptions{}) }, nil
}
