package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/reserve"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot/layer"
)

const (
	// listedSandboxCount is how many of the largest sandboxes get a finding of their own.
	listedSandboxCount = 10
	lowDiskSpaceBytes  = 2 << 30
)

func checkDisk(ctx context.Context, profile sandbox.Profile, records []*store.Record) (findings []Finding) {
	settings := profile.Config
	var totalBytes int64
	for _, record := range records {
		finding := describeSandboxDisk(ctx, profile, record)
		findings = append(findings, finding)
		totalBytes += finding.Bytes
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Bytes, a.Bytes) })
	findings = findings[:min(len(findings), listedSandboxCount)]
	if len(records) > 1 {
		text := fmt.Sprintf("all %d sandboxes, in %s", len(records), settings.SandboxDir())
		findings = append(findings, Finding{Level: OK, Area: areaDisk, Text: text, Bytes: totalBytes})
	}
	findings = append(findings, checkLayerStore(profile)...)
	if cacheDir, err := filepath.EvalSymlinks(settings.CacheDir()); err == nil {
		text := "the cache in " + settings.CacheDir() + ", which is safe to delete"
		findings = append(findings, Finding{Level: OK, Area: areaDisk, Text: text, Bytes: fstree.MeasureSize(cacheDir)})
	}
	if tasks, _ := planCleanup(ctx, profile, time.Now().Add(-getReapAge(settings))); len(tasks) > 0 {
		text := fmt.Sprintf("exited containers and leftovers of killed clients: %d", len(tasks))
		const fix = "`berth reap` clears them away, and loses nothing"
		findings = append(findings, Finding{Level: Warning, Area: areaSandboxes, Text: text, Fix: fix})
	}
	return append(findings, checkFreeSpace(settings.SandboxDir()))
}

// checkLayerStore measures the layers of images. Each other layer counts for one of the sandboxes that share it.
func checkLayerStore(profile sandbox.Profile) (findings []Finding) {
	layers := profile.NewHost(profile.Config).OpenLayerStore()
	leases, err := layers.ListLeases()
	if err != nil {
		text := fmt.Sprintf("no unused layer can be deleted: %v", err)
		findings = append(findings, Finding{Level: Warning, Area: areaDisk, Text: text, Fix: "restore that file, or delete its owner"})
	}
	var imageLayers []layer.ID
	for _, lease := range leases {
		if fstree.IsWithin(lease.Path, layers.HoldersDir()) {
			imageLayers = append(imageLayers, lease.Layers...)
		}
	}
	if len(imageLayers) > 0 {
		text := "images and build steps, in " + layers.Dir()
		findings = append(findings, Finding{Level: OK, Area: areaDisk, Text: text, Bytes: layers.Size(imageLayers)})
	}
	return findings
}

func describeSandboxDisk(ctx context.Context, profile sandbox.Profile, record *store.Record) Finding {
	finding := Finding{Level: OK, Area: areaDisk, Text: fmt.Sprintf("sandbox %.60q", record.Sandbox.Task)}
	// checkBackends reports an engine's failure.
	finding.Bytes, _ = profile.NewClientOf(record.Identity).Inspector().MeasureDiskUsage(ctx, record)
	if snapshots, _ := profile.NewCatalog(record).List(); len(snapshots) > 0 {
		finding.Text += fmt.Sprintf(", with %d of its snapshots", len(snapshots))
	}
	if record.Phase == store.PhaseRemoved {
		finding.Text = "files kept from the removed " + finding.Text
	}
	if time.Since(record.LastUsed) > cacheRetention {
		finding.Level = Warning
		finding.Text += ", unused since " + record.LastUsed.Format(time.DateOnly)
		finding.Fix = "`berth prune` deletes it"
	}
	return finding
}

// checkFreeSpace measures the file system of dir, or of its nearest parent that exists.
func checkFreeSpace(dir string) Finding {
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	finding := Finding{Level: OK, Area: areaDisk, Text: "free for sandboxes", Bytes: reserve.GetFreeBytes(dir)}
	if finding.Bytes < lowDiskSpaceBytes {
		finding.Level = Warning
		finding.Fix = "`berth prune` deletes unused sandboxes, and terminal.sandbox_dir puts new ones elsewhere"
	}
	return finding
}
