// Package gateway is a profile's long-running process. It holds the profile's
// lock, keeps gateway_state.json and the settings current, and runs its parts.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/config"
)

// ExitConfig is the exit code for bad settings, after which a restart would not help.
const ExitConfig = 78

// reloadInterval is how often the settings' files are looked at.
const reloadInterval = 250 * time.Millisecond

// Part is one thing that a gateway runs.
type Part struct {
	// Name is its key under platforms in the state file.
	Name string
	// Start does what must succeed for the gateway to come up, such as listening.
	// A *config.Error from it ends the gateway with ExitConfig. run, which is nil
	// if the part is turned off, returns once ctx ends; an error ends the gateway.
	Start func(ctx context.Context, g *Gateway) (run func() error, err error)
}

// Gateway is what its parts see of a running gateway.
type Gateway struct {
	Home config.Home
	Log  *slog.Logger

	mu       sync.Mutex
	config   *config.Config
	reloaded chan struct{}
	parts    map[string]Platform
	active   int
	// dirty asks for the state file to be written.
	dirty bool
}

// Config returns the newest valid settings, and a channel that is closed when there are newer ones.
func (g *Gateway) Config() (*config.Config, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.config, g.reloaded
}

// ReportStatus records a part's fault, or with nil that it has none. While
// any part has a fault, the gateway is degraded. A new fault is logged.
func (g *Gateway) ReportStatus(part string, fault error) {
	p := Platform{State: Running, UpdatedAt: getCurrentTime()}
	if fault != nil {
		p.State = Degraded
		p.ErrorMessage = fault.Error()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.parts[part]; old.State != p.State || old.ErrorMessage != p.ErrorMessage {
		p.Address = old.Address
		g.parts[part] = p
		g.dirty = true
		if fault != nil {
			g.Log.Error(p.ErrorMessage, "part", part)
		}
	}
}

// RecordAddress records where a part listens. Its Start calls it.
func (g *Gateway) RecordAddress(part, address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.parts[part] = Platform{Address: address}
}

// SetActive records how many workers the gateway watches.
func (g *Gateway) SetActive(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dirty = g.dirty || n != g.active
	g.active = n
}

// Run is the gateway of a profile, until ctx ends. It returns a *HeldError if
// there is one already, and a *config.Error if the settings are invalid.
func Run(ctx context.Context, home config.Home, log *slog.Logger, parts ...Part) error {
	release, err := acquireLock(ctx, home)
	if err != nil {
		return err
	}
	defer release()
	err = updateState(home, func(s *State) {
		*s = State{PID: os.Getpid(), Argv: os.Args, StartTime: time.Now().Unix(), GatewayState: Starting, DesiredState: s.DesiredState}
	})
	if err != nil {
		return err
	}

	g := &Gateway{Home: home, Log: log, reloaded: make(chan struct{}), parts: map[string]Platform{}}
	stoppable, stop := context.WithCancel(ctx)
	defer stop()
	group, groupCtx := errgroup.WithContext(stoppable)
	end := Stopped
	reason := "asked to stop"
	if err = g.startParts(groupCtx, group, parts); err == nil {
		log.Info("gateway started", "profile", home.Profile, "pid", os.Getpid())
		g.runRefreshLoop(groupCtx)
		g.writeState(func(s *State) { s.GatewayState = Draining })
		err = group.Wait()
	} else {
		stop()
		end = StartupFailed
		_ = group.Wait()
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		end = Stopped
		err = nil
	}
	if err != nil {
		reason = err.Error()
	} else {
		log.Info("gateway stopped; its workers run on")
	}
	g.writeState(func(s *State) {
		s.GatewayState = end
		s.ExitReason = reason
		s.ActiveAgents = 0
		s.Platforms = nil
	})
	return err
}

func (g *Gateway) startParts(ctx context.Context, group *errgroup.Group, parts []Part) (err error) {
	if g.config, err = config.Load(g.Home); err != nil {
		if !errors.As(err, new(*config.Error)) {
			err = &config.Error{Err: err} // a file that cannot be read stays so
		}
		return err
	}
	g.logWarnings(g.config)
	var runs []func() error
	defer func() { // even after a failure, so that each part releases its resources
		for _, run := range runs {
			group.Go(run)
		}
	}()
	for _, part := range parts {
		run, err := part.Start(ctx, g)
		if err != nil {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
		if run != nil {
			g.ReportStatus(part.Name, nil)
			runs = append(runs, run)
		}
	}
	g.dirty = true
	return nil
}

func (g *Gateway) logWarnings(c *config.Config) {
	for _, warning := range c.Warnings {
		g.Log.Warn(warning)
	}
}

// runRefreshLoop reloads the settings and writes the state file, until ctx ends.
func (g *Gateway) runRefreshLoop(ctx context.Context) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for seen, _ := g.Config(); ; {
		if seen.IsStale() {
			seen = g.reloadConfig(seen)
		}
		g.publishState()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// reloadConfig keeps the settings in force if the new ones are bad. It returns what it read.
func (g *Gateway) reloadConfig(seen *config.Config) *config.Config {
	c, err := config.Load(g.Home)
	if err != nil {
		g.ReportStatus("config", fmt.Errorf("%w; the earlier settings stay in force", err))
		if c == nil {
			return seen
		}
		return c
	}
	g.logWarnings(c)
	g.Log.Info("settings reloaded")
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.parts, "config")
	close(g.reloaded)
	g.config = c
	g.reloaded = make(chan struct{})
	g.dirty = true
	return c
}

func (g *Gateway) publishState() {
	g.mu.Lock()
	dirty := g.dirty
	parts := maps.Clone(g.parts)
	active := g.active
	g.dirty = false
	g.mu.Unlock()
	if !dirty {
		return
	}
	g.writeState(func(s *State) {
		s.GatewayState = Running
		s.Platforms = parts
		s.ActiveAgents = active
		for _, p := range parts {
			if p.State == Degraded {
				s.GatewayState = Degraded
			}
		}
	})
}

// writeState only logs a failure: a full disk is no reason to stop.
func (g *Gateway) writeState(change func(*State)) {
	if err := updateState(g.Home, change); err != nil {
		g.Log.Warn("cannot write the state file", "error", err)
	}
}
