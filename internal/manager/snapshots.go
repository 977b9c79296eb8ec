package manager

import (
	"context"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
)

// SavedSnapshot is the result of SaveSnapshot.
type SavedSnapshot struct {
	berth.Snapshot
	ExcludedMounts []impact.Mount `json:"excluded_mounts,omitempty" doc:"The sandbox's mounts, which are not in the snapshot."`
}

// RestoredSnapshot is the result of RestoreSnapshot.
type RestoredSnapshot struct {
	ExcludedMounts []impact.Mount `json:"excluded_mounts,omitempty" doc:"The sandbox's mounts, which were not restored."`
}

// SaveSnapshot saves the sandbox of client, which options select.
func SaveSnapshot(ctx context.Context, client *berth.Sandbox, options berth.Options, name string) (SavedSnapshot, error) {
	snapshot, err := client.Snapshot(ctx, name)
	if err != nil {
		return SavedSnapshot{}, err
	}
	inventory, err := loadInventory(options)
	return SavedSnapshot{Snapshot: snapshot, ExcludedMounts: inventory.Mounts}, err
}

// RestoreSnapshot restores the sandbox of client, which options select.
func RestoreSnapshot(ctx context.Context, client *berth.Sandbox, options berth.Options, name string) (RestoredSnapshot, error) {
	if err := client.Restore(ctx, name); err != nil {
		return RestoredSnapshot{}, err
	}
	inventory, err := loadInventory(options)
	return RestoredSnapshot{ExcludedMounts: inventory.Mounts}, err
}
