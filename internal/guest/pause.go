package guest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// pauseState is the guest's part of a pause.
type pauseState struct {
	isFrozen atomic.Bool

	mu      sync.Mutex
	freezer proc.Freezer
	// holder is the connection of the last Freeze. While it is open the host is stopping the guest, and nothing thaws.
	holder *wire.Conn
	// continueServices ends the last pauseServices, if there was one. It may be called twice.
	continueServices func()
}

func (s *server) registerPauseHandlers(handlers wire.Handlers) {
	wire.Freeze.Handle(handlers, func(ctx context.Context, _ wire.None, stream *wire.Stream) (wire.None, error) {
		return wire.None{}, s.freezeProcesses(ctx, stream.Conn())
	})
	wire.Thaw.Handle(handlers, func(ctx context.Context, _ wire.None, _ *wire.Stream) (wire.None, error) {
		s.thawIfFrozen(ctx)
		return wire.None{}, nil
	})
}

func (s *server) freezeProcesses(ctx context.Context, holder *wire.Conn) error {
	if err := s.addHolder(holder, false); err != nil {
		return err
	}
	if booted := s.booted.Load(); booted != nil {
		s.saveShells(ctx, booted)
	}
	var userGuestPIDs []int // they must answer during a snapshot
	for _, guest := range s.users.listGuests() {
		userGuestPIDs = append(userGuestPIDs, guest.process.Pid)
	}
	s.pause.mu.Lock()
	defer s.pause.mu.Unlock()
	if s.pause.continueServices != nil { // or they would look as if the user had stopped them
		s.pause.continueServices()
	}
	s.pause.holder = holder
	s.pause.isFrozen.Store(true)
	return s.pause.freezer.Freeze(ctx, func() []int {
		pids := slices.Collect(maps.Keys(proc.ListSandboxProcesses()))
		return slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(userGuestPIDs, pid) })
	})
}

// thawIfFrozen continues the processes for a caller that is still there when the sandbox is no longer held.
func (s *server) thawIfFrozen(ctx context.Context) {
	if !s.pause.isFrozen.Load() {
		return
	}
	s.usage.waitUntilReleased(ctx)
	_ = s.usage.recordHandshake() // the time spent paused is not idle time
	s.pause.mu.Lock()
	defer s.pause.mu.Unlock()
	if ctx.Err() == nil && s.pause.holder.Err() != nil {
		s.pause.freezer.Thaw()
		s.pause.isFrozen.Store(false)
	}
}
