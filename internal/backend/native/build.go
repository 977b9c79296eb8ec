package native

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// buildNamePrefix starts the name of a build sandbox and of its cgroups. The builder's PID follows.
const buildNamePrefix = "berth-image-build-"

// BuildSandbox is the sandbox of one step of an image build. All that it writes goes to its root tree.
type BuildSandbox struct {
	backend *Backend
	plan    plan
}

// StartBuildSandbox starts the guest of s on chain, with mounts added, and does not boot it. It sets s.Name, and creates s.Dir.
// The caller must keep chain pinned, and must delete s.Dir after Stop, or after a failure.
func StartBuildSandbox(
	ctx context.Context, host backend.Host, s *backend.Sandbox, chain layer.Chain, mounts []wire.Entry,
) (*BuildSandbox, error) {
	if err := checkSupported(); err != nil {
		return nil, err
	}
	removeOrphanedBuildCgroups()
	s.Name = fmt.Sprintf("%s%d-%x", buildNamePrefix, os.Getpid(), rand.Uint32()) //nolint:gosec // it only has to be unique
	b := &Backend{Host: host}
	if err := os.Mkdir(s.Dir, 0o700); err != nil {
		return nil, err
	}
	base, err := layer.WriteChainFile(filepath.Join(s.Dir, "chain.json"), chain)
	if err != nil {
		return nil, err
	}
	if err := b.initRootTree(ctx, s, base); err != nil {
		return nil, err
	}
	p := b.newPlan(s)
	p.image = b.newImageState(image.Image{Layers: chain, MappingKey: b.OpenLayerStore().Mapping().Key()})
	p.isBuildStep = true
	p.extraEntries = mounts
	if err := b.startPlan(ctx, p); err != nil {
		_ = b.Stop(context.WithoutCancel(ctx), s)
		return nil, err
	}
	return &BuildSandbox{backend: b, plan: p}, nil
}

// removeOrphanedBuildCgroups deletes the empty cgroups of builders that were killed.
func removeOrphanedBuildCgroups() {
	hierarchy := readHostHierarchies()
	for _, controller := range controllerNames {
		parent, _ := hierarchy.findParentGroup(controller)
		entries, _ := os.ReadDir(parent) // there may be none
		for _, entry := range entries {
			var pid int
			if _, err := fmt.Sscanf(entry.Name(), buildNamePrefix+"%d-", &pid); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
				_ = unix.Rmdir(filepath.Join(parent, entry.Name()))
			}
		}
	}
}

// Stop ends every process of the sandbox.
func (s *BuildSandbox) Stop(ctx context.Context) error { return s.backend.Stop(ctx, s.plan.sandbox) }

// GetWriteDir returns the host directory that holds what the sandbox has written.
func (s *BuildSandbox) GetWriteDir() string { return s.backend.getRootWriteDir(s.plan.sandbox) }

// ListMountPoints returns the paths that Berth adds to the root tree if it lacks them.
func (s *BuildSandbox) ListMountPoints() (paths []string) {
	for _, entry := range slices.Concat(s.plan.buildJail(listImageSystemEntries()).Entries, s.plan.listImageFiles()) {
		paths = append(paths, entry.Target)
	}
	return append(paths, backend.GuestRoot)
}

// Commit returns the chain of the stopped sandbox's root tree, which session has pinned.
func (s *BuildSandbox) Commit(ctx context.Context, session *layer.Session) (layer.Chain, error) {
	return s.backend.commitRootTree(ctx, s.plan.sandbox, session)
}
