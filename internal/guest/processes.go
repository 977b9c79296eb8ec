package guest

import (
	"context"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// The methods that a guest calls on its user guests. They do not count as a use.
const (
	classifyProcessesMethod wire.Method[wire.None, processClasses] = "processes.classify"
	saveShellsMethod        wire.Method[wire.None, wire.None]      = "shells.save"
)

// classifyTimeout is how long a user guest has to classify its processes, after which they all count as work.
const classifyTimeout = 2 * time.Second

// pauseServicesTimeout bounds the scans for a service that keeps forking, because the guest may not signal it.
const pauseServicesTimeout = 3 * time.Second

// processClasses are the processes that are no command's or ordinary job's.
type processClasses struct {
	// Idle are waiting shells and user guests.
	Idle     []int `json:"idle"`
	Services []int `json:"services"`
}

// classifyProcesses covers this guest's processes and those of its user guests.
func (s *server) classifyProcesses(booted *services) processClasses {
	classes := processClasses{Idle: booted.shells.IdlePIDs(), Services: booted.jobs.ListServicePIDs()}
	for _, guest := range s.users.listGuests() {
		ctx, cancel := context.WithTimeout(context.Background(), classifyTimeout)
		found, _ := classifyProcessesMethod.Call(ctx, guest.conn, wire.None{})
		cancel()
		classes.Idle = append(append(classes.Idle, found.Idle...), guest.process.Pid)
		classes.Services = append(classes.Services, found.Services...)
	}
	return classes
}

// saveShells writes the checkpoints of every user. It ignores a failure, since a full
// disk must not prevent the restore or recreation that would end it.
func (s *server) saveShells(ctx context.Context, booted *services) {
	_ = s.gate.Do(ctx, booted.shells.SaveCheckpoints)
	for _, guest := range s.users.listGuests() {
		_, _ = callUserGuest(ctx, guest, saveShellsMethod, wire.None{})
	}
}

func (s *server) registerParentMethods(handlers wire.Handlers, booted *services) {
	classifyProcessesMethod.Handle(handlers, func(context.Context, wire.None, *wire.Stream) (processClasses, error) {
		return s.classifyProcesses(booted), nil
	})
	saveShellsMethod.Handle(handlers, func(ctx context.Context, _ wire.None, _ *wire.Stream) (wire.None, error) {
		s.saveShells(ctx, booted)
		return wire.None{}, nil
	})
}

// pauseServices stops the processes of services until holder is closed. A snapshot then has their
// files as they were at one instant, from which a database recovers as it does after a power failure.
func (s *server) pauseServices(booted *services, holder *wire.Conn) {
	if s.pause.isFrozen.Load() { // they are stopped, and must stay so
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), pauseServicesTimeout)
	defer cancel()
	var freezer proc.Freezer
	_ = freezer.Freeze(ctx, func() []int { return s.classifyProcesses(booted).Services }) // the snapshot proceeds after a timeout
	continueServices := sync.OnceFunc(freezer.Thaw)
	s.pause.mu.Lock()
	defer s.pause.mu.Unlock()
	s.pause.continueServices = continueServices
	go func() {
		<-holder.Done()
		continueServices()
	}()
}
