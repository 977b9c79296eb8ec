package service

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service/logs"
)

// The states of a gateway that has no process, besides gateway.Stopped.
const (
	// Restarting means that its manager is about to try again.
	Restarting = "restarting"
	// Failed means that it will not be tried again until it is started.
	Failed = "failed"
)

// Status describes a profile's gateway.
type Status struct {
	Profile string `json:"profile"`
	// State is starting, running, degraded, draining, restarting, failed or stopped.
	State string `json:"state"`
	// Desired is running or stopped, as last asked for, and else empty.
	Desired string `json:"desired_state"`
	// Manager is s6, systemd, launchd or none. A gateway run by hand has none.
	Manager string `json:"manager"`
	// Service is the manager's file or directory for the gateway, if it is installed.
	Service string `json:"service,omitempty"`
	// Alive means that there is a process, which the next four describe.
	Alive   bool                        `json:"alive"`
	PID     int                         `json:"pid,omitempty"`
	Since   time.Time                   `json:"since,omitzero"`
	Workers int                         `json:"active_agents"`
	Parts   map[string]gateway.Platform `json:"platforms,omitempty"`
	// Reason says why it is restarting or has failed, if that is known.
	Reason  string    `json:"reason,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	Log     string    `json:"log"`
}

// GetStatus describes a profile's gateway. A damaged state file is part of the description.
func GetStatus(ctx context.Context, home config.Home) (Status, error) {
	log := logs.GatewayDir(home)
	s := Status{Profile: home.Profile, State: gateway.Stopped, Manager: None, Log: string(log)}
	m := findManager(home.Root)
	isStarting := false
	if m != nil && m.checkReady() == nil {
		s.Manager = m.getName()
	}
	if m != nil && pathExists(m.getServicePath(home)) {
		s.Service = m.getServicePath(home)
		isStarting = m.isStarting(ctx, home)
	}
	var err error
	if s.PID, s.Alive, err = gateway.IsAlive(home); err != nil {
		return s, err
	}
	state, readErr := gateway.ReadState(home)
	last := readLastAttempt(log)
	switch s.Desired = state.DesiredState; {
	case s.Alive:
		s.State = gateway.Starting
		if state.PID == s.PID && state.GatewayState != gateway.Stopped && state.GatewayState != gateway.StartupFailed {
			s.State = state.GatewayState
			s.Since = time.Unix(state.StartTime, 0)
			s.Workers = state.ActiveAgents
			s.Parts = state.Platforms
		}
		if !isStarting {
			s.Manager = None
		}
	case isStarting && last.Failures == 0:
		s.State = gateway.Starting
	case isStarting:
		s.State = Restarting
		s.Reason = readLastError(log)
		if last.At.After(time.Now()) {
			s.RetryAt = last.At
		}
	case readErr != nil:
		s.Reason = readErr.Error()
	case s.Desired == gateway.Stopped:
	case s.Service != "" && !last.At.IsZero() && readLastError(log) != "":
		s.State = Failed
		s.Reason = readLastError(log)
	case state.GatewayState == gateway.StartupFailed:
		s.State = Failed
		s.Reason = state.ExitReason
	}
	return s, ctx.Err()
}

// readLastError returns what a gateway logged as it ended, which a killed one does not.
func readLastError(log logs.Dir) string {
	entries, _ := log.Tail(logs.Query{Lines: 2})
	if len(entries) == 2 && entries[1].Level == "warn" { // that of backing off
		entries = entries[:1]
	}
	if n := len(entries); n > 0 && entries[n-1].Level == "error" {
		return entries[n-1].Text
	}
	return ""
}

// DecideBootStart says what a profile's gateway was before the boot, and whether to start
// it. One that is asked for starts unless it was stopped. One whose state is
// damaged stays down.
func DecideBootStart(home config.Home, isRequested bool) (prior string, start bool) {
	state, err := gateway.ReadState(home)
	prior, parseErr := config.NormalizeSlug("state", cmp.Or(state.DesiredState, state.GatewayState, "none"))
	if err != nil || parseErr != nil {
		return "damaged", false
	}
	return prior, state.ShouldRun() || isRequested && state.DesiredState == ""
}

// FormatHint says what stands between an installed gateway and its running after a reboot.
func (s Status) FormatHint() string {
	if s.Manager == None && s.Service != "" && !s.Alive {
		return "warning: systemd runs no manager for this user; `loginctl enable-linger` starts one"
	}
	if user := os.Getenv("USER"); user != "" && s.Manager == Systemd && s.Alive && !pathExists("/var/lib/systemd/linger/"+user) {
		return "the gateway runs only while you are logged in; `loginctl enable-linger` keeps it running, and starts it at boot"
	}
	return ""
}
