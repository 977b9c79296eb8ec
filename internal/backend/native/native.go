// Package native runs sandboxes in Linux namespaces, around this machine's own
// programs or an image. It needs no engine and no root.
//
// This package decides what a sandbox sees, as a wire.Jail. The guest builds it.
//
// A sandbox writes to four trees: its root if it has an image, /workspace, the home directory and the guest's state. A snapshot
// has a lease of each tree's layers, so a fork or restore only hard-links the leases and creates empty upper directories, with no
// walk, copy or fsync. Where a trial mount of overlayfs fails, the copy driver writes plain directories from the same layers. An
// upper directory can be mounted only once, so private sandboxes get plain directories too, and the check for unsaved work reads
// a copy.
//
// An image's configuration is in the driver state, so a sandbox never rereads the image store.
package native

import (
	"context"
	"os"
	"sync"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/wire"
)

// home is HOME in the sandbox.
const home = "/root"

// Backend implements backend.Backend.
type Backend struct{ hosted.Guests }

// New returns the backend.
func New(host backend.Host) backend.Backend { return &Backend{hosted.Guests{Host: host}} }

type driverState struct {
	// Origin is the PATH of the sandbox's creator, and the variables that locate
	// its toolchains. They apply whoever starts the sandbox later.
	Origin map[string]string `json:"origin,omitempty"`
	// Env is what commands start with.
	Env []string `json:"env,omitempty"`
	// Parked means that the next Create keeps Origin.
	Parked bool `json:"parked,omitempty"`
	// Image is nil unless the sandbox has a root tree. Origin and Env are then unused.
	Image *imageState `json:"image,omitempty"`
	// HadImage means that the root tree was removed, and that its users may own persistent files.
	HadImage bool `json:"had_image,omitempty"`
}

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	if err := checkContainerSettings(s.Spec); err != nil {
		return losses, err
	}
	previous, _ := backend.DecodeDriverState[driverState](s) // Start rebuilds a damaged state
	if previous.HadImage && s.Spec.Image == "" && !s.Private {
		if err := b.resetFileOwners(ctx, s); err != nil {
			return losses, err
		}
	}
	state := driverState{Image: previous.Image, HadImage: previous.HadImage && s.Spec.Image != ""}
	if previous.Parked {
		state.Origin = previous.Origin
	}
	if err := s.SetDriverState(state); err != nil {
		return losses, err
	}
	hadRoot := b.hasRootTree(s)
	losses, err = b.Start(ctx, s, backend.Status{})
	switch {
	case err != nil && hadRoot:
		_ = b.endInstance(context.WithoutCancel(ctx), s)
	case err != nil:
		_ = b.Remove(context.WithoutCancel(ctx), s, backend.Instance)
	}
	return losses, err
}

// resolveToolchains finds a sandbox's toolchains, and notes them in its driver state.
func resolveToolchains(s *backend.Sandbox) (toolchainSet, error) {
	f, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return toolchainSet{}, err
	}
	getenv := os.Getenv
	if f.Origin != nil {
		getenv = func(name string) string { return f.Origin[name] }
	}
	t := findToolchains(getenv)
	f.Env = t.buildEnvironment()
	if f.Origin == nil {
		f.Origin = t.origin
	}
	return t, s.SetDriverState(f)
}

// Start implements backend.Backend.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, status backend.Status) (losses backend.Losses, err error) {
	if status.State == backend.Paused {
		return losses, b.Resume(s)
	}
	if err := checkSupported(); err != nil {
		return losses, err
	}
	p := b.newPlan(s)
	if err := p.validateVolumes(); err != nil {
		return losses, err
	}
	if s.Spec.Image != "" {
		if p.image, losses.Packages, err = b.ensureImageRoot(ctx, s); err != nil {
			return losses, err
		}
	}
	return losses, b.startPlan(ctx, p)
}

// startPlan completes p with the sandbox's trees, and starts its guest.
func (b *Backend) startPlan(ctx context.Context, p plan) (err error) {
	if p.image != nil {
		if p.mapping, err = b.selectRootMapping(p); err != nil {
			return err
		}
	}
	// Reading the host's directories takes about as long as creating the cgroups and the guest's process.
	p.getHostEntries = sync.OnceValues(p.listHostEntries)
	var listing sync.WaitGroup
	defer listing.Wait()
	getHostEntries := p.getHostEntries
	listing.Go(func() { _, _ = getHostEntries() })

	if p.trees, err = b.listPlanTrees(ctx, p); err != nil {
		return err
	}
	return b.startGuest(ctx, p)
}

// listPlanTrees returns the mounts of the sandbox's trees. The root tree is first, if there is one.
func (b *Backend) listPlanTrees(ctx context.Context, p plan) ([]wire.Entry, error) {
	if p.isBuildStep {
		root, err := b.getRootTree(p.sandbox).prepareMount(ctx, "/")
		return []wire.Entry{root}, err
	}
	homeTarget := p.getHome()
	if p.sandbox.Spec.HasMountAt(homeTarget) {
		homeTarget = home
	}
	return b.prepareTreeMounts(ctx, p.sandbox, homeTarget)
}

// listStateDirs returns the directories that hold Berth's settings, its secrets and every sandbox's files.
func (b *Backend) listStateDirs() []string {
	return statemask.GetStateDirs(b.Config.Home, b.Config.SandboxDir())
}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context, s *backend.Sandbox, guest backend.StartedGuest) (wire.BootRequest, error) {
	if s.Spec.Image != "" {
		state, _, err := b.ensureImageRoot(ctx, s)
		if err != nil {
			return wire.BootRequest{}, err
		}
		boot := buildImageBootRequest(s, state, guest)
		return boot, s.SetDriverState(driverState{Image: state})
	}
	f, err := backend.DecodeDriverState[driverState](s)
	if err == nil && f.Env == nil { // its creator was killed before it stored them
		var t toolchainSet
		t, err = resolveToolchains(s)
		f.Env = t.buildEnvironment()
	}
	return wire.BootRequest{Home: home, Cwd: backend.Workspace, Env: f.Env}, err
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	err := b.stopGuest(ctx, s)
	if err == nil {
		removeCgroups(s)
	}
	return err
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	if err := b.removeTrees(ctx, s, depth); err != nil {
		return err
	}
	if state, _ := backend.DecodeDriverState[driverState](s); state.Image != nil {
		// The rest of the state described the root tree.
		if err := s.SetDriverState(driverState{HadImage: depth < backend.PersistentFiles}); err != nil {
			return err
		}
	}
	return b.Guests.Remove(ctx, s, depth)
}
