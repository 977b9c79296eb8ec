package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (backend.Losses, error) {
	return b.createContainer(ctx, s, func() error { return nil })
}

// createContainer is Create while a helper may be filling the sandbox's directories. waitForFiles returns once they are complete.
func (b *Backend) createContainer(ctx context.Context, s *backend.Sandbox, waitForFiles func() error) (losses backend.Losses, err error) {
	e, err := b.engine()
	if err != nil {
		return losses, err
	}
	old, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return losses, err
	}
	p := plan{sandbox: s, sourceImage: s.Spec.Image, RemoteEngine: old.RemoteEngine, Source: s.Spec.Image, stateDirs: b.getStateDirs()}
	layer := ""
	if old.Image.ID != "" && !old.Stale && !s.Private {
		var queries errgroup.Group
		queries.Go(func() (err error) { layer, err = e.findLatestLayer(ctx, s.InstanceID); return err })
		queries.Go(func() (err error) { p.existingVolumes, err = e.listNamedVolumes(ctx, s); return err })
		queries.Go(func() (err error) { p.info, err = e.queryInfo(ctx); return err })
		if err := queries.Wait(); err != nil {
			return losses, err
		}
		losses.Packages = old.Layered && layer == ""
	}
	var retention errgroup.Group // it runs while the engine starts the container
	defer func() { _ = retention.Wait() }()
	if layer != "" {
		p.sourceImage = layer
		p.Image = old.Image
		p.Home = old.Home
		p.Seeded = old.Seeded
		p.Layered = true
	} else {
		p.info, p.Image, err = b.inspectEngineAndImage(ctx, e, s.Spec.Image)
	}
	if err != nil {
		return losses, err
	}
	if base := p.Image; layer == "" && p.info.usesContainerdStore() {
		retention.Go(func() error { return e.retainBase(ctx, s, base) })
	}
	p.Podman, p.Starter = p.info.isPodman(), p.getInitialUser()
	if !s.Private { // whose driver state goes to the task's next sandbox, on any engine
		p.Engine = p.info.getIdentity()
	}
	if p.limits, err = s.Spec.FilterEnforceableLimits(p.info.listUnenforceableLimits()); err != nil {
		return losses, err
	}
	if err := p.check(); err != nil {
		return losses, err
	}
	needsChown := old.Image.ID != "" && p.Starter != old.Starter && p.Starter != "0:0" && !p.RemoteEngine
	if needsHelper := layer == "" || needsChown; needsHelper || !p.canStartDuringExtraction() {
		if err := waitForFiles(); err != nil {
			return losses, err
		}
	}
	if layer == "" {
		if p.Home, err = b.findHomeDir(ctx, e, s, p.Image); err != nil {
			return losses, err
		}
	}
	if err := errors.Join(b.installGuest(ctx, s, p.driverState), p.makeDirs()); err != nil {
		return losses, err
	}
	if p.masks, err = statemask.CreateBinds(s, p.listMounts(), p.stateDirs); err != nil {
		return losses, err
	}
	p.Masked = p.listMaskTargets()
	if needsChown {
		if err := e.chownPersistentDirs(ctx, p); err != nil {
			return losses, err
		}
	}

	err = b.launchContainer(ctx, e, p)
	p.usesHostNetwork = isHostNetworkError(err)
	if refusal := (*subprocess.ExitError)(nil); errors.As(err, &refusal) {
		if err := waitForFiles(); err != nil { // which may be the cause
			return losses, err
		}
		// Where the persistent files are is settled by the first container.
		err = b.retryLaunch(ctx, e, &p, old.Image.ID == "")
	}
	if err != nil {
		return losses, err
	}
	err = retention.Wait()
	if err != nil && e.lacksImage(ctx, p.Image.ID) {
		err = b.retainRebuiltBase(ctx, &p)
	}
	if err != nil {
		return losses, err
	}
	s.Limits = p.limits
	p.recordNetwork(ctx)
	return losses, s.SetDriverState(p.driverState)
}

// loadDriverState returns the stored driver state. If the container's creator was killed before
// it stored that, it is worked out again.
func (b *Backend) loadDriverState(ctx context.Context, s *backend.Sandbox) (state driverState, err error) {
	if state, err = backend.DecodeDriverState[driverState](s); err != nil || state.Image.ID != "" && !state.Stale {
		return state, err
	}
	e, c, err := b.findContainer(ctx, s)
	if c == nil {
		return state, cmp.Or(err, errors.New("the container was removed while it was starting"))
	}
	state.RemoteEngine = !slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Destination == filepath.Dir(backend.GuestPath) })
	imageName := c.Image
	if e.lacksImage(ctx, imageName) {
		imageName = s.Spec.Image
	}
	i, img, err := b.inspectEngineAndImage(ctx, e, imageName)
	if err == nil {
		s.Limits, err = s.Spec.FilterEnforceableLimits(i.listUnenforceableLimits())
	}
	state.Source = s.Spec.Image
	state.Stale = false
	state.Podman = i.isPodman()
	state.Starter = plan{sandbox: s, info: i}.getInitialUser()
	state.Image = img
	state.Engine = i.getIdentity()
	if err == nil {
		state.Home, err = b.findHomeDir(ctx, e, s, img)
	}
	return state, err
}

