package gateway

import (
	"context"
	"time"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

// reapInterval is the pause between two runs of the reaper.
const reapInterval = 5 * time.Minute

// NewReaperPart returns the part that removes stale sandbox resources, while terminal.docker_orphan_reaper is on.
func NewReaperPart() Part {
	return Part{"reaper", func(ctx context.Context, g *Gateway) (func() error, error) {
		return func() error {
			for tick := time.Tick(reapInterval); ctx.Err() == nil; {
				if c, _ := g.Config(); c.Terminal.OrphanReaper {
					g.reapSandboxes(ctx)
				}
				select {
				case <-ctx.Done():
				case <-tick:
				}
			}
			return nil
		}, nil
	}}
}

// reapSandboxes only logs a failure, since an engine that is down harms no other work.
func (g *Gateway) reapSandboxes(ctx context.Context) {
	var reaped []maintenance.Reaped
	profile, err := sandbox.LoadProfile(sandbox.Options{Home: g.Home.Root, Profile: g.Home.Profile})
	if err == nil {
		reaped, err = maintenance.Reap(ctx, profile, maintenance.ReapOptions{})
	}
	for _, r := range reaped {
		if r.Error == "" {
			g.Log.Info("reaped", "action", r.Action, "what", r.What, "name", r.Name)
		}
	}
	if err != nil && ctx.Err() == nil {
		g.Log.Warn("the reaper could not finish", "error", err)
	}
}
