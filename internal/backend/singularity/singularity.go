// Package singularity runs sandboxes in Apptainer or Singularity containers.
//
// The guest is the container's PID 1, so that no command can kill it. A named
// instance would give that role to the runtime's own init.
package singularity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/subprocess"
	"github.com/berth/berth/internal/wire"
)

// Backend implements backend.Backend.
type Backend struct{ hosted.Guests }

// New returns the backend.
func New(host backend.Host) backend.Backend { return &Backend{hosted.Guests{Host: host}} }

type driverState struct {
	// Source is the image as it was named, and Image is its path.
	Source    string   `json:"source"`
	Image     string   `json:"image"`
	ExtraArgs []string `json:"extra_args,omitempty"`
	Parked    bool     `json:"parked,omitempty"`
}

func (state driverState) newImageMismatchError() error {
	return config.Errorf(config.KeySingularityImage,
		"the sandbox was created from %s; `berth reset` starts from the new image, and keeps /workspace and /root", state.Source)
}

func (b *Backend) buildPlan(s *backend.Sandbox) (p plan, err error) {
	p = plan{sandbox: s, asRoot: os.Getuid() == 0, stateDirs: statemask.GetStateDirs(b.Config.Home, b.Config.SandboxDir())}
	for _, name := range []string{"apptainer", "singularity"} {
		if p.command.Path, err = exec.LookPath(name); err == nil {
			p.driverState, err = backend.DecodeDriverState[driverState](s)
			return p, err
		}
	}
	return p, fmt.Errorf("%w: neither apptainer nor singularity is on the PATH; install one, or load its module", backend.ErrUnavailable)
}

// getDesiredImage is the image that the settings ask for. Leaving it out means the one that the sandbox has.
func (b *Backend) getDesiredImage(s *backend.Sandbox, state driverState) string {
	switch {
	case slices.Contains(s.Spec.ExplicitKeys, config.KeyImage):
		return resolveImageSource(b.Config, s.Spec.Image)
	case state.Source != "" && s.Spec.Image == state.Source && !b.Config.IsSet(config.KeySingularityImage):
		return state.Source
	}
	return resolveImageSource(b.Config, b.Config.Terminal.Singularity.Image)
}

// preparePlan gets the image, and finds by trial which limits hold.
func (b *Backend) preparePlan(ctx context.Context, s *backend.Sandbox) (p plan, limits backend.Limits, err error) {
	p, err = b.buildPlan(s)
	if err = cmp.Or(checkSpec(s.Spec), err); err != nil {
		return p, limits, err
	}
	if err := statemask.CheckVolumes(s.Spec.Volumes, p.stateDirs); err != nil {
		return p, limits, err
	}
	p.Source = b.getDesiredImage(s, p.driverState)
	if p.Image, err = b.ensureImage(ctx, p.command, p.Source); err != nil {
		return p, limits, err
	}
	unenforceable, err := p.probeUnenforceableLimits(ctx)
	if err == nil {
		limits, err = s.Spec.FilterEnforceableLimits(unenforceable)
	}
	return p, limits, err
}

// probeUnenforceableLimits tries the limits. They need cgroups, which many sites do not give their users.
func (p plan) probeUnenforceableLimits(ctx context.Context) (map[string]string, error) {
	if refusal := p.runCommand(ctx, buildLimitArgs(p.sandbox.Spec.Limits), "sh", "-c", ":"); refusal != nil {
		return listUnenforceableLimits(refusal.Error()), p.runCommand(ctx, nil, "sh", "-c", ":")
	}
	return map[string]string{config.KeyDisk: noDiskLimit}, nil
}

const noDiskLimit = "an overlay directory has no size"

func listUnenforceableLimits(reason string) map[string]string {
	return map[string]string{config.KeyDisk: noDiskLimit, config.KeyCPU: reason, config.KeyMemory: reason, config.KeyPIDs: reason}
}

