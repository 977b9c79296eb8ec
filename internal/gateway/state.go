package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
)

// stateVersion is the format of gateway_state.json.
const stateVersion = 1

var errNewer = errors.New("which needs a newer Berth")

// The values of State.GatewayState. DesiredState is Running or Stopped.
const (
	Starting      = "starting"
	Running       = "running"
	Degraded      = "degraded"
	Draining      = "draining"
	Stopped       = "stopped"
	StartupFailed = "startup_failed"
)

// State is a profile's gateway_state.json. A gateway that was killed leaves its
// last state behind, so only IsAlive says whether one runs.
type State struct {
	Version int      `json:"version"`
	Kind    string   `json:"kind"`
	PID     int      `json:"pid"`
	Argv    []string `json:"argv"`
	// StartTime is in seconds since 1970.
	StartTime    int64  `json:"start_time"`
	GatewayState string `json:"gateway_state"`
	// DesiredState is what the user last asked for. A gateway never changes it.
	DesiredState string `json:"desired_state,omitempty"`
	// ExitReason says why the gateway last ended.
	ExitReason string `json:"exit_reason,omitempty"`
	// ActiveAgents counts the workers that this gateway watches.
	ActiveAgents int `json:"active_agents"`
	// Platforms holds the state of each of the gateway's parts.
	Platforms map[string]Platform `json:"platforms,omitempty"`
	UpdatedAt Time                `json:"updated_at"`
}

// Platform is the state of one part: Running or Degraded.
type Platform struct {
	State        string `json:"state"`
	Address      string `json:"address,omitempty"`
	ErrorMessage string `json:"error_message,omitempty"`
	UpdatedAt    Time   `json:"updated_at"`
}

// Time is written as RFC 3339, and also read as seconds since 1970.
type Time struct{ time.Time }

// UnmarshalJSON takes what it cannot read as no time.
func (t *Time) UnmarshalJSON(data []byte) error {
	var seconds float64
	if t.Time.UnmarshalJSON(data) != nil && json.Unmarshal(data, &seconds) == nil {
		t.Time = time.Unix(int64(seconds), 0).UTC()
	}
	return nil
}

func getCurrentTime() Time { return Time{time.Now().UTC().Truncate(time.Second)} }

// ShouldRun reports whether the gateway is to be started at boot.
func (s State) ShouldRun() bool {
	if s.DesiredState != "" {
		return s.DesiredState == Running
	}
	return s.GatewayState == Running || s.GatewayState == Degraded || s.GatewayState == Draining
}

// StatePath is a profile's gateway_state.json.
func StatePath(home config.Home) string { return filepath.Join(home.Dir(), "gateway_state.json") }

// ReadState returns the zero State if there is no file, and an error if it is damaged.
func ReadState(home config.Home) (State, error) {
	var s State
	data, err := os.ReadFile(StatePath(home))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &s)
		if s.Version > stateVersion {
			return State{}, fmt.Errorf("%s has format %d, %w", StatePath(home), s.Version, errNewer)
		} else if err != nil {
			return State{}, fmt.Errorf("%s is damaged: %w", StatePath(home), err)
		}
	}
	return s, err
}

// SetDesired records the state that the user has requested: Running or Stopped.
func SetDesired(home config.Home, desired string) error {
	return updateState(home, func(s *State) { s.DesiredState = desired })
}

// updateState replaces a damaged file.
func updateState(home config.Home, change func(*State)) error {
	if err := makeRoot(home); err != nil {
		return err
	}
	unlock, err := filelock.Lock(context.Background(), filepath.Join(home.Dir(), "gateway_state.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	s, err := ReadState(home)
	if errors.Is(err, errNewer) {
		return err
	}
	change(&s)
	s.Version = stateVersion
	s.Kind = "berth-gateway"
	s.UpdatedAt = getCurrentTime()
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(StatePath(home), append(data, '\n'), 0o600, renameio.WithTempDir(home.Dir()))
}

// makeRoot does not bring back a profile that has been deleted.
func makeRoot(home config.Home) error { return os.MkdirAll(home.Root, 0o700) }
