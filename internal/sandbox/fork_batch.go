package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// forkBatch creates forks of one snapshot: all of them, or none. It locks the parent and then each fork,
// and keeps the forks' locks until it has committed or deleted them.
type forkBatch struct {
	parent  Operations
	options ForkOptions
	forks   []*pendingFork
}

type pendingFork struct {
	client *Client
	// machine is nil until the fork may have files.
	machine *Machine
	unlock  func()
	// hasInstance means that copySnapshot has also created the instance, which has not booted.
	hasInstance bool
}

func newTaskInUseError(task string) error {
	return wire.Errorf(wire.Conflict, "the task %.80q already has a sandbox; choose another, or `berth rm` it", task)
}

// checkTasks rejects a task that is in use, without a lock. That also keeps two sandboxes that fork onto each other from deadlocking.
func (b *forkBatch) checkTasks() error {
	if _, err := b.parent.client.Identity.ReadExisting(); err != nil {
		return err
	}
	for _, fork := range b.forks {
		record, err := fork.client.Identity.ReadRecord()
		if err != nil {
			return err
		}
		if record.Exists() {
			return newTaskInUseError(fork.client.Identity.Task)
		}
		withoutProject := fork.client.Identity
		withoutProject.Mount = ""
		if _, err := withoutProject.ReadExisting(); err == nil && b.parent.client.hasProjectCopy() { // the fork would hide it
			return newTaskInUseError(fork.client.Identity.Task)
		}
	}
	return nil
}

// create makes the forks, with overrides added to the parent's stored settings.
func (b *forkBatch) create(ctx context.Context, overrides map[string]string) error {
	if err := b.checkTasks(); err != nil {
		return err
	}
	releaseSlots := func() {}
	defer func() { releaseSlots() }()
	defer b.unlockForks()
	err := b.parent.withMachine(ctx, func(parent *Machine) error {
		if err := parent.checkForkNetwork(overrides); err != nil {
			return err
		}
		release, err := parent.reserveSlots(ctx, b.listDirs())
		if err != nil {
			return err
		}
		releaseSlots = release
		return parent.withForkSource(ctx, b.options.Snapshot, func(source *snapshot.Snapshot) error {
			if err := b.lockForks(ctx); err != nil {
				return err
			}
			return b.forEach(ctx, b.forks, func(ctx context.Context, fork *pendingFork) (err error) {
				if fork.machine, err = fork.client.newForkMachine(parent.Record, source, overrides); err != nil {
					return err
				}
				if err := fork.machine.inheritMetadata(parent.Record, b.options); err != nil {
					fork.machine = nil
					return err
				}
				if spec := &fork.machine.Sandbox.Spec; spec.Copy == nil && !spec.HasMountAt(backend.Workspace) {
					spec.Project = fork.client.Identity.Mount
				}
				return fork.copySnapshot(ctx, source, fork == b.forks[0])
			})
		})
	})
	if err == nil {
		err = b.commit(ctx)
	}
	if err != nil {
		return b.rollBack(context.WithoutCancel(ctx), err)
	}
	for _, fork := range b.forks {
		b.parent.client.Auditor.RecordLifecycle("fork", fork.client.Identity.Task)
		fork.client.Auditor.RecordLifecycle("forked", b.parent.client.Identity.Task)
	}
	return nil
}

func (b *forkBatch) listDirs() (dirs []string) {
	for _, fork := range b.forks {
		dirs = append(dirs, fork.client.Identity.Dir())
	}
	return dirs
}

// restartTTL makes a fork's own TTL count from the end of the copy.
func (b *forkBatch) restartTTL(fork *pendingFork) {
	if b.options.TTL > 0 {
		fork.machine.Expiry.Restart()
	}
}

func (b *forkBatch) lockForks(ctx context.Context) error {
	for _, fork := range b.forks {
		notice, err := fork.client.Operations().FreeTask(ctx)
		if err != nil {
			return err
		}
		if notice != "" {
			b.parent.client.Notices.Add(notice)
		}
		if fork.unlock, err = fork.client.Identity.Lock(ctx); err != nil {
			return err
		}
		existing, err := fork.client.loadMachine(ctx)
		if err != nil {
			return err
		}
		if existing != nil {
			return newTaskInUseError(fork.client.Identity.Task)
		}
	}
	return nil
}

