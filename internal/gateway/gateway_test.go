package gateway

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/config"
)

func panicOnError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHome(t *testing.T) config.Home {
	t.Helper()
	return config.Home{Root: t.TempDir(), Profile: config.DefaultProfile}
}

func expectState(t *testing.T, home config.Home, expected string) State {
	t.Helper()
	state, err := ReadState(home)
	panicOnError(t, err)
	if state.GatewayState != expected {
		t.Fatalf("got %+v, expected the state %s", state, expected)
	}
	return state
}

// newIdlePart returns a part that runs until its context ends.
func newIdlePart(onStart func(*Gateway), onStop func()) Part {
	return Part{Name: "idle", Start: func(ctx context.Context, g *Gateway) (func() error, error) {
		onStart(g)
		return func() error {
			<-ctx.Done()
			onStop()
			return nil
		}, nil
	}}
}

// startGateway runs a gateway inside a synctest bubble. stop returns once it has ended.
func startGateway(t *testing.T, home config.Home, onStop func()) (g *Gateway, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	started := make(chan *Gateway)
	part := newIdlePart(func(g *Gateway) { started <- g }, onStop)
	go func() { result <- Run(ctx, home, slog.New(slog.DiscardHandler), part) }()
	g = <-started
	synctest.Wait()
	return g, func() {
		cancel()
		panicOnError(t, <-result)
	}
}

func waitForReload() {
	time.Sleep(reloadInterval)
	synctest.Wait()
}

func TestRunRecordsEachState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		panicOnError(t, SetDesired(home, Running))
		var whileStopping State
		g, stop := startGateway(t, home, func() {
			time.Sleep(time.Second)
			whileStopping, _ = ReadState(home)
		})
		expectState(t, home, Running)

		g.SetActive(3)
		g.ReportStatus("idle", errors.New("disk full"))
		waitForReload()
		if state := expectState(t, home, Degraded); state.ActiveAgents != 3 || state.Platforms["idle"].ErrorMessage != "disk full" {
			t.Errorf("got %+v", state)
		}
		g.ReportStatus("idle", nil)
		waitForReload()
		expectState(t, home, Running)

		stop()
		if state := expectState(t, home, Stopped); whileStopping.GatewayState != Draining || state.DesiredState != Running {
			t.Errorf("got %+v, then %+v", whileStopping, state)
		}
	})
}

func TestInvalidSettingsLeaveTheEarlierOnesInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		g, stop := startGateway(t, home, func() {})
		defer stop()
		for _, step := range []struct {
			value, state string
			failureLimit int
		}{{"5", Running, 5}, {"many", Degraded, 5}, {"12", Running, 12}} {
			panicOnError(t, os.WriteFile(home.ConfigPath(), []byte("kanban: {failure_limit: "+step.value+"}"), 0o600))
			waitForReload()
			expectState(t, home, step.state)
			if settings, _ := g.Config(); settings.Kanban.FailureLimit != step.failureLimit {
				t.Errorf("after the value %s, failure_limit is %d", step.value, settings.Kanban.FailureLimit)
			}
		}
	})
}

func TestAProfileHasOneGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		_, stop := startGateway(t, home, func() {})
		err := Run(t.Context(), home, slog.New(slog.DiscardHandler))
		if held, ok := errors.AsType[*HeldError](err); !ok || held.PID != os.Getpid() {
			t.Errorf("the second gateway: %v", err)
		}
		expectState(t, home, Running)
		stop()
		if _, alive, err := IsAlive(home); alive || err != nil {
			t.Errorf("after the stop: alive is %v, with the error %v", alive, err)
		}
	})
}

func TestAFailedStartStopsTheEarlierParts(t *testing.T) {
	home := newHome(t)
	cause := errors.New("address in use")
	failing := Part{Name: "api", Start: func(context.Context, *Gateway) (func() error, error) { return nil, cause }}
	stopped := false
	err := Run(t.Context(), home, slog.New(slog.DiscardHandler), newIdlePart(func(*Gateway) {}, func() { stopped = true }), failing)
	if state := expectState(t, home, StartupFailed); !errors.Is(err, cause) || !stopped || state.ExitReason != "api: address in use" {
		t.Errorf("got %v and %+v; stopped is %v", err, state, stopped)
	}
}

func TestDispatchInGatewayAppliesWithoutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		g, stop := startGateway(t, home, func() {})
		defer stop()
		turnedOff := make(chan bool, 1)
		go func() { turnedOff <- g.waitForDispatchSetting(t.Context(), false) }()
		waitForReload()
		if len(turnedOff) != 0 {
			t.Fatal("dispatching is off by default")
		}
		panicOnError(t, config.Set(home, "kanban.dispatch_in_gateway", "false"))
		waitForReload()
		if len(turnedOff) == 0 || !<-turnedOff {
			t.Error("the change was not noticed")
		}
	})
}

func TestStateFileFormats(t *testing.T) {
	for name, c := range map[string]struct {
		content, readError string
		shouldRun          bool
		preserved          bool
	}{
		"numeric time":  {content: `{"gateway_state": "degraded", "updated_at": 1700000000.5}`, shouldRun: true},
		"desired state": {content: `{"version": 1, "gateway_state": "running", "desired_state": "stopped"}`},
		"damaged":       {content: `{"version": 1, "gatew`, readError: "is damaged"},
		"newer":         {content: `{"version": 2}`, readError: "needs a newer Berth", preserved: true},
	} {
		t.Run(name, func(t *testing.T) {
			home := newHome(t)
			panicOnError(t, os.WriteFile(StatePath(home), []byte(c.content), 0o600))
			state, err := ReadState(home)
			if (err == nil) != (c.readError == "") || err != nil && !strings.Contains(err.Error(), c.readError) {
				t.Errorf("got the error %v, expected %q", err, c.readError)
			}
			if state.ShouldRun() != c.shouldRun {
				t.Errorf("ShouldRun is %v for %+v", state.ShouldRun(), state)
			}
			writeErr := SetDesired(home, Running)
			content, err := os.ReadFile(StatePath(home))
			panicOnError(t, err)
			if (writeErr != nil) != c.preserved || (string(content) == c.content) != c.preserved {
				t.Errorf("SetDesired returned %v, and left %s", writeErr, content)
			}
		})
	}
}
