package maintenance

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
)

// cacheRetention is how long programs and images' files stay in the cache.
const cacheRetention = 30 * 24 * time.Hour

// removeStaleFiles deletes what holds no data: staged restores, incomplete snapshots, directories
// that never got a record, unleased layers, and old files in the cache. The next sweep retries what fails.
func removeStaleFiles(ctx context.Context, profile sandbox.Profile) {
	records, _ := store.ListRecords(profile.Config)
	for _, record := range records {
		snapshots, _ := profile.NewCatalog(record).List()
		if record.Staging == store.StagingNone && !slices.ContainsFunc(snapshots, (*snapshot.Snapshot).IsStale) {
			continue
		}
		_, _ = profile.NewClientOf(record.Identity).Operations().IfUnlocked(ctx, func(machine *sandbox.Machine) (bool, error) {
			_ = machine.CleanRestore(ctx)
			return true, machine.DeleteStaleSnapshots(ctx)
		})
	}
	store.RemoveStaleFiles(ctx, profile.Config)
	_, _ = profile.NewHost(profile.Config).OpenLayerStore().Collect(ctx)
	for _, path := range listStaleCacheFiles(profile.Config.CacheDir(), time.Now().Add(-cacheRetention)) {
		_ = os.RemoveAll(path)
	}
}

// listStaleCacheFiles lists the seeds older than cutoff, and the programs older than
// cutoff other than the newest for each platform.
func listStaleCacheFiles(cacheDir string, cutoff time.Time) (stalePaths []string) {
	for path, modTime := range readModTimes(filepath.Join(cacheDir, "seeds")) {
		if modTime.Before(cutoff) {
			stalePaths = append(stalePaths, path)
		}
	}
	programs := readModTimes(filepath.Join(cacheDir, "guests"))
	trimHash := func(path string) string { return path[:strings.LastIndexByte(path, '-')+1] }
	newestTimes := map[string]time.Time{}
	for path, modTime := range programs {
		if modTime.After(newestTimes[trimHash(path)]) {
			newestTimes[trimHash(path)] = modTime
		}
	}
	for path, modTime := range programs {
		if modTime.Before(cutoff) && modTime.Before(newestTimes[trimHash(path)]) {
			stalePaths = append(stalePaths, path)
		}
	}
	return stalePaths
}

// readModTimes returns the modification time of each entry of dir, by path.
func readModTimes(dir string) map[string]time.Time {
	modTimes := map[string]time.Time{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			modTimes[filepath.Join(dir, entry.Name())] = info.ModTime()
		}
	}
	return modTimes
}