// inspectEngineAndImage asks about the engine and the image at once, and fetches the image if it is missing.
func (b *Backend) inspectEngineAndImage(ctx context.Context, e engine, name string) (i engineInfo, img image, err error) {
	var missing error
	group, both := errgroup.WithContext(ctx)
	group.Go(func() (err error) { i, err = e.queryInfo(both); return err })
	group.Go(func() error {
		img, missing = e.inspectImage(both, name)
		if missing == nil && b.isOutdatedCopy(name, img) {
			missing = fs.ErrNotExist
		}
		return nil
	})
	if err := group.Wait(); err != nil || missing == nil {
		return i, img, err
	}
	img, err = b.fetchImage(ctx, e, name)
	return i, img, err
}

func (b *Backend) installGuest(ctx context.Context, s *backend.Sandbox, state driverState) error {
	guest, err := b.host.Guest(ctx, "linux", state.Image.Architecture)
	if err != nil {
		return err
	}
	return s.InstallGuest(guest)
}

func (b *Backend) launchContainer(ctx context.Context, e engine, p plan) error {
	if p.RemoteEngine {
		if err := e.runCommand(ctx, append([]string{"create"}, p.buildArgs()...)...); err != nil {
			return err
		}
		return b.startContainer(ctx, e, p.sandbox, p.driverState)
	}
	if err := e.runCommand(ctx, append([]string{"run", "--detach"}, p.buildArgs()...)...); err != nil {
		return err
	}
	b.waitForSocket(ctx, p.sandbox, p.driverState)
	return nil
}

// retryLaunch finds out by trial what the engine refused, and tries once more
// without it if the user did not ask for it.
func (b *Backend) retryLaunch(ctx context.Context, e engine, p *plan, first bool) error {
	s := p.sandbox
	if adopted, err := b.adoptContainer(ctx, s); adopted || err != nil {
		return err
	}
	trial := func(args ...string) error {
		return e.withHelper(ctx, s, p.sourceImage, args, func(string) error { return nil })
	}
	if err := trial(); err != nil {
		return err
	}
	if own := (config.Volume{Source: filepath.Join(s.Dir, backend.BinDir), Target: "/mnt"}); !p.RemoteEngine {
		if err := trial(buildMountArgs(own)...); err != nil && !first {
			return fmt.Errorf("the engine cannot see this sandbox's files in %s: %w", s.Dir, err)
		} else if err != nil {
			p.RemoteEngine = true
		}
	}
	if err := p.checkMasks(); err != nil {
		return err
	}
	unenforceable := p.info.listUnenforceableLimits()
	for key, args := range buildLimitArgs(p.limits) {
		if err := trial(args...); err != nil {
			unenforceable[key] = err.Error()
		}
	}
	var err error
	if p.limits, err = s.Spec.FilterEnforceableLimits(unenforceable); err != nil {
		return err
	}
	for _, v := range s.Spec.Mounts(p.Home) {
		if !p.RemoteEngine || v.IsNamed() {
			continue
		}
		if v.Relabel = ""; trial(buildMountArgs(v)...) != nil {
			return fmt.Errorf("cannot mount %s: %w; use `berth cp`, or a named volume", v.Source, backend.ErrRemoteEngine)
		}
	}
	if err := b.launchContainer(ctx, e, *p); err != nil {
		if adopted, _ := b.adoptContainer(ctx, s); !adopted {
			return err
		}
	}
	return nil
}

// adoptContainer deals with a container that is there after a failed launch. One that is
// running was created for this sandbox by a process that was then killed. One that
// never started holds nothing, and is removed.
func (b *Backend) adoptContainer(ctx context.Context, s *backend.Sandbox) (bool, error) {
	e, c, err := b.findContainer(ctx, s)
	switch {
	case c == nil:
		return false, err
	case c.hasNeverRun():
		return false, b.removeContainer(ctx, s)
	case c.Config.Labels[labelInstanceID] != s.InstanceID:
		return false, e.newForeignContainerError(s)
	}
	return true, nil
}

// copyGuest puts the guest in a container that cannot mount it.
func (e engine) copyGuest(ctx context.Context, s *backend.Sandbox, container string) error {
	binary, err := os.ReadFile(filepath.Join(s.Dir, backend.BinDir, backend.GuestName))
	if err != nil {
		return err
	}
	dirs := []string{backend.GuestRoot, filepath.Dir(backend.GuestPath)}
	return e.copyIn(ctx, s, container, dirs, map[string][]byte{backend.GuestPath: binary})
}

// copyIn creates directories and executable files in a container.
func (e engine) copyIn(ctx context.Context, s *backend.Sandbox, container string, dirs []string, files map[string][]byte) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, dir := range dirs {
		_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: strings.TrimPrefix(dir, "/") + "/", Mode: 0o755})
	}
	for path, content := range files {
		_ = w.WriteHeader(&tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	if err := w.Close(); err != nil { // it reports any earlier error too
		return err
	}
	return e.unpackArchive(ctx, s, &archive, container+":/")
}
