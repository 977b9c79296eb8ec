package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/guest/inherit"
	imagestore "github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
)

// DescribeSnapshot implements snapshot.Exporter.
func (b *Backend) DescribeSnapshot(ctx context.Context, _ *backend.Sandbox, dir string) (imagestore.Composition, error) {
	e, err := b.engine()
	if err != nil {
		return imagestore.Composition{}, err
	}
	saved, err := readContents(dir)
	if err != nil {
		return imagestore.Composition{}, fmt.Errorf("read the snapshot in %s: %w", dir, err)
	}
	committed, err := e.inspectImage(ctx, getSnapshotImage(dir))
	if err != nil {
		return imagestore.Composition{}, err
	}
	state := saved.DriverState
	return imagestore.Composition{
		EngineImage:    getSnapshotImage(dir),
		BaseLayerCount: layer.CountCommonLayers(committed.RootFS.Layers, state.Image.RootFS.Layers),
		Config:         e.readBaseConfig(ctx, state.Image),
		ExcludedPaths:  []string{inherit.SudoersPath, inherit.LoginProfilePath},
		Trees: []imagestore.Tree{
			{Target: backend.Workspace, ArchivePath: filepath.Join(dir, backend.WorkspaceDir+".tar")},
			{Target: state.Home, ArchivePath: filepath.Join(dir, backend.HomeDir+".tar")},
		},
	}, nil
}

// readBaseConfig returns the configuration of base. A committed image has the container's, with Berth's entrypoint and labels.
// If the engine has lost base, it returns the part that the driver state has.
func (e engine) readBaseConfig(ctx context.Context, base image) (config imagestore.Config) {
	data, err := e.Output(ctx, operationTimeout, "image", "inspect", "--format", "{{json .Config}}", base.ID)
	if err == nil && json.Unmarshal(data, &config) == nil {
		return config
	}
	stored := base.Config
	return imagestore.Config{
		User: stored.User, WorkingDir: stored.WorkingDir, Entrypoint: stored.Entrypoint, Env: stored.Env, Volumes: stored.Volumes,
		Labels: stored.Labels,
	}
}