// CheckHealth implements backend.HealthChecker. It builds no image.
func (b *Backend) CheckHealth(ctx context.Context, spec backend.Spec) (e backend.Health, err error) {
	p, err := b.buildPlan(&backend.Sandbox{Spec: spec})
	if err != nil {
		return e, err
	}
	version, err := p.command.Output(ctx, 10*time.Second, "--version")
	unenforceable := listUnenforceableLimits("it cannot be tried before the image is there")
	fix := "run `berth create`, and then this again"
	p.Image = b.getImagePath(b.getDesiredImage(p.sandbox, p.driverState))
	if _, missing := os.Stat(p.Image); missing == nil && err == nil {
		fix = "ask for cgroups v2 with delegation, or use the batch scheduler's limits"
		unenforceable, err = p.probeUnenforceableLimits(ctx)
	}
	e = backend.Health{Summary: strings.TrimSpace(string(version)), UnenforcedLimits: map[string]backend.Problem{}}
	for key, reason := range unenforceable {
		e.UnenforcedLimits[key] = backend.Problem{What: reason, Fix: fix}
	}
	e.UnenforcedLimits[config.KeyDisk] = backend.Problem{What: noDiskLimit, Fix: "put a quota on sandbox_dir"}
	return e, err
}

// ValidateSpec implements backend.Backend.
func (b *Backend) ValidateSpec(ctx context.Context, s *backend.Sandbox) error {
	_, _, err := b.preparePlan(ctx, s)
	return err
}

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	p, limits, err := b.preparePlan(ctx, s)
	if err != nil {
		return losses, err
	}
	// One image's changes make no sense over another. Only a reset or a removal drops them.
	old, _ := backend.DecodeDriverState[driverState](s)
	if _, err := os.Stat(filepath.Join(s.Dir, overlayDir)); err == nil && old.Source != "" && old.Source != p.Source {
		return losses, old.newImageMismatchError()
	}
	s.Limits = limits
	if !slices.Contains(s.Spec.ExplicitKeys, config.KeyImage) {
		s.Spec.Image = p.Source
	}
	return losses, b.launchGuest(ctx, p)
}

// Start implements backend.Backend.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, status backend.Status) (losses backend.Losses, err error) {
	if status.State == backend.Paused {
		return losses, b.Resume(s)
	}
	p, err := b.buildPlan(s)
	if err != nil {
		return losses, err
	}
	if _, statErr := os.Stat(p.Image); statErr != nil { // the cache was cleared, or the creator was killed
		return b.Create(ctx, s)
	}
	return losses, b.launchGuest(ctx, p)
}

func (b *Backend) launchGuest(ctx context.Context, p plan) error {
	s := p.sandbox
	if err := statemask.CheckVolumes(s.Spec.Volumes, p.stateDirs); err != nil {
		return err
	}
	if err := p.removeTrees(ctx, filepath.Join(s.Dir, backend.RunDir), filepath.Join(s.Dir, temporaryDir)); err != nil {
		return err
	}
	for _, name := range []string{overlayDir, temporaryDir, backend.StateDir} {
		if err := fstree.MakeDir(filepath.Join(s.Dir, name)); err != nil {
			return err
		}
	}
	if p.Parked && s.Spec.InMemory { // the library restores their files, and the image's must not conflict with them
		for _, v := range p.listPersistentVolumes() {
			if err := fstree.MakeDir(v.Source); err != nil {
				return err
			}
		}
	}
	if err := p.seedDirs(ctx); err != nil {
		return err
	}
	var err error
	if p.masks, err = statemask.CreateBinds(s, p.listVolumes(), p.stateDirs); err != nil {
		return err
	}
	p.Parked = false
	p.ExtraArgs = b.Config.Terminal.Singularity.ExtraArgs
	// The cgroup files that the container sees are the whole machine's, and say nothing of it.
	serve := append(s.ServeArgs(), "--cgroup=")
	_, networkArgs := p.buildNetworkArgs()
	serve = append(serve, networkArgs...)
	s.Proxied = p.isProxied()
	err = b.Launch(ctx, s, hosted.Process{Runtime: append([]string{p.command.Path}, p.buildArgs()...),
		Request: func() wire.Launch { return wire.Launch{Args: serve} }, Env: buildEnvironment()})
	return cmp.Or(err, s.SetDriverState(p.driverState))
}

