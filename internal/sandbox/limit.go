package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
)

// withSlot runs a transition that may start the sandbox, unless that would exceed terminal.max_sandboxes.
func (m *Machine) withSlot(ctx context.Context, transition func() error) error {
	release, err := m.reserveSlots(ctx, []string{m.Sandbox.Dir})
	if err != nil {
		return err
	}
	defer release()
	return transition()
}

// reserveSlots makes the sandboxes with the directories dirs count towards the limit until release is called, by when
// they count by themselves or have failed. It never rejects sandboxes that count already.
func (s resolvedSandbox) reserveSlots(ctx context.Context, dirs []string) (release func(), err error) {
	limit := s.settings.Terminal.MaxSandboxes
	if limit == 0 {
		return func() {}, nil
	}
	slots, err := s.Identity.LockSlots()
	if err != nil {
		return nil, err
	}
	defer slots.Unlock()
	// Reservations are read first, so a sandbox that finishes starting meanwhile is found by its state.
	active, err := slots.ListReserved()
	if err != nil {
		return nil, err
	}
	if slots.CountDirectories()+len(active)+len(dirs) <= limit {
		return slots.Reserve(dirs)
	}
	for _, dir := range s.listActiveDirs(ctx) {
		active[dir] = true
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	addedCount := len(slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return active[dir] }))
	if addedCount > 0 && len(active)+addedCount > limit {
		return nil, fmt.Errorf("%w: %s is %d, with %d in use and %d more requested; retry once others have been stopped or removed",
			ErrSandboxLimit, config.KeyMaxSandboxes, limit, len(active), addedCount)
	}
	return slots.Reserve(dirs)
}

// listActiveDirs lists the sandboxes that have a guest or may have one, and the forks that start at their first use.
func (s resolvedSandbox) listActiveDirs(ctx context.Context) (dirs []string) {
	records, _ := store.ListRecords(s.settings) // a damaged record must not block the others
	records = slices.DeleteFunc(records, func(record *store.Record) bool { return !record.Exists() })
	summaries, _ := s.profile.summarizeRecords(ctx, records) // an Unknown one counts
	for _, summary := range summaries {
		if summary.isUnstarted || summary.engineState != backend.Absent && summary.engineState != backend.Stopped {
			dirs = append(dirs, summary.Dir)
		}
	}
	return dirs
}
