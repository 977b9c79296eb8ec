// Package maintenance works on all the sandboxes of a profile: it reaps, prunes,
// diagnoses, moves and deletes them.
package maintenance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

// ReapOptions adjust Reap.
type ReapOptions struct {
	// DryRun only reports what would be done.
	DryRun bool
	// OlderThan is how long a container must have been exited. It defaults to
	// twice lifetime_seconds, and to two minutes at least.
	OlderThan time.Duration
}

// The values of Reaped.Action.
const (
	actionPark   = "park"
	actionRemove = "remove"
)

// Reaped is something that the reaper cleaned up, or would.
type Reaped struct {
	// Action is "park" for a sandbox that the next call restores, else "remove".
	Action string `json:"action"`
	// What is "sandbox", "private sandbox", "expired sandbox", "unfinished fork", "helper" or "container without a record".
	What string `json:"what"`
	Task string `json:"task,omitempty"`
	// Name is the engine's.
	Name string `json:"name"`
	// Error is why it is still there, if it is.
	Error string `json:"error,omitempty"`
}

// cleanupTask is one thing for the reaper to do.
type cleanupTask struct {
	Reaped
	// run reports whether the task was still necessary.
	run func(context.Context) (bool, error)
}

// Reap cleans up what the profile's sandboxes have left: containers that exited long
// ago, and operations that killed clients had begun. It loses nothing, since it parks
// a persistent sandbox. A failure is reported, and does not stop the rest.
func Reap(ctx context.Context, profile sandbox.Profile, options ReapOptions) ([]Reaped, error) {
	cutoff := time.Now().Add(-cmp.Or(options.OlderThan, getReapAge(profile.Config)))
	tasks, firstErr := planCleanup(ctx, profile, cutoff)
	reaped := []Reaped{}
	for _, task := range tasks {
		if !options.DryRun {
			wasNecessary, err := task.run(ctx)
			firstErr = cmp.Or(firstErr, err)
			if err != nil {
				task.Error = err.Error()
			} else if !wasNecessary {
				continue
			}
		}
		reaped = append(reaped, task.Reaped)
	}
	if !options.DryRun {
		profile.EnsureExpirer()
		removeStaleFiles(ctx, profile)
	}
	return reaped, firstErr
}

func getReapAge(profile *config.Config) time.Duration {
	return 2 * time.Duration(min(max(60, profile.Terminal.LifetimeSeconds), 1<<31)) * time.Second
}

func planCleanup(ctx context.Context, profile sandbox.Profile, cutoff time.Time) (tasks []cleanupTask, firstErr error) {
	records, listErr := store.ListRecords(profile.Config)
	for _, record := range records {
		task, err := planAbandonedSandbox(ctx, profile.NewClientOf(record.Identity), record)
		firstErr = cmp.Or(firstErr, err)
		if task != nil {
			tasks = append(tasks, *task)
		}
	}
	for _, name := range profile.Backends.ListNames() {
		driver, _ := profile.NewBackend(name)
		sweeper, isSweeper := driver.(backend.Sweeper)
		mayHaveContainers, isRequired := classifyBackendUse(name, profile.Config, records)
		if !isSweeper || !mayHaveContainers {
			continue
		}
		containers, err := sweeper.ListContainers(ctx)
		if isRequired {
			firstErr = cmp.Or(firstErr, err)
		}
		for _, container := range containers {
			if decided := decideCleanup(container, records, cutoff, listErr == nil); decided != nil {
				tasks = append(tasks, cleanupTask{Reaped: decided.Reaped, run: func(ctx context.Context) (bool, error) {
					return cleanUpContainer(ctx, profile, sweeper, container, decided.owner, cutoff)
				}})
			}
		}
	}
	slices.SortStableFunc(tasks, func(a, b cleanupTask) int { return cmp.Compare(a.Name, b.Name) })
	return tasks, cmp.Or(firstErr, listErr)
}

// classifyBackendUse reports whether the profile may have left something on the named
// backend, and whether that must answer. An engine that no sandbox uses need not be installed.
func classifyBackendUse(name string, profile *config.Config, records []*store.Record) (mayHaveContainers, isRequired bool) {
	isRequired = profile.Terminal.Backend == name
	mayHaveContainers = isRequired || profile.Terminal.Backend == registry.Auto
	for _, record := range records {
		if record.Backend == name {
			mayHaveContainers = true
			isRequired = isRequired || record.Phase != store.PhaseRemoved
		}
	}
	return mayHaveContainers, isRequired
}

