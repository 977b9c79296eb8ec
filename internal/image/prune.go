package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
)

// GetBuildCacheDir returns the directory of the build cache. Each lease below it is one step, and its modification time is its last use.
func (s *Store) GetBuildCacheDir() string { return filepath.Join(s.Layers.HoldersDir(), "build") }

// Usage says which images sandboxes and snapshots use.
type Usage struct {
	store  *Store
	leases []layer.Lease
}

// ReadUsage reads every lease of the layer store. If one is unreadable, it returns the usage by the others and an error.
func (s *Store) ReadUsage() (Usage, error) {
	leases, err := s.Layers.ListLeases()
	return Usage{store: s, leases: leases}, err
}

// IsInUse reports whether a sandbox or a snapshot has the layers of img.
func (u Usage) IsInUse(img Image) bool {
	return len(img.Layers) > 0 && slices.ContainsFunc(u.leases, func(lease layer.Lease) bool {
		return !fstree.IsBelow(lease.Path, u.store.Layers.HoldersDir()) && slices.Contains(lease.Layers, img.Layers[len(img.Layers)-1])
	})
}

// PruneOptions select what is pruned.
type PruneOptions struct {
	// IncludesNamed also selects images that have a name.
	IncludesNamed bool
	// OlderThan spares the images that were stored, and the build steps that were used, within this time.
	OlderThan time.Duration
}

// PrunePlan is what pruning deletes. A dry run and a real run share it.
type PrunePlan struct {
	// Records are images that no sandbox or snapshot uses.
	Records []Record
	// BuildStepCount is the number of cached build steps.
	BuildStepCount int
	// ByteCount is the disk space of the layers that nothing else needs.
	ByteCount int64
	// RetainedNamedCount is the number of unused images that are retained only because they have a name.
	RetainedNamedCount int

	store *Store
	// leaseFiles holds each selected lease as it was when it was selected.
	leaseFiles map[string]fs.FileInfo
}

// PlanPrune selects the unused images and the build cache.
func (s *Store) PlanPrune(options PruneOptions) (PrunePlan, error) {
	usage, err := s.ReadUsage()
	if err != nil {
		return PrunePlan{}, fmt.Errorf("find the images that are in use: %w", err)
	}
	plan := PrunePlan{store: s, leaseFiles: map[string]fs.FileInfo{}}
	isRetained := map[layer.ID]bool{}
	for _, lease := range usage.leases {
		info, err := os.Stat(lease.Path)
		if err == nil && time.Since(info.ModTime()) >= options.OlderThan && plan.selectLease(lease, usage, options) {
			plan.leaseFiles[lease.Path] = info
			continue
		}
		for _, id := range lease.Layers {
			isRetained[id] = true
		}
	}
	slices.SortFunc(plan.Records, func(a, b Record) int { return strings.Compare(a.Name, b.Name) })
	ids, err := s.Layers.ListLayers()
	plan.ByteCount = s.Layers.Size(slices.DeleteFunc(ids, func(id layer.ID) bool { return isRetained[id] }))
	return plan, err
}

// selectLease reports whether lease is to be deleted, and counts it in the plan.
func (p *PrunePlan) selectLease(lease layer.Lease, usage Usage, options PruneOptions) bool {
	if fstree.IsBelow(lease.Path, p.store.GetBuildCacheDir()) {
		p.BuildStepCount++
		return true
	}
	if !fstree.IsBelow(lease.Path, p.store.getRecordsDir()) {
		return false
	}
	record, err := readRecord(lease.Path)
	if err != nil || usage.IsInUse(record.Image) {
		return false
	}
	if record.Name != "" && !options.IncludesNamed {
		p.RetainedNamedCount++
		return false
	}
	p.Records = append(p.Records, record)
	return true
}

// Execute deletes the selected records and build steps, except for those that were replaced meanwhile, and then their layers.
func (p PrunePlan) Execute(ctx context.Context) error {
	for path, selected := range p.leaseFiles {
		if current, err := os.Stat(path); err != nil || !current.ModTime().Equal(selected.ModTime()) {
			continue
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("prune images: %w", err)
		}
	}
	_, err := p.store.Layers.Collect(ctx)
	return err
}
