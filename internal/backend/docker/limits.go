package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// unlimitedMemoryMB stands for no limit on memory, since an update cannot take one away.
const unlimitedMemoryMB = 1 << 30 // MB

// Resize implements backend.Resizer.
func (b *Backend) Resize(ctx context.Context, s *backend.Sandbox) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	state, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	i, err := e.queryInfo(ctx)
	if err != nil {
		return err
	}
	expected, err := s.Spec.FilterEnforceableLimits(i.listUnenforceableLimits())
	if err != nil || expected == s.Limits {
		return err
	}
	status, err := b.Find(ctx, s)
	if err != nil {
		return err
	}
	// The size of /tmp is fixed at creation, so a stopped container is better recreated.
	if expected.DiskMB != s.Limits.DiskMB || status.State == backend.Stopped {
		return errors.ErrUnsupported
	}
	args := []string{"update"}
	if expected.CPU != s.Limits.CPU {
		args = append(args, "--cpus", strconv.FormatFloat(cmp.Or(expected.CPU, i.NCPU), 'f', -1, 64))
	}
	if expected.MemoryMB != s.Limits.MemoryMB {
		args = append(args, buildLimitArgs(backend.Limits{MemoryMB: cmp.Or(expected.MemoryMB, unlimitedMemoryMB)})[config.KeyMemory]...)
	}
	if expected.PIDs != s.Limits.PIDs {
		args = append(args, "--pids-limit", strconv.Itoa(cmp.Or(expected.PIDs, -1)))
	}
	if err := e.runCommand(ctx, append(args, status.ID)...); err != nil {
		// It may be using more memory than it is now allowed, which a new container is not.
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	s.Limits = expected
	state.LimitsResized = true
	return s.SetDriverState(state)
}

// ValidateSpec implements backend.Backend.
func (b *Backend) ValidateSpec(ctx context.Context, s *backend.Sandbox) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	p := plan{sandbox: s, stateDirs: b.getStateDirs()}
	if p.driverState, err = backend.DecodeDriverState[driverState](s); err != nil {
		return err
	}
	if p.info, err = e.queryInfo(ctx); err != nil {
		return err
	}
	if p.Source != s.Spec.Image || s.IsResetting {
		if _, _, err := b.inspectEngineAndImage(ctx, e, s.Spec.Image); err != nil {
			return err
		}
	}
	if _, err := s.Spec.FilterEnforceableLimits(p.info.listUnenforceableLimits()); err != nil {
		return err
	}
	return cmp.Or(p.check(), p.checkSources())
}

// CheckHealth implements backend.HealthChecker.
func (b *Backend) CheckHealth(ctx context.Context, spec backend.Spec) (x backend.Health, err error) {
	e, err := b.engine()
	if err != nil {
		return x, err
	}
	i, err := e.queryInfo(ctx)
	if err != nil {
		return x, err
	}
	x.Summary = "docker " + i.ServerVersion
	if i.isPodman() {
		x.Summary = "podman " + i.ServerVersion
	}
	if i.hasSecurityOption("rootless") {
		x.Summary += ", rootless"
	}
	x.UnenforcedLimits = map[string]backend.Problem{}
	for key, reason := range i.listUnenforceableLimits() {
		fix := "give the engine cgroup v2, and if it is rootless delegate the cpu, memory and pids controllers to this user"
		if key == config.KeyDisk {
			fix = "keep the engine's data on xfs mounted with pquota, or on btrfs or zfs"
			if i.usesContainerdStore() {
				fix = "turn off the engine's containerd-snapshotter feature, and " + fix
			}
		}
		x.UnenforcedLimits[key] = backend.Problem{What: reason, Fix: fix}
	}
	if _, err := e.inspectImage(ctx, spec.Image); err != nil {
		x.Problems = append(x.Problems, backend.Problem{What: "the first sandbox will have to pull " + spec.Image, Fix: "run `" + e.Name() + " pull " + spec.Image + "`"})
	}
	return x, ctx.Err()
}
