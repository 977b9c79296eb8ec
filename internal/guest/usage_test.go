package guest

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/guest/jobs"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	// sleepMethod is a call that lasts for the duration in its request.
	sleepMethod wire.Method[time.Duration, wire.None] = "sleep"

	idleTimeout  = 10 * time.Minute
	idlePollTime = idleTimeout / 10
)

// fixture is a booted server without sockets or processes. It must be used in a synctest bubble.
type fixture struct {
	*server
	t *testing.T
	// running ends when the server asks to stop.
	running context.Context
	// hasJob adds a process to the one that the sandbox had at boot.
	hasJob *atomic.Bool
}

func newFixture(t *testing.T) fixture {
	running, stop := context.WithCancel(t.Context())
	s := &server{stop: stop, gate: proc.NewGate(), owner: make(chan *wire.Conn, 1)}
	hasJob := &atomic.Bool{}
	s.listProcesses = func() proc.ProcessSet {
		const entrypointPID, jobPID = 2, 3
		if hasJob.Load() {
			return proc.ProcessSet{entrypointPID: 0, jobPID: 0}
		}
		return proc.ProcessSet{entrypointPID: 0}
	}
	handlers := s.newSessionHandlers()
	sleepMethod.Handle(handlers, func(_ context.Context, duration time.Duration, _ *wire.Stream) (wire.None, error) {
		time.Sleep(duration)
		return wire.None{}, nil
	})
	s.booted.Store(s.trackUsage(&services{handlers: handlers, shells: shell.NewManager(shell.Config{}), jobs: &jobs.Manager{}}))
	return fixture{server: s, t: t, running: running, hasJob: hasJob}
}

func (f fixture) dial() *wire.Conn {
	hostEnd, guestEnd := net.Pipe()
	wire.NewServer(guestEnd, func() wire.Handlers { return f.booted.Load().handlers })
	conn := wire.NewClient(hostEnd)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (f fixture) connect(request wire.HelloRequest) *wire.Conn {
	conn := f.dial()
	mustCall(f.t, conn, wire.Hello, request)
	return conn
}

func mustCall[Req, Res any](t *testing.T, conn *wire.Conn, method wire.Method[Req, Res], request Req) Res {
	t.Helper()
	result, err := method.Call(t.Context(), conn, request)
	if err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	return result
}

// assertStopsWithin checks that the server stops no sooner than minDelay from now, and no later than maxDelay.
func (f fixture) assertStopsWithin(minDelay, maxDelay time.Duration) {
	f.t.Helper()
	start := time.Now()
	select {
	case <-f.running.Done():
	case <-time.After(2*maxDelay + time.Second):
	}
	if elapsed := time.Since(start); elapsed < minDelay || elapsed > maxDelay {
		f.t.Errorf("the server ran for %v, expected %v to %v", elapsed, minDelay, maxDelay)
	}
}

func TestIdleTimeoutStopsTheGuestAndRejectsLaterCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(wire.HelloRequest{Idle: idleTimeout})
		f.assertStopsWithin(idleTimeout, idleTimeout+idlePollTime)
		if _, err := sleepMethod.Call(t.Context(), conn, 0); !errors.Is(err, wire.Conflict) {
			t.Errorf("a call got %v, expected a conflict", err)
		}
		if _, err := conn.Handshake(t.Context(), wire.HelloRequest{}); !errors.Is(err, wire.Conflict) {
			t.Errorf("a handshake got %v, expected a conflict", err)
		}
	})
}

func TestUseRestartsTheIdleTimeout(t *testing.T) {
	for name, use := range map[string]func(fixture, *wire.Conn){
		"handshake":  func(f fixture, _ *wire.Conn) { f.connect(wire.HelloRequest{Idle: idleTimeout}) },
		"short call": func(f fixture, conn *wire.Conn) { mustCall(f.t, conn, sleepMethod, 0) },
		"long call":  func(f fixture, conn *wire.Conn) { mustCall(f.t, conn, sleepMethod, 3*idleTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				conn := f.connect(wire.HelloRequest{Idle: idleTimeout})
				time.Sleep(idleTimeout - time.Second)
				use(f, conn)
				f.assertStopsWithin(idleTimeout, idleTimeout+idlePollTime)
			})
		})
	}
}

func TestIdleTimeoutStartsWhenTheLastProcessExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.hasJob.Store(true)
		conn := f.connect(wire.HelloRequest{Idle: idleTimeout})
		time.Sleep(3*idleTimeout + time.Second)
		if activity := mustCall(t, conn, wire.Activity, wire.ActivityRequest{}); !activity.Busy || activity.Processes != 1 {
			t.Errorf("got %+v, expected one process", activity)
		}
		f.hasJob.Store(false)
		f.assertStopsWithin(idleTimeout-idlePollTime, idleTimeout+idlePollTime)
	})
}

func TestActivityQueryDoesNotRestartTheIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(wire.HelloRequest{Idle: idleTimeout})
		time.Sleep(idleTimeout / 2)
		if mustCall(t, conn, wire.Activity, wire.ActivityRequest{}).Busy {
			t.Error("an idle guest is busy")
		}
		f.assertStopsWithin(idleTimeout/2, idleTimeout/2+idlePollTime)
	})
}

func TestIdleTimeoutOfZeroCancelsAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.connect(wire.HelloRequest{Idle: idleTimeout})
		f.connect(wire.HelloRequest{})
		time.Sleep(10 * idleTimeout)
		if f.running.Err() != nil {
			t.Error("the guest stopped")
		}
	})
}

func TestHoldDelaysCallsAndTheIdleStopUntilItsConnectionCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(wire.HelloRequest{Idle: idleTimeout})
		holder := f.dial()
		mustCall(t, holder, wire.Hold, wire.HoldRequest{IfIdle: true})
		const holdDuration = 3 * idleTimeout
		time.AfterFunc(holdDuration, func() { _ = holder.Close() })
		start := time.Now()
		mustCall(t, conn, sleepMethod, 0)
		if elapsed := time.Since(start); elapsed != holdDuration {
			t.Errorf("the call took %v, expected %v", elapsed, holdDuration)
		}
		f.assertStopsWithin(idleTimeout, idleTimeout+idlePollTime)
	})
}

func TestHoldIfIdleFailsDuringACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newFixture(t).dial()
		call, err := sleepMethod.Start(conn, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if _, err := wire.Hold.Call(t.Context(), conn, wire.HoldRequest{IfIdle: true}); !errors.Is(err, wire.Conflict) {
			t.Errorf("got %v, expected a conflict", err)
		}
		if _, err := call.Result(); err != nil {
			t.Error(err)
		}
	})
}

func TestCallThatIsCancelledDuringAHoldNeverRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.dial()
		holder := f.dial()
		mustCall(t, holder, wire.Hold, wire.HoldRequest{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := sleepMethod.Call(ctx, conn, time.Minute); !errors.Is(err, wire.Cancelled) {
			t.Errorf("got %v, expected a cancellation", err)
		}
		_ = holder.Close()
		synctest.Wait()
		if mustCall(t, conn, wire.Activity, wire.ActivityRequest{}).Busy {
			t.Error("the call started after the hold")
			time.Sleep(time.Minute) // until it has returned
		}
	})
}
