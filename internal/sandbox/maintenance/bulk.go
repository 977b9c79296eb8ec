package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

// PurgeAll deletes every sandbox of a profile, with its persistent files and snapshots.
// A failure is reported, and does not stop the rest.
func PurgeAll(ctx context.Context, profile sandbox.Profile) (firstErr error) {
	// Private sandboxes go first, since the files that they share are deleted with the others.
	for _, isPrivate := range []bool{true, false} {
		records, err := store.ListRecords(profile.Config)
		firstErr = cmp.Or(firstErr, err)
		for _, record := range records {
			if record.Sandbox.Private == isPrivate {
				err := profile.NewClientOf(record.Identity).Operations().RemoveWithFiles(ctx)
				firstErr = cmp.Or(firstErr, err)
			}
		}
	}
	removeProfileDirs(profile.Config)
	return firstErr
}

// MoveAll gives every sandbox of a profile to newName, with its files, packages, shell
// state and snapshots. Processes end, and so do private sandboxes. It is called while
// the profile still has its old name, and may be called again after a failure.
func MoveAll(ctx context.Context, profile sandbox.Profile, newName string) error {
	newName, err := config.NormalizeSlug("profile", newName)
	if err != nil || newName == profile.Config.Profile {
		return err
	}
	for _, isPrivate := range []bool{true, false} {
		records, err := store.ListRecords(profile.Config)
		if err != nil {
			return err
		}
		for _, record := range records {
			operations := profile.NewClientOf(record.Identity).Operations()
			switch {
			case record.Sandbox.Private != isPrivate:
			case isPrivate:
				err = operations.Remove(ctx)
			default:
				err = operations.MoveTo(ctx, filepath.Join(filepath.Dir(record.Identity.BaseDir), newName))
			}
			if err != nil {
				return fmt.Errorf("cannot move the sandbox %.80q: %w", record.Sandbox.Task, err)
			}
		}
	}
	removeProfileDirs(profile.Config)
	return nil
}

// removeProfileDirs deletes the profile's directory of sandboxes if it is empty, and the reaper's stamp.
func removeProfileDirs(profile *config.Config) {
	if baseDir, err := config.RealPath(profile.SandboxDir()); err == nil {
		store.ExpiryIndex{Home: profile.Home, BaseDir: baseDir}.RemoveIfEmpty()
		_ = os.Remove(baseDir)
	}
	_ = os.Remove(getReapStampPath(profile))
}
