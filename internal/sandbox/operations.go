package sandbox

import (
	"cmp"
	"context"

	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
)

// Operations takes the locks for the state transitions that users request. Package berth documents them.
type Operations struct{ client *Client }

// Stop kills the sandbox's processes.
func (o Operations) Stop(ctx context.Context) error {
	return o.runDestructive(ctx, o.withMachine, func(machine *Machine) error {
		o.client.closeSession()
		if err := machine.clearPause(); err != nil {
			return err
		}
		return machine.stopInstance(ctx)
	})
}

// StopIfIdle is Stop for a sandbox that has no call or process of any client. It leaves any other running.
func (o Operations) StopIfIdle(ctx context.Context) error {
	return o.withMachine(ctx, func(machine *Machine) error {
		release, err := machine.HoldIfIdle(ctx)
		if release == nil {
			return err
		}
		defer release()
		return machine.stopInstance(ctx)
	})
}

func (m *Machine) stopInstance(ctx context.Context) error {
	if err := m.driver.Stop(ctx, &m.Sandbox); err != nil {
		return err
	}
	getMasterDir(m.Identity).WaitUntilExited(ctx)
	m.client.Auditor.RecordLifecycle("stop")
	return nil
}

// Recreate applies the current settings, even those that loosen isolation.
func (o Operations) Recreate(ctx context.Context) error {
	return o.runDestructive(ctx, o.withMachine, func(machine *Machine) error {
		if err := machine.withSlot(ctx, func() error { return machine.recreate(ctx) }); err != nil {
			return err
		}
		o.client.closeSession()
		return nil
	})
}

// Reset starts the sandbox from its image again, and with purge empties its persistent files.
func (o Operations) Reset(ctx context.Context, purge bool) error {
	return o.runDestructive(ctx, o.withPendingMachine, func(machine *Machine) error {
		return machine.withSlot(ctx, func() error { return machine.reset(ctx, purge, o.client.closeSession) })
	})
}

// Remove deletes the sandbox, and leaves its persistent files and snapshots.
func (o Operations) Remove(ctx context.Context) error {
	return o.runDestructive(ctx, o.withPendingMachine, func(machine *Machine) error {
		o.client.closeSession()
		if err := machine.Remove(ctx); err != nil {
			return err
		}
		o.client.Auditor.RecordLifecycle("remove")
		return nil
	})
}

// Purge deletes the sandbox with its persistent files and snapshots, even if it was removed before.
func (o Operations) Purge(ctx context.Context) error {
	return o.runDestructive(ctx, o.withAnyMachine, func(machine *Machine) error {
		o.client.closeSession()
		return machine.Purge(ctx)
	})
}

// SaveSnapshot saves the sandbox under a new name.
func (o Operations) SaveSnapshot(ctx context.Context, name string) (saved snapshot.Info, err error) {
	if err := snapshot.ValidateName(name); err != nil {
		return saved, err
	}
	err = o.withMachine(ctx, func(machine *Machine) (err error) {
		saved, err = machine.saveNamedSnapshot(ctx, name)
		return err
	})
	return saved, err
}

// Restore replaces the sandbox with one of its snapshots, and starts it.
func (o Operations) Restore(ctx context.Context, name string) error {
	return o.runDestructive(ctx, o.withPendingMachine, func(machine *Machine) error {
		return machine.withSlot(ctx, func() error { return machine.restore(ctx, name, o.client.closeSession) })
	})
}

// DeleteSnapshot deletes a snapshot. A restore that is stuck on a full disk may need its space.
func (o Operations) DeleteSnapshot(ctx context.Context, name string) error {
	return o.runDestructive(ctx, o.withPendingMachine, func(machine *Machine) error { return machine.deleteSnapshot(ctx, name) })
}

// MoveTo moves the sandbox, or the files of a removed one, into another profile's baseDir.
func (o Operations) MoveTo(ctx context.Context, baseDir string) error {
	return o.withLock(ctx, func() error {
		machine, err := o.client.loadMachine(ctx)
		if machine == nil {
			return err
		}
		return machine.moveTo(ctx, baseDir)
	})
}

// IfUnlocked runs transition with the lock held, unless another process holds it or
// the record is gone. It completes no pending operation first.
func (o Operations) IfUnlocked(ctx context.Context, transition func(*Machine) (bool, error)) (bool, error) {
	unlock, err := o.client.Identity.TryLock(ctx)
	if unlock == nil {
		return false, err
	}
	defer unlock()
	machine, err := o.client.readMachine()
	if machine == nil {
		return false, err
	}
	return transition(machine)
}

func (o Operations) withLock(ctx context.Context, run func() error) error {
	unlock, err := o.client.Identity.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	getMasterDir(o.client.Identity).WaitUntilStarted(ctx) // an engine's exec that is starting can fail a stop or a pause
	return run()
}

// withMachine runs transition on a sandbox that exists, after completing its pending operation.
func (o Operations) withMachine(ctx context.Context, transition func(*Machine) error) error {
	return o.withLock(ctx, func() error {
		machine, err := o.client.loadMachine(ctx)
		if machine == nil || machine.Phase == store.PhaseRemoved {
			return cmp.Or(err, o.client.Identity.NewNotFoundError())
		}
		return transition(machine)
	})
}

// withPendingMachine is withMachine for a transition that supersedes a pending
// operation, and so must succeed even where that one cannot.
func (o Operations) withPendingMachine(ctx context.Context, transition func(*Machine) error) error {
	return o.withAnyMachine(ctx, func(machine *Machine) error {
		if !machine.Exists() {
			return o.client.Identity.NewNotFoundError()
		}
		return transition(machine)
	})
}

// withAnyMachine runs transition on a record in any phase.
func (o Operations) withAnyMachine(ctx context.Context, transition func(*Machine) error) error {
	return o.withLock(ctx, func() error {
		machine, err := o.client.readMachine()
		if machine == nil {
			return cmp.Or(err, o.client.Identity.NewNotFoundError())
		}
		return transition(machine)
	})
}

// machineRunner is one of the methods that lock a sandbox and run a transition on it.
type machineRunner func(context.Context, func(*Machine) error) error

// runDestructive is for a transition that ends processes or deletes files. The client's other goroutines cannot attach meanwhile.
func (o Operations) runDestructive(ctx context.Context, run machineRunner, transition func(*Machine) error) error {
	if err := o.client.CheckFallback(); err != nil {
		return err
	}
	unlock, err := o.client.lockAttach(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return run(ctx, transition)
}
