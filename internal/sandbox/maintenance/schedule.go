package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/sandbox"
)

// hasStartedReaper is set once this process has started the reaper by itself.
var hasStartedReaper atomic.Bool

// StartReaperIfDue starts the reaper if a sweep is due, and does not wait for it.
func StartReaperIfDue(profile sandbox.Profile) {
	settings := profile.Config
	if !settings.Terminal.OrphanReaper || hasStartedReaper.Load() || !claimSweep(settings) || hasStartedReaper.Swap(true) {
		return
	}
	if profile.Options.ReapWith == "" {
		go func() {
			// The caller's options, such as NoConfig, are not for the profile's other sandboxes.
			if plain, err := sandbox.LoadProfile(sandbox.Options{Home: settings.Root, Profile: settings.Profile}); err == nil {
				_, _ = Reap(context.Background(), plain, ReapOptions{})
			}
		}()
		return
	}
	reaper := exec.Command(profile.Options.ReapWith, "reap", "--profile", settings.Profile) //nolint:gosec // the caller names its own program
	reaper.Env = append(os.Environ(), "BERTH_HOME="+settings.Root)
	_ = detach.Start(reaper) // the next sweep does its work
}

// claimSweep reports whether a sweep is due, and if so notes that one has begun. The
// modification time of a file in the cache tells every process when the last one did.
func claimSweep(profile *config.Config) bool {
	path := getReapStampPath(profile)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(profile.CacheDir(), 0o700) == nil {
		_ = os.WriteFile(path, nil, 0o600) // nothing is old enough yet
	}
	return err == nil && time.Since(info.ModTime()).Abs() >= getReapAge(profile) && os.Chtimes(path, time.Time{}, time.Now()) == nil
}

func getReapStampPath(profile *config.Config) string {
	return filepath.Join(profile.CacheDir(), "reaped-"+profile.Profile)
}