func (b *forkBatch) unlockForks() {
	var group errgroup.Group
	group.SetLimit(getForkConcurrency())
	for _, fork := range b.forks {
		if fork.unlock != nil {
			group.Go(func() error {
				fork.unlock()
				return nil
			})
		}
	}
	_ = group.Wait() // no function fails
}

// commit completes the forks, and makes them all visible in one step.
func (b *forkBatch) commit(ctx context.Context) error {
	if len(b.forks) == 1 { // whose record is enough
		return b.completeForks(ctx)
	}
	var marker store.ForkMarker
	for _, fork := range b.forks {
		if err := marker.AddFork(fork.machine.Record); err != nil {
			return err
		}
	}
	if err := b.completeForks(ctx); err != nil {
		return err
	}
	return marker.Commit()
}

// completeForks ends PhaseForking. The first fork always starts, which shows that the backend accepts
// its settings. The others start only if a start runs something, and otherwise at their first use.
func (b *forkBatch) completeForks(ctx context.Context) error {
	start := func(ctx context.Context, fork *pendingFork) error {
		if !fork.hasInstance {
			if _, err := fork.machine.createInstance(ctx); err != nil {
				return err
			}
		}
		b.restartTTL(fork)
		return fork.machine.bootAndDisconnect(ctx)
	}
	if err := b.forEach(ctx, b.forks[:1], start); err != nil || len(b.forks) == 1 {
		return err
	}
	first := b.forks[0].machine
	activity, err := queryActivity(ctx, first.resolvedSandbox, wire.ActivityRequest{})
	if err != nil {
		return err
	}
	if activity.HasServices || first.Sandbox.Spec.KeepEntrypoint {
		return b.forEach(ctx, b.forks[1:], start)
	}
	return b.forEach(ctx, b.forks[1:], func(_ context.Context, fork *pendingFork) error {
		fork.machine.Phase = store.PhaseParked
		fork.machine.IsUnstarted = true
		b.restartTTL(fork)
		return fork.machine.Save()
	})
}

// rollBack deletes the forks after cause, and adds to it what is left.
func (b *forkBatch) rollBack(ctx context.Context, cause error) error {
	var mu sync.Mutex
	var remainingTasks []string
	_ = b.forEach(ctx, b.forks, func(ctx context.Context, fork *pendingFork) error {
		if fork.machine == nil {
			return nil
		}
		var saveErr error
		if fork.machine.Phase != store.PhaseForking {
			fork.machine.Phase = store.PhaseForking
			saveErr = fork.machine.Save()
		}
		// After a failed deletion, the next holder of the lock deletes a fork that is stored in PhaseForking.
		if err := fork.machine.deleteAll(ctx); err != nil && saveErr != nil {
			mu.Lock()
			defer mu.Unlock()
			remainingTasks = append(remainingTasks, fork.client.Identity.Task)
		}
		return nil
	})
	switch {
	case remainingTasks != nil:
		return fmt.Errorf("%w; these forks could not be deleted: %s", cause, strings.Join(remainingTasks, ", "))
	case len(b.forks) > 1:
		return fmt.Errorf("%w; none of the %d forks was created", cause, len(b.forks))
	}
	return cause
}

// forEach runs action on forks concurrently, and starts no further one after a failure.
func (b *forkBatch) forEach(ctx context.Context, forks []*pendingFork, action func(context.Context, *pendingFork) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(getForkConcurrency())
	for _, fork := range forks {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err
			}
			// A failure cancels no action in progress, since an interrupted engine call could complete after the rollback.
			err := action(ctx, fork)
			if err != nil && len(b.forks) > 1 && !errors.Is(err, context.Canceled) {
				return fmt.Errorf("fork %.80q: %w", fork.client.Identity.Task, err)
			}
			return err
		})
	}
	return group.Wait()
}

// getForkConcurrency is above the number of cores, since a fork mostly waits for the disk or an engine.
func getForkConcurrency() int { return min(4*runtime.GOMAXPROCS(0), 16) }