// runCommand runs a command to its end, in a container of the bare image.
func (p plan) runCommand(ctx context.Context, options []string, command ...string) error {
	clean := subprocess.Command{Path: "env", Args: slices.Concat([]string{"-i"}, buildEnvironment(), []string{p.command.Path})}
	err := clean.Run(ctx, nil, nil, nil,
		slices.Concat(p.buildExecArgs(), []string{"--no-mount", "home", "--writable-tmpfs"}, options, []string{p.Image}, command)...)
	if failure := (*subprocess.ExitError)(nil); errors.As(err, &failure) {
		failure.Program = p.command.Name()
	}
	return err
}

// seedDirs makes the persistent directories that are missing, with what the image has in their places.
func (p plan) seedDirs(ctx context.Context) error {
	missing := slices.DeleteFunc(p.listPersistentVolumes(), func(v config.Volume) bool {
		_, err := os.Stat(v.Source)
		return err == nil || p.sandbox.Spec.HasMountAt(v.Target)
	})
	if len(missing) == 0 {
		return nil
	}
	stage := filepath.Join(p.sandbox.Dir, temporaryDir, "seed")
	const script = `set -e; for dir; do mkdir "/mnt$dir"; [ ! -r "$dir" ] || cp -R -P -p "$dir/." "/mnt$dir"; done`
	command := []string{"sh", "-c", script, "seed"}
	for _, v := range missing {
		command = append(command, v.Target)
	}
	err := fstree.MakeDir(stage)
	if err == nil {
		err = p.runCommand(ctx, buildMountArgs(config.Volume{Source: stage, Target: "/mnt"}), command...)
	}
	for _, v := range missing {
		if err == nil {
			err = os.Rename(filepath.Join(stage, v.Target), v.Source)
		}
		if errors.Is(err, os.ErrExist) { // another private sandbox of the task was first
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("copy the image's files into the sandbox: %w", err)
	}
	return nil
}

// Dial implements backend.Backend.
func (b *Backend) Dial(_ context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return nil, err
	}
	if state.Source != "" && b.getDesiredImage(s, state) != state.Source {
		return nil, state.newImageMismatchError()
	}
	conn, err := s.DialSocket()
	if extra := b.Config.Terminal.Singularity.ExtraArgs; err == nil && len(extra) > 0 && !slices.Equal(extra, state.ExtraArgs) {
		_ = conn.Close()
		return nil, config.Errorf(config.KeySingularityExtraArgs, "the sandbox was started with [%s]; `berth stop` applies the new ones",
			strings.Join(state.ExtraArgs, " "))
	}
	return conn, err
}

// Prepare implements backend.Backend.
func (*Backend) Prepare(context.Context, *backend.Sandbox, backend.StartedGuest) (wire.BootRequest, error) {
	return wire.BootRequest{Home: home, Cwd: backend.Workspace}, nil
}

// Park implements backend.Parker. The overlay stays, for the next Create to find.
func (b *Backend) Park(ctx context.Context, s *backend.Sandbox) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return err
	}
	if err := b.Guests.Remove(ctx, s, backend.Instance); err != nil {
		return err
	}
	state.Parked = true
	return s.SetDriverState(state)
}

// ListTmpfsDirs implements backend.Parker. These are on disk, and emptied at each start.
func (*Backend) ListTmpfsDirs(s *backend.Sandbox) []string {
	return s.Spec.ListTmpfsDirs(backend.Workspace, home)
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error { return b.StopRuntime(ctx, s) }

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	p, _ := b.buildPlan(s) // the runtime is seldom needed
	if err := p.removeTrees(ctx, append(s.HostDirs(depth), filepath.Join(s.Dir, temporaryDir),
		filepath.Join(s.Dir, overlayDir))...); err != nil || p.Source == "" {
		return err
	}
	p.Parked = false
	return s.SetDriverState(p.driverState)
}

// removeTrees also deletes what the sandbox created under the user's subordinate ids.
func (p plan) removeTrees(ctx context.Context, dirs ...string) error {
	for _, dir := range dirs {
		err := fstree.Remove(dir)
		if errors.Is(err, os.ErrPermission) && p.Image != "" {
			if p.runCommand(ctx, buildMountArgs(config.Volume{Source: dir, Target: "/mnt"}), "find", "/mnt", "-mindepth", "1", "-delete") == nil {
				err = os.Remove(dir)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