// decision is what to do with a container.
type decision struct {
	Reaped
	// owner is the record with the container's sandbox name, if there is one.
	owner *store.Record
}

// decideCleanup returns nil to leave container alone. Unless areAllRecordsRead is
// set, no container is known to lack a record.
func decideCleanup(container backend.ContainerInfo, records []*store.Record, cutoff time.Time, areAllRecordsRead bool) *decision {
	if !container.IsExpired(cutoff) {
		return nil
	}
	decided := &decision{Action: actionPark, What: "sandbox", Name: container.Name}
	if i := slices.IndexFunc(records, func(record *store.Record) bool { return record.Sandbox.Name == container.Owner }); i >= 0 {
		decided.owner = records[i]
		decided.Task = records[i].Sandbox.Task
	}
	instanceIndex := slices.IndexFunc(records, func(record *store.Record) bool { return record.Sandbox.InstanceID == container.InstanceID })
	switch {
	case container.InstanceID == "":
		decided.Action = actionRemove
		decided.What = "helper"
	case instanceIndex < 0 && areAllRecordsRead:
		decided.What = "container without a record"
	case instanceIndex < 0 || records[instanceIndex] != decided.owner: // someone's copy of a sandbox
		return nil
	case decided.owner.Sandbox.Private || decided.owner.Phase.IsPending(): // these have a task of their own
		return nil
	}
	return decided
}

// cleanUpContainer carries out a decision, which it checks again once it has the owner's lock.
func cleanUpContainer(
	ctx context.Context, profile sandbox.Profile, sweeper backend.Sweeper, container backend.ContainerInfo,
	owner *store.Record, cutoff time.Time,
) (bool, error) {
	if owner == nil {
		return true, sweeper.RemoveContainer(ctx, container)
	}
	client := profile.NewClientOf(owner.Identity)
	return client.Operations().IfUnlocked(ctx, func(machine *sandbox.Machine) (bool, error) {
		if machine.Sandbox.InstanceID != container.InstanceID {
			return true, sweeper.RemoveContainer(ctx, container)
		}
		if status, err := machine.FindStatus(ctx); err != nil || !status.IsExpired(cutoff) {
			return false, err
		}
		if machine.Phase == store.PhaseRemoved { // a killed creator's engine call outlasted the removal
			return true, machine.RemoveInstance(ctx, backend.GuestState)
		}
		if err := machine.Park(ctx); err != nil {
			return true, err
		}
		client.Auditor.RecordLifecycle("park")
		return true, nil
	})
}

// planAbandonedSandbox returns the task for a private sandbox whose client is gone, for an expired sandbox, or
// for a sandbox whose client was killed during an operation. For any other it returns nil.
func planAbandonedSandbox(ctx context.Context, client *sandbox.Client, record *store.Record) (*cleanupTask, error) {
	task := &cleanupTask{Action: actionPark, What: "sandbox", Task: record.Sandbox.Task, Name: record.Sandbox.Name}
	isAbandoned := func(machine *sandbox.Machine) (bool, error) { return machine.Phase.IsPending(), nil }
	cleanUp := (*sandbox.Machine).CompletePendingOperation
	switch {
	case record.Sandbox.Private:
		task.Action = actionRemove
		task.What = "private sandbox"
		cleanUp = (*sandbox.Machine).Remove
		isAbandoned = func(machine *sandbox.Machine) (bool, error) {
			status, err := machine.FindStatus(ctx)
			return err == nil && (status.State == backend.Absent || status.State == backend.Stopped), err
		}
	case record.IsExpired():
		task.Action = actionRemove
		task.What = "expired sandbox"
		cleanUp = (*sandbox.Machine).Purge
		isAbandoned = func(machine *sandbox.Machine) (bool, error) { return machine.IsExpired(), nil }
	case record.Phase == store.PhaseForking:
		task.Action = actionRemove
		task.What = "unfinished fork"
	case !record.Phase.IsPending():
		return nil, nil
	}
	if isNecessary, err := client.Operations().IfUnlocked(ctx, isAbandoned); !isNecessary {
		return nil, err
	}
	task.run = func(ctx context.Context) (bool, error) {
		return client.Operations().IfUnlocked(ctx, func(machine *sandbox.Machine) (bool, error) {
			if isStillNecessary, err := isAbandoned(machine); !isStillNecessary {
				return false, err
			}
			return true, cleanUp(machine, ctx)
		})
	}
	return task, nil
}
