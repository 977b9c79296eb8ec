package native

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// startGuest launches the guest under its limits, in a systemd scope if there can be one, and sets Sandbox.Limits.
func (b *Backend) startGuest(ctx context.Context, p plan) error {
	s := p.sandbox
	previous := cgroups{controls: buildCgroupLimits(s.Limits)}
	err := b.launchGuest(ctx, p, findSystemdManager())
	if errors.Is(err, errScope) && ctx.Err() == nil {
		b.printWarning(err.Error())
		err = b.launchGuest(ctx, p, nil)
	}
	if err != nil {
		return err
	}
	current := cgroups{controls: buildCgroupLimits(s.Limits)}
	for _, c := range buildCgroupLimits(s.Spec.Limits) {
		if previous.enforcesLimit(c.key) && !current.enforcesLimit(c.key) {
			b.printWarning(c.key + " is not enforced until the sandbox's next start, because this caller has no cgroup for it; " +
				"under systemd, `loginctl enable-linger` gives every caller one")
		}
	}
	return nil
}

// launchGuest is one attempt of startGuest. With a nil manager, Berth makes the cgroups itself.
func (b *Backend) launchGuest(ctx context.Context, p plan, manager *systemdManager) (err error) {
	s := p.sandbox
	createCgroups := sync.OnceValue(func() (err error) {
		if p.cgroups, s.Limits, err = applyLimits(s, manager); err != nil {
			return err
		}
		return p.syncMemoryLimitFile()
	})
	for _, mount := range p.listOwnMounts() {
		if err := fstree.MakeDir(mount.Source); err != nil {
			return err
		}
	}
	// A guest starts in its version 2 group. It joins any other itself, so those are created while it loads.
	if manager == nil && readHostHierarchies().hasUnifiedControllers() {
		if err := createCgroups(); err != nil {
			return err
		}
	}
	var cgroupDir string
	var request wire.Launch
	buildRequest := func(pid int) (err error) {
		if err := createCgroups(); err != nil {
			return err
		}
		if manager == nil {
			cgroupDir = readUnifiedCgroup(pid)
		} else {
			if cgroupDir, err = manager.startScope(ctx, formatScopeName(s.Name, pid), pid, p.cgroups.controls); err != nil {
				return err
			}
			p.cgroups.mounts = listUnifiedMounts(cgroupDir)
		}
		request, err = p.buildLaunchRequest()
		return err
	}
	process := newGuestProcess(p.mapping)
	process.Env = []string{"GOMAXPROCS=2"} // the threads that build the jail
	process.Descriptors = 200              // about one for each mount
	process.Request = func() wire.Launch { return request }
	process.AfterStart = func(pid int) error {
		var steps errgroup.Group
		steps.Go(func() error { return p.mapping.Apply(pid) })
		steps.Go(func() error { return buildRequest(pid) })
		return steps.Wait()
	}
	release, err := configureStartCgroup(&process.Attr, p.cgroups.unified)
	if err != nil {
		return err
	}
	defer release()
	if err := b.Launch(ctx, s, process); err != nil {
		if ctx.Err() == nil {
			if refusal := Probe(ctx, b.Host); errors.Is(refusal, backend.ErrUnavailable) {
				return refusal
			}
		}
		return err
	}
	if !s.Private && endsAtLogout(cgroupDir) {
		b.printWarning("systemd may stop the sandbox when you log out; `loginctl enable-linger` keeps it running")
	}
	return nil
}

func (b *Backend) printWarning(text string) { _, _ = fmt.Fprintln(b.Progress, "berth:", text) }
