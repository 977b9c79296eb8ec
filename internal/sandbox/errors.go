package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Package berth documents these.
var (
	ErrClosed = errors.New("the sandbox's client is closed")
	ErrDrift  = errors.New("the settings no longer describe the sandbox")
	ErrPaused = errors.New("the sandbox is paused")

	ErrSandboxLimit = errors.New("the limit on concurrent sandboxes is reached")
)

// DriftError means that the settings no longer describe the existing sandbox.
type DriftError struct {
	// Keys are the settings that differ.
	Keys []string
	// Reason is why they were not applied, and what would apply them.
	Reason string
}

func (e *DriftError) Error() string {
	if slices.Equal(e.Keys, []string{config.KeyMountCwd}) {
		return "a file in the project that the host would run, such as .git/config, is new or was replaced, " +
			"and only a restart makes it read-only, but " + e.Reason
	}
	return fmt.Sprintf("the sandbox does not have the changed %s, because %s", strings.Join(e.Keys, ", "), e.Reason)
}

// Is matches ErrDrift.
func (e *DriftError) Is(target error) bool { return target == ErrDrift }

// transientError is a failure that may only mean that the sandbox changed its state concurrently.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// markTransient makes err retryable, unless it is permanent.
func markTransient(err error) error {
	if err == nil || isPermanent(err) {
		return err
	}
	return transientError{err}
}

// isPermanent reports whether err comes from the engine's absence or from a setting, which no retry changes.
func isPermanent(err error) bool {
	return errors.Is(err, backend.ErrUnavailable) || errors.As(err, new(*config.Error))
}

// canRollBack reports whether an operation that failed with err can still reach its engine to undo its work.
func canRollBack(ctx context.Context, err error) bool {
	return !errors.Is(err, backend.ErrUnavailable) && ctx.Err() == nil
}

func newUnreachableError(err error) error {
	return fmt.Errorf("cannot reach the sandbox's guest (`berth stop` restarts it): %w", err)
}

func newPendingRestoreError(err error) error {
	return fmt.Errorf("the snapshot is not yet restored; the next call tries again, or `berth reset --purge` keeps only snapshots: %w", err)
}
