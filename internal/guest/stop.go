package guest

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/berth/berth/internal/wire"
)

// stopSignal is how an engine stops a guest that is PID 1. Such a guest takes no
// notice of the usual signals, so that a stray `kill 1` or `pkill` has no effect.
const stopSignal = syscall.Signal(wire.StopSignal)

func (s *server) watchSignals() {
	signals := make(chan os.Signal, 16)
	// They are caught and not ignored, because children would inherit that.
	signal.Notify(signals, stopSignal, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE,
		syscall.SIGABRT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended { // a job is no call
			s.listeners.repair()
		}
	}()
	for sig := range signals {
		if sig == stopSignal || os.Getpid() != 1 && (sig == syscall.SIGTERM || sig == syscall.SIGINT) {
			s.stop()
		}
	}
}

// watchOwner stops a private guest whose owner has disconnected, sent nothing for wire.OwnerTimeout, or never connected.
func (s *server) watchOwner() {
	defer s.stop()
	tick := time.NewTicker(wire.OwnerTimeout)
	defer tick.Stop()
	var owner *wire.Conn
	select {
	case owner = <-s.owner:
		tick.Reset(wire.OwnerTimeout)
	case <-tick.C:
		return
	}
	for seen := uint64(0); seen != owner.Received(); {
		seen = owner.Received()
		select {
		case <-owner.Done():
			return
		case <-tick.C:
		}
	}
}
