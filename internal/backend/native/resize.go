package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Resize implements backend.Resizer. A running sandbox cannot enter or leave a
// group, so only a limit that it has, and will still have, changes as it runs.
func (b *Backend) Resize(ctx context.Context, s *backend.Sandbox) error {
	guest, err := b.FindProcess(s)
	if guest == nil {
		return errors.Join(err, errors.ErrUnsupported)
	}
	defer func() { _ = guest.Release() }()
	current := cgroups{controls: buildCgroupLimits(s.Limits)}
	unenforceable := map[string]string{config.KeyDisk: ""}
	for _, c := range buildCgroupLimits(s.Spec.Limits) {
		if !current.enforcesLimit(c.key) {
			unenforceable[c.key] = ""
		}
	}
	desired, err := s.Spec.FilterEnforceableLimits(unenforceable)
	if err != nil || len(buildCgroupLimits(desired)) != len(current.controls) {
		return errors.ErrUnsupported // Create says why, if it cannot either
	}
	if err := changeLimits(ctx, s, guest, s.Limits, desired); err != nil {
		// The sandbox runs on if it is too busy to be recreated, and must then have the limits in its record.
		_ = changeLimits(context.WithoutCancel(ctx), s, guest, desired, s.Limits)
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	s.Limits = desired
	return nil
}

// changeLimits applies each limit that differs between from and to, which must have the same keys.
func changeLimits(ctx context.Context, s *backend.Sandbox, guest *os.Process, from, to backend.Limits) error {
	for i, c := range buildCgroupLimits(to) {
		if slices.Equal(c.v2, buildCgroupLimits(from)[i].v2) {
			continue
		}
		if c.key == config.KeyMemory {
			if err := resizeSharedTmpfs(guest, formatSharedTmpfsOptions(to.MemoryMB)); err != nil {
				return fmt.Errorf("resize the shared tmpfs: %w", err)
			}
			if hasMemoryLimitFile(s) {
				if err := writeMemoryLimitFile(s, to.MemoryMB); err != nil {
					return err
				}
				continue
			}
		}
		if err := changeCgroupLimit(ctx, s, guest.Pid, c); err != nil {
			return fmt.Errorf("change %s: %w", c.key, err)
		}
	}
	return nil
}

func changeCgroupLimit(ctx context.Context, s *backend.Sandbox, guestPID int, c cgroupLimit) error {
	scope := formatScopeName(s.Name, guestPID)
	if filepath.Base(readUnifiedCgroup(guestPID)) == scope {
		manager := findSystemdManager()
		if manager == nil || !slices.Contains(manager.controllers, c.controller) {
			return fmt.Errorf("systemd cannot set the %s controller of %s", c.controller, scope)
		}
		return manager.setProperties(ctx, scope, c.properties)
	}
	parent, unified := readHostHierarchies().findParentGroup(c.controller)
	dir := filepath.Join(parent, s.Name)
	if _, err := os.Stat(dir); parent == "" || err != nil {
		return fmt.Errorf("the sandbox has no %s cgroup that this caller can write", c.controller)
	}
	if !unified && len(c.v1) > 1 { // the limit on memory may not pass that on memory and swap
		_ = writeExistingFile(filepath.Join(dir, c.v1[1][0]), c.v1[1][1])
	}
	return c.writeFiles(dir, unified)
}

// CheckHealth implements backend.HealthChecker. It makes groups of its own, and deletes them.
func (b *Backend) CheckHealth(ctx context.Context, _ backend.Spec) (backend.Health, error) {
	if err := Probe(ctx, b.Host); err != nil {
		return backend.Health{}, err
	}
	x := backend.Health{Summary: "namespaces on Linux " + readSetting(kernelRelease), UnenforcedLimits: map[string]backend.Problem{}}
	trial := &backend.Sandbox{Name: fmt.Sprint("berth-doctor-", os.Getpid())}
	defer removeCgroups(trial)
	manager := findSystemdManager()
	if manager != nil && endsAtLogout(manager.cgroupDir) {
		x.Problems = append(x.Problems, backend.Problem{What: "systemd may stop sandboxes when you log out", Fix: "run `loginctl enable-linger`"})
	}
	for _, key := range []string{config.KeyCPU, config.KeyMemory, config.KeyDisk, config.KeyPIDs} {
		trial.Spec = backend.Spec{Limits: backend.Limits{CPU: 1, MemoryMB: 1024, DiskMB: 1024, PIDs: 1024}, ExplicitKeys: []string{key}}
		if _, _, err := applyLimits(trial, manager); err != nil {
			limitErr, _ := errors.AsType[*backend.LimitError](err)
			x.UnenforcedLimits[key] = backend.Problem{What: limitErr.Reason, Fix: "use the docker backend where this limit matters"}
		}
	}
	b.describeStorage(ctx, &x)
	b.describeRedirect(ctx, &x)
	return x, nil
}
