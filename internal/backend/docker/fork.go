package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot"
)

// forkDriver restores into a sandbox that has no state, and is deleted after any failure. So it needs no trial volume
// and no pass over the archives' headers, and extracts into the sandbox's own directories while its container starts.
type forkDriver struct{ *Backend }

// GetForkDriver implements snapshot.ForkDriverProvider.
func (b *Backend) GetForkDriver() snapshot.ForkDriver { return forkDriver{b} }

// StageRestore implements snapshot.Driver. It stages empty directories.
func (d forkDriver) StageRestore(_ context.Context, s *backend.Sandbox, dir string) error {
	saved, err := readContents(dir)
	if err != nil {
		return err
	}
	sources, err := makeStagedDirs(s)
	if err != nil {
		return err
	}
	for part := range listVolumeParts(s, saved) {
		delete(sources, part)
	}
	return checkArchiveSizes(s, dir, sources)
}

// CommitRestore implements snapshot.Driver.
func (d forkDriver) CommitRestore(ctx context.Context, s *backend.Sandbox, dir string) error {
	waitForFiles, err := d.startExtraction(ctx, s, dir)
	if err != nil {
		return err
	}
	return waitForFiles()
}

// CommitAndCreate implements snapshot.ForkDriver.
func (d forkDriver) CommitAndCreate(ctx context.Context, s *backend.Sandbox, dir string) error {
	waitForFiles, err := d.startExtraction(ctx, s, dir)
	if err != nil {
		return err
	}
	_, createErr := d.createContainer(ctx, s, waitForFiles)
	if err := waitForFiles(); err != nil {
		return err
	}
	return createErr
}

// startExtraction gives s the layer, the driver state and the volumes of the snapshot in dir.
// Its directories on the host are complete once waitForFiles, which may be called repeatedly, has returned.
func (d forkDriver) startExtraction(ctx context.Context, s *backend.Sandbox, dir string) (waitForFiles func() error, err error) {
	saved, err := readContents(dir)
	if err != nil {
		return nil, err
	}
	e, err := d.engine()
	if err != nil {
		return nil, err
	}
	if err := fstree.CommitStagedDirs(s.SnapshotDirs()...); err != nil {
		return nil, err
	}
	if saved.DriverState.RemoteEngine { // an earlier sandbox of this name may have left them
		if err := e.removeVolumes(ctx, listPersistentVolumes(s, backend.PersistentFiles)); err != nil {
			return nil, err
		}
	}
	sources := map[string]string{}
	for _, part := range saved.Parts {
		sources[part] = getPartSource(s, saved.DriverState, part)
	}
	unchanging := *s
	var engineCalls, helper errgroup.Group
	engineCalls.Go(func() error { return e.tagFirstLayer(ctx, &unchanging, dir) })
	engineCalls.Go(func() error {
		_, err := d.Find(ctx, &unchanging) // which fails if another record's container has the name
		return err
	})
	parts := extraction{saved: saved, dir: dir, sources: sources, check: engineCalls.Wait, skipsHelperExit: true}
	helper.Go(func() error { return d.extractParts(ctx, &unchanging, parts) })
	err = engineCalls.Wait()
	if err == nil && len(listVolumeParts(s, saved)) > 0 { // the engine would fill an empty volume from the image
		err = helper.Wait()
	}
	if err == nil {
		state := saved.DriverState
		state.Layered = true
		err = s.SetDriverState(state)
	}
	if err != nil {
		_ = helper.Wait() // err is its cause
		return nil, err
	}
	return helper.Wait, nil
}

// canStartDuringExtraction reports whether starting the container leaves the persistent directories alone. The engine
// would relabel them for SELinux, and may create the mount point of any other mount in them, through a symbolic link.
func (p plan) canStartDuringExtraction() bool {
	spec := p.sandbox.Spec
	return !p.info.hasSecurityOption("selinux") && len(spec.Mounts(p.Home))+len(spec.ExtraArgs)+len(p.Image.Config.Volumes) == 0
}

// tagFirstLayer makes the image of the snapshot in dir the layer of a sandbox that has none.
func (e engine) tagFirstLayer(ctx context.Context, s *backend.Sandbox, dir string) error {
	tagErr := e.runCommand(ctx, "tag", getSnapshotImage(dir), getLayerRepository(s.InstanceID)+":1")
	if tagErr == nil {
		return nil
	}
	if err := e.checkSnapshotImage(ctx, dir); err != nil {
		return err
	}
	return fmt.Errorf("tag the image %s: %w", getSnapshotImage(dir), tagErr)
}

// checkArchiveSizes fails if the host's disk cannot hold a copy of the archive in dir of each part in sources.
// An archive is about as large as its files.
func checkArchiveSizes(s *backend.Sandbox, dir string, sources map[string]string) error {
	var required snapshot.DiskUsage
	for part := range sources {
		info, err := os.Stat(filepath.Join(dir, part+".tar"))
		if err != nil {
			return fmt.Errorf("measure the snapshot: %w", err)
		}
		required.Bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return snapshot.CheckFreeSpace(s.Dir, required)
}
