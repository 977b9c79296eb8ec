package maintenance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// Unused is a sandbox, or the persistent files of a removed one, that Prune can delete.
type Unused struct {
	Task     string        `json:"task"`
	Backend  string        `json:"backend"`
	State    backend.State `json:"state"`
	Name     string        `json:"name"`
	Mount    string        `json:"mount,omitempty"`
	LastUsed time.Time     `json:"last_used"`
	// Size is in bytes, as far as it could be measured.
	Size int64 `json:"size"`
}

// ListUnused lists the profile's sandboxes that no client has used for olderThan, and in
// which nothing is running. One whose engine cannot be queried is left out, and the error
// says why. If the options name a task, only that task's sandboxes are listed.
func ListUnused(ctx context.Context, profile sandbox.Profile, olderThan time.Duration) ([]Unused, error) {
	records, firstErr := store.ListRecords(profile.Config)
	unused := []Unused{}
	for _, record := range records {
		isSelected := profile.Options.Task == "" || profile.Options.Task == record.Identity.Task
		isTransient := record.Sandbox.Private || record.Phase == store.PhaseForking
		if !isSelected || isTransient || time.Since(record.LastUsed) <= olderThan || record.HasPrivateSandboxes() {
			continue
		}
		inspector := profile.NewClientOf(record.Identity).Inspector()
		summary, err := inspector.DescribeRecord(ctx, record)
		var activity wire.ActivityResult
		if err == nil && summary.State == backend.Running {
			activity, err = inspector.QueryActivity(ctx, wire.ActivityRequest{})
		}
		firstErr = cmp.Or(firstErr, err)
		if err != nil || activity.Busy || summary.State == backend.Paused {
			continue
		}
		size, _ := inspector.MeasureDiskUsage(ctx, record) // what it could count
		unused = append(unused, Unused{
			Task: summary.Task, Backend: summary.Backend, State: summary.State, Name: summary.Name,
			Mount: summary.Mount, LastUsed: summary.LastUsed, Size: size,
		})
	}
	slices.SortFunc(unused, func(a, b Unused) int { return a.LastUsed.Compare(b.LastUsed) })
	return unused, firstErr
}

// Prune deletes sandboxes that ListUnused returned, with their files and snapshots, and
// returns those that it deleted. It skips one that has been used since it was listed.
func Prune(ctx context.Context, profile sandbox.Profile, candidates []Unused) ([]Unused, error) {
	records, firstErr := store.ListRecords(profile.Config)
	pruned := []Unused{}
	for _, candidate := range candidates {
		i := slices.IndexFunc(records, func(record *store.Record) bool { return record.Sandbox.Name == candidate.Name })
		if i < 0 {
			continue
		}
		isPurged, err := profile.NewClientOf(records[i].Identity).Operations().IfUnlocked(ctx, func(machine *sandbox.Machine) (bool, error) {
			return purgeIfUnusedSince(ctx, machine, candidate.LastUsed)
		})
		firstErr = cmp.Or(firstErr, err)
		if isPurged && err == nil {
			pruned = append(pruned, candidate)
		}
	}
	return pruned, firstErr
}

func purgeIfUnusedSince(ctx context.Context, machine *sandbox.Machine, lastUsed time.Time) (bool, error) {
	if machine.HasPrivateSandboxes() {
		return false, nil
	}
	release, err := machine.HoldIfIdle(ctx)
	if release == nil {
		return false, err
	}
	defer release()
	// A call needs no lock, so the record is read again once none can begin.
	if current, err := machine.Identity.ReadRecord(); current == nil || !current.LastUsed.Equal(lastUsed) {
		return false, err
	}
	return true, machine.Purge(ctx)
}
