package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

// GuestSession is a connection to a guest after the handshake, with what it was made from.
type GuestSession struct {
	Conn *wire.Conn
	// Env holds the configured variables, as the guest was given them.
	Env []wire.Variable

	sandbox resolvedSandbox
	guest   wire.HelloResult
	secrets sentSecrets
	// expiresAt comes well before an idle guest could stop. Unlike a command, the
	// handshake that renews the session is safe to lose to a guest that is stopping.
	expiresAt time.Time
}

// CommandTimeout is the configured time limit of a command.
func (s *GuestSession) CommandTimeout() time.Duration {
	return time.Duration(s.sandbox.settings.Terminal.Timeout * float64(time.Second))
}

// Spec is what the sandbox was created with.
func (s *GuestSession) Spec() backend.Spec { return s.sandbox.Sandbox.Spec }

// isOpen reports whether the session, which may be nil, has a live connection.
func (s *GuestSession) isOpen() bool { return s != nil && s.Conn.Err() == nil }

// isCurrent reports whether a call may use the session as it is.
func (s *GuestSession) isCurrent() bool {
	return s.isOpen() && time.Now().Before(s.expiresAt) && !s.sandbox.Expiry.IsDue() && !s.sandbox.HasPauseMarker() &&
		s.hasCurrentSettings() && s.sandbox.areGuardsCurrent()
}

// hasCurrentSettings reports whether the profile's files, the secrets and the forwarded variables are unchanged.
func (s *GuestSession) hasCurrentSettings() bool {
	if s.sandbox.settings.IsStale() || !s.secrets.isEqual(s.sandbox.describeSecrets()) {
		return false
	}
	if len(s.sandbox.settings.Terminal.ForwardEnv) == 0 {
		return true
	}
	variables, err := s.sandbox.listVariables()
	return err == nil && slices.EqualFunc(variables, s.Env, func(a, b wire.Variable) bool {
		return a.Absent == b.Absent && bytes.Equal(a.Value, b.Value)
	})
}

// syncFiles updates the sandbox's copies of host files, on a backend that cannot mount them.
func (s *GuestSession) syncFiles(ctx context.Context) error {
	syncer, isSyncer := s.sandbox.driver.(backend.Syncer)
	if !isSyncer {
		return nil
	}
	err := syncer.Sync(ctx, &s.sandbox.Sandbox, s.Conn)
	if errors.Is(err, wire.ErrClosed) {
		return fmt.Errorf("%w: %w", wire.ErrNotSent, err)
	}
	return err
}
