// Package guest is the server that lives in a sandbox. It owns the shells and
// everything else that must outlast a client.
//
// The guest is PID 1 if possible, and otherwise a subreaper. In a container it starts as root, fills the persistent directories
// from the image, gives them to the image's user, and then becomes that user.
//
// Calls as another user go to a child guest for that user. The parent forwards them and merges the users' jobs, so holds, idle
// tracking and the proxy stay in one process. SO_PEERCRED proves that such a caller is the host: it has no PID in the sandbox's
// namespace, or is root, as an engine's relay is. A child gets data only from such callers.
package guest

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/guest/confine"
	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/netconfig"
	"github.com/berth/berth/internal/guest/ports"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// stopGracePeriod is how long processes have to end when the sandbox stops.
const stopGracePeriod = 2 * time.Second

// Options say where the guest keeps things.
type Options struct {
	// Sockets are the paths to listen on. The first must work; the others are
	// in mounts that may not support sockets.
	Sockets []string
	// Listener, unless it is 0, is the descriptor of a further socket.
	Listener int
	// Scratch holds pipes, and should be in memory.
	Scratch string
	// State holds checkpoints and logs, and outlives the guest.
	State string
	// Cgroup is the root of the sandbox's own cgroup files, if it has any.
	Cgroup string
	// MemoryLimitFile, if set, holds a limit in bytes that no cgroup enforces, so the guest must.
	MemoryLimitFile string
	// Private stops the guest when its owner disconnects.
	Private bool
	// Launched is set for a process of the host; see wire.Launch.
	Launched bool
	// IsUserGuest is set for a child of the sandbox's guest; see userGuest.
	IsUserGuest bool
	// Network describes the network namespace, if the guest has configured it.
	Network netconfig.Result
}

type server struct {
	Options
	instance  string
	procs     *proc.Table
	gate      proc.Gate
	vars      environ.Store
	usage     usageTracker
	pause     pauseState
	proxy     ports.Relay
	listeners listenerSet
	users     userRegistry
	// listProcesses returns the sandbox's processes, except the guest.
	listProcesses func() proc.ProcessSet
	// memoryMonitor is nil without a MemoryLimitFile.
	memoryMonitor *proc.MemoryMonitor

	// booting is held by Seed and Boot.
	booting sync.Mutex
	booted  atomic.Pointer[services]
	// bootEnv holds the variables that select the proxy and what is inherited from the host.
	bootEnv []string
	// trustsAuthority is wire.HelloResult.TrustsAuthority.
	trustsAuthority atomic.Bool
	systemTrust     systemTrust
	// handoff receives the environment that the image's entrypoint made.
	handoff chan []string
	owner   chan *wire.Conn
	// ctx ends when stop is called.
	ctx  context.Context
	stop context.CancelFunc
}

// Serve runs the guest until it is told to stop.
func Serve(o Options) error {
	if err := confine.StartSupervisor(o.State); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s := &server{
		Options: o, instance: strconv.FormatUint(rand.Uint64(), 36), procs: proc.NewTable(), gate: proc.NewGate(),
		handoff: make(chan []string, 1), owner: make(chan *wire.Conn, 1), ctx: ctx, stop: stop,
		proxy:         ports.Relay{Network: o.Network},
		listProcesses: proc.ListSandboxProcesses,
		memoryMonitor: proc.NewMemoryMonitor(o.MemoryLimitFile, wire.SharedTmpfsProbe),
	}
	s.booting.Lock() // until the guest has started, which the host need not wait for
	go s.watchSignals()
	if o.Private {
		go s.watchOwner()
	}
	if o.IsUserGuest {
		if err := createUserDirs(o); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(o.Scratch, 0o700), os.MkdirAll(o.State, 0o700)); err != nil {
		return err
	}
	session := s.newSessionHandlers()
	handlers := func() wire.Handlers {
		if booted := s.booted.Load(); booted != nil {
			return booted.handlers
		}
		return session
	}
	if os.Getpid() != 1 { // with which all the rest would have ended
		s.procs.KillOrphansAndSetMarker(o.State)
	}
	defer s.listeners.close()
	if err := s.listeners.start(o, handlers); err != nil {
		return err
	}
	if o.Listener != 0 {
		listener, err := openInheritedListener(o.Listener)
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }()
		go acceptLoop(listener, handlers)
	}
	if o.IsUserGuest {
		s.serveParent(handlers)
	}
	if o.Launched {
		if err := detachFromLauncher(); err != nil {
			return err
		}
	}
	proc.DisableParallelism()
	// A guest that cannot have its threads must fail before it boots, so that its sandbox is not created.
	if o.IsUserGuest || proc.IsProcessLimitLow(o.Cgroup) {
		proc.ReserveThreads()
	}
	s.booting.Unlock()

	<-ctx.Done()
	s.terminateAll()
	proc.ClearMarker(o.State)
	if booted := s.booted.Load(); booted != nil {
		return errors.Join(booted.shells.Close(), booted.deleteTemporaryCopies())
	}
	return nil
}

// terminateAll ends every process of the sandbox but the guest.
func (s *server) terminateAll() {
	s.users.stopGuests()
	s.procs.TerminateAll(stopGracePeriod)
}

// newSessionHandlers returns the methods that are answered before Boot, too.
func (s *server) newSessionHandlers() wire.Handlers {
	h := wire.Handlers{}
	wire.Hello.Handle(h, s.handleHello)
	wire.Seed.Handle(h, s.seedDirectories)
	wire.Boot.Handle(h, s.boot)
	wire.InstallTrust.Handle(h, s.installTrust)
	s.registerLifecycleHandlers(h)
	s.registerPauseHandlers(h)
	handoff.Handle(h, s.acceptHandoff)
	return h
}

func (s *server) handleHello(ctx context.Context, req wire.HelloRequest, stream *wire.Stream) (wire.HelloResult, error) {
	if err := s.usage.recordHandshake(); err != nil {
		return wire.HelloResult{}, err
	}
	s.thawIfFrozen(ctx)
	s.vars.Update(req.Env)
	if hasPrivilegedPeer(stream.Conn()) {
		s.users.updateVariables(ctx, req.Env)
	}
	s.setIdleTimeout(req.Idle)
	if req.Owner {
		select {
		case s.owner <- stream.Conn():
		default:
		}
	}
	return wire.HelloResult{
		Version: wire.Version, Instance: s.instance, Booted: s.booted.Load() != nil, Features: wire.Features,
		TrustsAuthority: s.trustsAuthority.Load(),
	}, nil
}
