package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
)

// A snapshot is a tag on an image of the container, and an archive of each part: a directory or volume of Berth's own.

const (
	snapshotRepository = "localhost/berth-snapshot"
	contentsName       = "docker.json"
	// volumePart starts the names of the parts that are the image's volumes.
	volumePart = "volume-"
)

// snapshotContents describes a snapshot.
type snapshotContents struct {
	DriverState driverState `json:"facts"`
	Parts       []string    `json:"parts"`
	// PackedByGuest is false in format 1, whose archives the engine made. Podman's have no top directory.
	PackedByGuest bool `json:"packed_by_guest,omitempty"`
}

func getSnapshotImage(dir string) string { return snapshotRepository + ":" + filepath.Base(dir) }

func readContents(dir string) (c snapshotContents, err error) {
	data, err := os.ReadFile(filepath.Join(dir, contentsName))
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	return c, err
}

// getPartSource is the host's directory or the engine's volume that holds a part.
func getPartSource(s *backend.Sandbox, state driverState, part string) string {
	if hash, is := strings.CutPrefix(part, volumePart); is {
		return getVolumePrefix(s) + hash
	}
	dir := filepath.Join(s.PersistentDir, part)
	if part == backend.StateDir {
		dir = filepath.Join(s.Dir, part)
	}
	if state.RemoteEngine {
		return getVolumeName(s, dir)
	}
	return dir
}

// SaveSnapshot implements snapshot.Driver.
func (b *Backend) SaveSnapshot(ctx context.Context, s *backend.Sandbox, dir string) (err error) {
	e, c, err := b.findContainer(ctx, s)
	if err != nil {
		return err
	}
	saved := snapshotContents{Parts: []string{backend.StateDir, backend.WorkspaceDir, backend.HomeDir}, PackedByGuest: true}
	saved.DriverState, err = backend.DecodeDriverState[driverState](s)
	if c != nil {
		saved.DriverState, err = b.loadDriverState(ctx, s)
	}
	if err != nil {
		return err
	}
	volumes, err := e.listNamedVolumes(ctx, s)
	if err != nil {
		return err
	}
	for _, name := range volumes {
		saved.Parts = append(saved.Parts, volumePart+strings.TrimPrefix(name, getVolumePrefix(s)))
	}
	// A rootless engine may be unable to pause. Its files are then copied as they change.
	if c != nil && c.getStatus().State == backend.Running && e.runCommand(ctx, "pause", c.ID) == nil {
		defer func() { _ = e.runCommand(context.WithoutCancel(ctx), "unpause", c.ID) }() // or the next call does
	}
	if c != nil && !e.lacksImage(ctx, c.Image) {
		var both errgroup.Group
		both.Go(func() error { return e.saveSnapshotImage(ctx, s, c, saved.DriverState, dir) })
		both.Go(func() error { return b.packParts(ctx, s, saved, dir, c.Image) })
		err = both.Wait()
	} else if err = e.saveSnapshotImage(ctx, s, c, saved.DriverState, dir); err == nil {
		err = b.packParts(ctx, s, saved, dir, getSnapshotImage(dir))
	}
	if err != nil {
		return err
	}
	data, _ := json.Marshal(saved) // it was decoded from JSON
	return renameio.WriteFile(filepath.Join(dir, contentsName), data, 0o600, renameio.WithTempDir(dir))
}

// saveSnapshotImage tags the image of the snapshot in dir: the files of c, or if that is nil, the sandbox's last layer.
func (e engine) saveSnapshotImage(ctx context.Context, s *backend.Sandbox, c *container, state driverState, dir string) (err error) {
	var image string
	if c != nil {
		image, err = e.commitContainer(ctx, c, state.Image, filepath.Base(dir))
	} else if image, err = e.findLatestLayer(ctx, s.InstanceID); err == nil && image == "" {
		if state.Layered {
			return errors.New("the engine has lost the image with this sandbox's packages, as after `docker image prune --all`; " +
				"run a command in the sandbox to recreate it without them, and try again")
		}
		if image = state.Image.ID; image == "" || state.Stale {
			return errors.New("the sandbox has never run; run a command in it first")
		}
	}
	if err != nil {
		return err
	}
	return e.runCommand(ctx, "tag", image, getSnapshotImage(dir))
}

// ReleaseSnapshot implements snapshot.Driver.
func (b *Backend) ReleaseSnapshot(ctx context.Context, dir string) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	// A process that was killed may have left a helper, or an image that it had yet to tag.
	purpose := labelPurpose + "=" + filepath.Base(dir)
	left, err := e.listContainers(ctx, "label="+purpose)
	for _, c := range left {
		if c.Config.Labels[labelHelper] != "" && !c.isRemovingItself() { // a restored sandbox has the label from its image
			err = cmp.Or(err, e.runCommand(ctx, append(e.buildRemoveArgs(), c.ID)...))
		}
	}
	return cmp.Or(err, e.removeTags(ctx, getSnapshotImage(dir)), e.dropUntagged(ctx, purpose))
}
