package sandbox

import (
	"cmp"
	"fmt"

	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
)

// Inventory is what a sandbox's record says that it holds.
type Inventory struct {
	impact.Sandbox
	Task, Name string
	// StorageDir is the host directory of the persistent files, on a backend that stores them on this machine.
	StorageDir string

	profile Profile
	record  *store.Record
}

// GetProjectDir returns the directory that the sandbox mounts or has a copy of, or "".
func (i Inventory) GetProjectDir() string { return i.record.Identity.Mount }

// GetInventory describes the sandbox, even a removed one. It does not call the engine.
func (i Inspector) GetInventory() (Inventory, error) {
	record, err := i.client.Identity.ReadRecord()
	if record == nil {
		return Inventory{}, cmp.Or(err, i.client.Identity.NewNotFoundError())
	}
	profile, err := i.client.resolver.getProfile()
	if err != nil {
		return Inventory{}, err
	}
	inventory, err := profile.buildInventory(record)
	if err != nil {
		return Inventory{}, err
	}
	// Invalid settings are reported by the operation that applies them.
	if sandbox, err := i.client.resolver.resolve(record); err == nil {
		desiredSpec, err := sandbox.buildDesiredSpec(true)
		inventory.ImageChanges = err == nil && desiredSpec.Image != record.Sandbox.Spec.Image
	}
	return inventory, nil
}

// ListInventories describes every sandbox of the profile, removed ones included. It does not
// call an engine. An unreadable record is reported in the error, and hides no other.
func ListInventories(options Options) ([]Inventory, error) {
	profile, err := LoadProfile(options)
	if err != nil {
		return nil, err
	}
	records, firstErr := store.ListRecords(profile.Config)
	var inventories []Inventory
	for _, record := range records {
		inventory, err := profile.buildInventory(record)
		inventories = append(inventories, inventory)
		firstErr = cmp.Or(firstErr, err)
	}
	return inventories, firstErr
}

func (p Profile) buildInventory(record *store.Record) (Inventory, error) {
	spec := record.Sandbox.Spec
	spec.Guards = nil // they are inside the project's mount
	inventory := Inventory{Task: string(record.Task), Name: record.Sandbox.Name, StorageDir: record.Sandbox.PersistentDir}
	inventory.profile = p
	inventory.record = record
	driver, err := p.NewBackend(record.Backend)
	if err != nil {
		return inventory, err
	}
	inventory.Sandbox = impact.Sandbox{Capabilities: driver.Capabilities(spec), Removed: !record.Exists(), InMemory: spec.InMemory}
	_, inventory.SnapshotsHoldPackages = driver.(snapshot.Driver)
	for _, volume := range spec.Mounts("~") {
		if !volume.IsAgentMount() { // it holds none of the user's files
			inventory.Mounts = append(inventory.Mounts, impact.Mount{Source: volume.Source, Target: volume.Target})
		}
	}
	snapshots, err := listNamedSnapshots(record)
	if err != nil {
		return inventory, fmt.Errorf("list the snapshots of task %.80q: %w", record.Task, err)
	}
	for _, one := range snapshots {
		inventory.Snapshots = append(inventory.Snapshots, one.Name)
	}
	return inventory, nil
}
