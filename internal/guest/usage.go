package guest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

var errStopping = wire.Errorf(wire.Conflict, "the sandbox was stopping, so the call did not run; retry it")

// usageTracker knows whether the sandbox is in use. A call passes through it, so none
// can begin between a finding that the sandbox is idle and what is done about it.
type usageTracker struct {
	mu          sync.Mutex
	activeCalls int
	lastUsed    time.Time
	// holders are the connections that calls wait for.
	holders []*wire.Conn
	// observers are the connections whose calls do not count as a use.
	observers []*wire.Conn
	// isStopping means that the guest is stopping because its idle timeout expired.
	isStopping bool
	// bootProcesses are the processes that boot left, which the next boot starts again.
	bootProcesses proc.ProcessSet
	idleTimeout   time.Duration
	idleTimer     *time.Timer
}

// trackUsage makes every call of booted services count as a use, and adds those that do not.
func (s *server) trackUsage(booted *services) *services {
	s.usage.mu.Lock()
	s.usage.bootProcesses = s.listProcesses()
	s.usage.lastUsed = time.Now()
	s.usage.mu.Unlock()
	for name, handler := range booted.handlers {
		onlyReads := slices.Contains([]string{string(wire.ReadFile), string(wire.ReadLines), string(wire.StatFile), string(wire.ListDir)}, name)
		booted.handlers[name] = func(stream *wire.Stream, request []byte) (any, error) {
			isUse, err := s.usage.beginCall(stream)
			if err != nil {
				return nil, err
			}
			if isUse {
				defer s.usage.endCall()
			}
			s.memoryMonitor.BeginCall()
			defer s.memoryMonitor.EndCall()
			if !onlyReads {
				defer s.listeners.repair()
			}
			// The caller may have disconnected during the hold, and its call must not run later.
			if err := stream.Conn().Err(); err != nil {
				return nil, err
			}
			if isUse {
				s.thawIfFrozen(s.ctx)
			}
			if isUse && !onlyReads {
				s.systemTrust.refresh()
			}
			return handler(stream, request)
		}
	}
	s.registerLifecycleHandlers(booted.handlers)
	s.registerPauseHandlers(booted.handlers)
	if s.IsUserGuest {
		s.registerParentMethods(booted.handlers, booted)
	}
	return booted
}

// addObserver keeps the later calls on the stream's connection from counting as a use.
func (s *server) addObserver(_ context.Context, _ wire.None, stream *wire.Stream) (wire.ObserveResult, error) {
	u := &s.usage
	u.mu.Lock()
	defer u.mu.Unlock()
	u.observers = slices.DeleteFunc(u.observers, func(conn *wire.Conn) bool { return conn.Err() != nil })
	u.observers = append(u.observers, stream.Conn())
	return wire.ObserveResult{Booted: s.booted.Load() != nil}, nil
}

// beginCall waits while the sandbox is held, and fails if the call is cancelled meanwhile. If it counts as a use, endCall must follow.
func (u *usageTracker) beginCall(stream *wire.Stream) (isUse bool, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.isHeld() {
		u.waitForHolders(stream.Context())
		if err := stream.Context().Err(); err != nil {
			return false, err
		}
	}
	if u.isStopping {
		return false, errStopping
	}
	if slices.Contains(u.observers, stream.Conn()) {
		return false, nil
	}
	u.activeCalls++
	return true, nil
}

// waitUntilReleased blocks while the sandbox is held, or until ctx ends. It does not count as a use.
func (u *usageTracker) waitUntilReleased(ctx context.Context) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waitForHolders(ctx)
}

// waitForHolders is waitUntilReleased for a caller that holds u.mu, which it releases while it waits.
func (u *usageTracker) waitForHolders(ctx context.Context) {
	for u.isHeld() && ctx.Err() == nil {
		holder := u.holders[0]
		u.mu.Unlock()
		select {
		case <-holder.Done():
		case <-ctx.Done():
		}
		u.mu.Lock()
	}
}

// recordHandshake counts a handshake as a use, so that the guest is still there for the call that follows it.
func (u *usageTracker) recordHandshake() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.isStopping {
		return errStopping
	}
	u.lastUsed = time.Now()
	return nil
}

func (u *usageTracker) endCall() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.activeCalls--
	u.lastUsed = time.Now()
}

func (u *usageTracker) isHeld() bool {
	u.holders = slices.DeleteFunc(u.holders, func(c *wire.Conn) bool { return c.Err() != nil })
	return len(u.holders) > 0
}

// getActivity needs usage.mu to be held.
func (s *server) getActivity() wire.ActivityResult {
	processCount := s.countProcesses(true)
	return wire.ActivityResult{Busy: processCount > 0 || s.usage.activeCalls > 0, Processes: processCount}
}

// countProcesses counts all but the guests, idle shells and what boot left. It needs usage.mu to be held.
func (s *server) countProcesses(includeServices bool) int {
	booted := s.booted.Load()
	if booted == nil {
		return 0
	}
	processes := s.listProcesses()
	classes := s.classifyProcesses(booted)
	excludedPIDs := classes.Idle
	if !includeServices {
		excludedPIDs = append(excludedPIDs, classes.Services...)
	}
	return processes.CountExcluding(s.usage.bootProcesses, excludedPIDs)
}

// setIdleTimeout sets how long the sandbox may go unused. Zero is for ever.
func (s *server) setIdleTimeout(idle time.Duration) {
	u := &s.usage
	u.mu.Lock()
	defer u.mu.Unlock()
	if idle == u.idleTimeout {
		return
	}
	u.idleTimeout = idle
	if u.idleTimer == nil {
		u.idleTimer = time.AfterFunc(0, s.checkIdle)
	} else {
		u.idleTimer.Reset(0)
	}
}

// checkIdle polls ten times in each period, because the kernel reports only the
// deaths of direct children, and the period must start when the last process exits.
func (s *server) checkIdle() {
	u := &s.usage
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.idleTimeout <= 0:
		return
	// The next boot starts services again, except in a private sandbox, which has none.
	case s.booted.Load() == nil || u.activeCalls > 0 || u.isHeld() || s.pause.isFrozen.Load() || s.countProcesses(s.Private) > 0:
		u.lastUsed = time.Now()
	case time.Since(u.lastUsed) >= u.idleTimeout:
		u.isStopping = true
		s.stop()
		return
	}
	u.idleTimer.Reset(u.idleTimeout / 10)
}
