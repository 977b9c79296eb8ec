package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service/logs"
)

// StartDetached runs a profile's gateway in a session of its own, for a machine with no service manager. It outlives the caller,
// and nothing restarts it. A gateway that is running is replaced if replacesRunning is set, and otherwise left alone.
func StartDetached(ctx context.Context, home config.Home, replacesRunning bool) error {
	return withControlLock(ctx, home, func(manager) error {
		if replacesRunning {
			if err := stopUnmanaged(ctx, home); err != nil {
				return err
			}
		}
		if _, isAlive, err := gateway.IsAlive(home); isAlive || err != nil {
			return err
		}
		if err := gateway.SetDesired(home, gateway.Running); err != nil {
			return err
		}
		return spawnGateway(ctx, home)
	})
}

// spawnGateway returns once the new gateway is up, or has exited.
func spawnGateway(ctx context.Context, home config.Home) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("start the gateway: %w", err)
	}
	cmd := exec.Command(self, "--profile", home.Profile, "gateway", "run") //nolint:gosec // this program
	cmd.Dir = home.Root
	cmd.Env = append(os.Environ(), "BERTH_HOME="+home.Root)
	detach.Configure(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the gateway: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var status Status
	waitErr := waitUntil(ctx, startTimeout, "the gateway to start; see `berth logs`", func() bool {
		status, err = GetStatus(ctx, home)
		return err != nil || len(exited) > 0 || status.Alive && status.State != gateway.Starting
	})
	if len(exited) > 0 {
		reason := cmp.Or(readLastError(logs.GatewayDir(home)), fmt.Sprint(<-exited))
		return fmt.Errorf("the gateway of profile %s did not start: %s", home.Profile, reason)
	}
	return cmp.Or(err, waitErr)
}
