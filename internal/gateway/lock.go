package gateway

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
)

// HeldError means that the profile has a gateway already.
type HeldError struct {
	Profile string
	PID     int
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("profile %s already has a gateway, process %d; end it with `berth gateway stop`", e.Profile, e.PID)
}

func getLockPath(home config.Home) string { return filepath.Join(home.Dir(), "gateway.lock") }
func getPIDPath(home config.Home) string  { return filepath.Join(home.Dir(), "gateway.pid") }

// IsAlive reports whether the profile's gateway runs. The process id is 0 in the
// instant before a new gateway has written it.
func IsAlive(home config.Home) (pid int, alive bool, err error) {
	if isLocked, err := filelock.IsLocked(getLockPath(home)); !isLocked {
		return 0, false, err
	}
	text, _ := os.ReadFile(getPIDPath(home))
	pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	return pid, true, nil
}

// acquireLock takes the profile's lock, which the kernel releases when the process exits.
func acquireLock(ctx context.Context, home config.Home) (release func(), err error) {
	if err := makeRoot(home); err != nil {
		return nil, err
	}
	lock := flock.New(getLockPath(home))
	polling := backoff.Policy{Initial: 5 * time.Millisecond}
	var held bool
	for range polling.Attempts(ctx) {
		if held, err = lock.TryLock(); err != nil {
			return nil, err
		}
		if held {
			break
		}
		// A caller of IsAlive has the lock for an instant, and is no gateway.
		if pid, alive, err := IsAlive(home); err != nil {
			return nil, err
		} else if alive && pid != 0 {
			return nil, &HeldError{home.Profile, pid}
		}
	}
	if !held {
		return nil, ctx.Err()
	}
	release = func() {
		_ = os.Remove(getPIDPath(home))
		_ = lock.Close()
	}
	if err := os.WriteFile(getPIDPath(home), fmt.Appendln(nil, os.Getpid()), 0o600); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
