package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/sandbox/store"
)

// transientRetry covers the time for which an engine may call a sandbox running after its guest has exited.
var transientRetry = backoff.Policy{Initial: 10 * time.Millisecond, Max: 500 * time.Millisecond, Timeout: 5 * time.Second}

// attach returns a session with a booted guest. previous is the client's last one, or nil.
func (c *components) attach(ctx context.Context, previous *GuestSession) (session *GuestSession, err error) {
	if session, err = c.attachWithoutLock(ctx, previous); session != nil || err != nil {
		return session, err
	}
	unlock, err := c.Identity.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for range transientRetry.Attempts(ctx) {
		if session, err = c.attachWithLock(ctx, previous); !errors.As(err, new(transientError)) {
			break
		}
	}
	return session, err
}

// attachWithoutLock is the warm path, which needs no engine. It returns no session
// and no error if the sandbox needs a state transition first.
func (c *components) attachWithoutLock(ctx context.Context, previous *GuestSession) (*GuestSession, error) {
	record, err := c.Identity.ReadRecord()
	if record == nil || record.Phase != store.PhaseCreated || record.Staging != store.StagingNone {
		return nil, err
	}
	if record.IsPaused || record.Expiry.IsDue() || record.HasPauseMarker() {
		return nil, nil
	}
	sandbox, err := c.resolver.resolve(record)
	if err != nil {
		return nil, err
	}
	if !c.options.AsIs && !c.isUpToDate(sandbox) || !sandbox.isCopyReady() {
		return nil, nil
	}
	session, err := c.connector.connect(ctx, sandbox, previous)
	switch {
	case err == nil && session.guest.Booted:
		return session, nil
	case err == nil:
		_ = session.Conn.Close()
	case isPermanent(err):
		return nil, err
	}
	return nil, nil
}

func (c *components) attachWithLock(ctx context.Context, previous *GuestSession) (*GuestSession, error) {
	machine, err := c.loadMachine(ctx)
	switch {
	case err != nil:
		return nil, err
	case machine == nil:
		return c.createSandbox(ctx, nil)
	case machine.Phase == store.PhaseRemoved:
		return c.createSandbox(ctx, machine.Record)
	}
	return machine.startForCall(ctx, previous)
}

// isUpToDate reports whether a running sandbox may be used as it is.
func (c *components) isUpToDate(sandbox resolvedSandbox) bool {
	desiredSpec, err := sandbox.buildApplicableSpec(false)
	return err == nil && len(computeDrift(desiredSpec, sandbox.Sandbox.Stored).keys) == 0 &&
		!c.resolver.hasUnstoredOverrides(sandbox.Record) && sandbox.areGuardsCurrent()
}

// resolveExisting resolves a sandbox that has not been removed, without its lock.
func (c *components) resolveExisting() (resolvedSandbox, error) {
	record, err := c.Identity.ReadExisting()
	if err != nil {
		return resolvedSandbox{}, err
	}
	return c.resolver.resolve(record)
}

// resolveOrNew resolves the sandbox that attach would return, whether or not it exists.
func (c *components) resolveOrNew() (resolvedSandbox, error) {
	record, err := c.Identity.ReadRecord()
	if err != nil {
		return resolvedSandbox{}, err
	}
	if !record.Exists() {
		record = c.Identity.NewRecord(store.PhaseCreating)
	}
	return c.resolver.resolve(record)
}
