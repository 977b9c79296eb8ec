package docker

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot"
)

// A directory on the host is staged beside the old one and renamed. An engine cannot rename a volume, so staging
// extracts into a trial volume, which proves that the archive extracts and fits. The commit then deletes both the
// trial and the old volume, and extracts again.

func getTrialVolumePrefix(s *backend.Sandbox) string {
	return "berth-staged-" + strings.ToLower(s.InstanceID) + "-"
}

// listVolumeParts returns the volume of each part of saved that is not a directory on the host.
func listVolumeParts(s *backend.Sandbox, saved snapshotContents) map[string]string {
	volumes := map[string]string{}
	for _, part := range saved.Parts {
		if source := getPartSource(s, saved.DriverState, part); !filepath.IsAbs(source) {
			volumes[part] = source
		}
	}
	return volumes
}

// StageRestore implements snapshot.Driver.
func (b *Backend) StageRestore(ctx context.Context, s *backend.Sandbox, dir string) error {
	saved, err := readContents(dir)
	if err != nil {
		return err
	}
	e, err := b.engine()
	if err != nil {
		return err
	}
	sources, err := makeStagedDirs(s)
	if err != nil {
		return err
	}
	for part := range listVolumeParts(s, saved) {
		sources[part] = getTrialVolumePrefix(s) + part
	}
	var checks errgroup.Group // they run while the engine creates the helper
	checks.Go(func() error { return checkArchives(s, saved, dir) })
	checks.Go(func() error { return e.checkSnapshotImage(ctx, dir) })
	checks.Go(func() error {
		_, err := b.Find(ctx, s) // which fails if the commit could not remove the container
		return err
	})
	extractErr := b.extractParts(ctx, s, extraction{saved: saved, dir: dir, sources: sources, check: checks.Wait})
	if err := checks.Wait(); err != nil {
		return err
	}
	return extractErr
}

// makeStagedDirs creates the staged directory of each part that every sandbox has, and returns their paths by part.
func makeStagedDirs(s *backend.Sandbox) (stagedDirs map[string]string, err error) {
	stagedDirs = map[string]string{}
	for _, partDir := range s.SnapshotDirs() {
		if stagedDirs[filepath.Base(partDir)], err = fstree.MakeStagedDir(partDir); err != nil {
			return nil, err
		}
	}
	return stagedDirs, nil
}

// checkArchives fails if one of the snapshot's archives is damaged, or those for the host's disk do not fit on it.
func checkArchives(s *backend.Sandbox, saved snapshotContents, dir string) error {
	volumes := listVolumeParts(s, saved)
	var required snapshot.DiskUsage
	for _, part := range saved.Parts {
		usage, err := snapshot.MeasureArchive(filepath.Join(dir, part+".tar"))
		if err != nil {
			return err
		}
		if volumes[part] == "" {
			required = required.Add(usage)
		}
	}
	return snapshot.CheckFreeSpace(s.Dir, required)
}

func (e engine) checkSnapshotImage(ctx context.Context, dir string) error {
	names, err := e.listTags(ctx, snapshotRepository)
	if err == nil && !slices.Contains(names, getSnapshotImage(dir)) {
		return fmt.Errorf("the engine no longer has its image %s; its files are in %s", getSnapshotImage(dir), dir)
	}
	return err
}

// CommitRestore implements snapshot.Driver.
func (b *Backend) CommitRestore(ctx context.Context, s *backend.Sandbox, dir string) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	if err := b.replaceContainer(ctx, e, s, dir); err != nil {
		return err
	}
	saved, err := readContents(dir)
	if err != nil {
		return err
	}
	current, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return err
	}
	if err := fstree.CommitStagedDirs(s.SnapshotDirs()...); err != nil {
		return err
	}
	var obsolete []string
	if current.RemoteEngine || saved.DriverState.RemoteEngine {
		obsolete = listPersistentVolumes(s, backend.PersistentFiles)
	}
	volumes := listVolumeParts(s, saved)
	for part := range volumes {
		obsolete = append(obsolete, getTrialVolumePrefix(s)+part)
	}
	if err := e.removeVolumes(ctx, obsolete); err != nil {
		return err
	}
	if err := b.extractParts(ctx, s, extraction{saved: saved, dir: dir, sources: volumes}); err != nil {
		return err
	}
	saved.DriverState.Layered = true
	return s.SetDriverState(saved.DriverState)
}

// replaceContainer removes the sandbox's container, layers and named volumes, and makes the image of the snapshot in dir its layer.
func (b *Backend) replaceContainer(ctx context.Context, e engine, s *backend.Sandbox, dir string) error {
	if err := b.Remove(ctx, s, backend.Instance); err != nil {
		return err
	}
	if err := e.removeSaved(ctx, s); err != nil {
		return err
	}
	_, err := e.addLayer(ctx, s.InstanceID, getSnapshotImage(dir))
	return err
}

// removeStagingHelper removes the helper and the trial volumes of a restore that was not committed.
func (e engine) removeStagingHelper(ctx context.Context, s *backend.Sandbox) error {
	// The helper of a killed process may still be extracting.
	helpers, err := e.listContainers(ctx, "name=^/?"+s.Name+helperSuffix+"$")
	if err != nil {
		return err
	}
	for _, helper := range helpers {
		if err := e.runCommand(ctx, append(e.buildRemoveArgs(), helper.ID)...); err != nil {
			return err
		}
	}
	out, err := e.Output(ctx, operationTimeout, "volume", "ls", "--quiet", "--filter", "name="+getTrialVolumePrefix(s))
	if err != nil {
		return err
	}
	return e.removeVolumes(ctx, strings.Fields(string(out)))
}

// CleanRestore implements snapshot.Driver.
func (b *Backend) CleanRestore(ctx context.Context, s *backend.Sandbox) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	// A staged directory is made before any helper or trial volume, and a commit removes them all.
	if slices.ContainsFunc(s.SnapshotDirs(), fstree.HasStagedDir) {
		if err := e.removeStagingHelper(ctx, s); err != nil {
			return err
		}
	}
	return b.removeDirs(ctx, e, s, fstree.ListStagingDirs(s.SnapshotDirs()...))
}

func (e engine) removeVolumes(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return e.runCommand(ctx, append([]string{"volume", "rm", "--force"}, names...)...)
}
