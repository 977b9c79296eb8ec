package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service/logs"
)

// startTimeout is how long a gateway has to come up.
const startTimeout = 45 * time.Second

// ErrStopped means that there was no gateway to restart.
var ErrStopped = errors.New("the gateway is stopped")

// withControlLock runs fn as the only one that controls the profile's gateway. m is nil if there is no manager.
func withControlLock(ctx context.Context, home config.Home, fn func(m manager) error) error {
	if err := os.MkdirAll(home.Root, 0o700); err != nil {
		return err
	}
	unlock, err := filelock.Lock(ctx, filepath.Join(home.Dir(), "gateway.control"))
	if err != nil {
		return err
	}
	defer unlock()
	return fn(findManager(home.Root))
}

func isInstalled(m manager, home config.Home) bool {
	return m != nil && pathExists(m.getServicePath(home))
}

func checkManager(m manager) error {
	err := ErrNoManager
	if m != nil {
		err = m.checkReady()
	}
	if err != nil {
		return fmt.Errorf("%w; `berth gateway run` needs none", err)
	}
	return nil
}

// Start has the manager keep a profile's gateway running, across reboots too.
// It returns once the gateway is up, or with why it is not.
func Start(ctx context.Context, home config.Home) error {
	return withControlLock(ctx, home, func(m manager) error {
		s, err := getManagedStatus(ctx, m, home)
		if err == nil {
			err = gateway.SetDesired(home, gateway.Running)
		}
		if err != nil {
			return err
		}
		return startService(ctx, m, home, !s.Alive)
	})
}

// Restart ends a gateway and starts another. Its workers run on. A stopped one
// stays so, and the error is ErrStopped.
func Restart(ctx context.Context, home config.Home) error {
	return withControlLock(ctx, home, func(m manager) error {
		s, err := getManagedStatus(ctx, m, home)
		if err != nil {
			return err
		}
		if s.State == gateway.Stopped && s.Desired != gateway.Running {
			return fmt.Errorf("%w; `berth -p %s gateway start` starts it", ErrStopped, home.Profile)
		}
		return startService(ctx, m, home, true)
	})
}

// getManagedStatus returns the status of a gateway that the manager may control.
func getManagedStatus(ctx context.Context, m manager, home config.Home) (Status, error) {
	s, err := GetStatus(ctx, home)
	if err == nil && s.Alive && s.Manager == None {
		err = &gateway.HeldError{Profile: home.Profile, PID: s.PID}
	}
	return s, cmp.Or(err, checkManager(m))
}

// startService with restart first ends whatever the manager runs, such as a pause between two tries.
func startService(ctx context.Context, m manager, home config.Home, restart bool) error {
	uncancellable := context.WithoutCancel(ctx) // an interrupt must not leave it down
	err := m.install(uncancellable, home)
	if err == nil && restart {
		err = m.stop(uncancellable, home)
		if err == nil {
			err = ResetAttempts(logs.GatewayDir(home))
		}
	}
	if err == nil {
		err = m.start(uncancellable, home)
	}
	if err != nil {
		return err
	}
	var s Status
	waited := waitUntil(ctx, startTimeout, "the gateway to come up; see `berth logs`", func() bool {
		s, err = GetStatus(ctx, home)
		return err != nil || s.State != gateway.Starting
	})
	if err = cmp.Or(err, waited); err == nil && !s.Alive {
		err = fmt.Errorf("the gateway of profile %s did not start: %s", home.Profile,
			cmp.Or(s.Reason, "see `berth logs`, and the log of "+m.getName()))
	}
	return err
}

// Stop ends a profile's gateway, even one that was run by hand, and keeps it
// down across reboots. Its workers run on.
func Stop(ctx context.Context, home config.Home) error {
	return withControlLock(ctx, home, func(m manager) error {
		if err := gateway.SetDesired(home, gateway.Stopped); err != nil {
			return err
		}
		return stopService(ctx, m, home)
	})
}

func stopService(ctx context.Context, m manager, home config.Home) error {
	if isInstalled(m, home) {
		if err := m.stop(ctx, home); err != nil {
			return err
		}
	}
	if err := ResetAttempts(logs.GatewayDir(home)); err != nil {
		return err
	}
	return stopUnmanaged(ctx, home)
}

// Install writes the service file of a profile's gateway, and returns its path.
// It starts nothing; Start installs too.
func Install(ctx context.Context, home config.Home) (path string, err error) {
	err = withControlLock(ctx, home, func(m manager) error {
		if m == nil {
			return checkManager(m)
		}
		path = m.getServicePath(home)
		return m.install(ctx, home)
	})
	return path, err
}

// Uninstall ends a profile's gateway, and deletes its service file. It
// leaves the desired state alone.
func Uninstall(ctx context.Context, home config.Home) error {
	return withControlLock(ctx, home, func(m manager) error {
		if err := stopService(ctx, m, home); err != nil || !isInstalled(m, home) {
			return err
		}
		return m.uninstall(ctx, home)
	})
}

// Register gives a new profile its service, down, where every profile has one.
func Register(ctx context.Context, home config.Home) error {
	if m, inImage := findManager(home.Root).(s6Manager); inImage {
		return m.install(ctx, home)
	}
	return nil
}
