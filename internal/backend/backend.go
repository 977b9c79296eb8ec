// Package backend defines what a driver must provide to run the guest, and the
// directory layout that drivers share.
package backend

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
	"github.com/berth/berth/internal/wire"
)

// ErrUnavailable reports an engine that is missing, down or not answering.
var ErrUnavailable = subprocess.ErrUnavailable

// Backend runs guests. Except for Find and Dial, its methods are called with the
// sandbox locked, and changes that they make to Sandbox.DriverState are then stored.
// The caller may be killed at any point, so each must cope with half of its own work.
type Backend interface {
	// Capabilities describes a sandbox with this spec. It is called on the warm path, and does no I/O.
	Capabilities(Spec) Capabilities
	// ValidateSpec finds most reasons why Create would fail, and does slow work such as
	// a pull, while the sandbox that is to be replaced still runs.
	ValidateSpec(context.Context, *Sandbox) error
	// Find reports the sandbox's state. A failed lookup is an error, never Absent.
	Find(context.Context, *Sandbox) (Status, error)
	// Create creates an Absent sandbox with any persistent files it has, and starts
	// it. A setting that it cannot honour is a *config.Error.
	Create(context.Context, *Sandbox) (Losses, error)
	// Start runs a Paused or Stopped sandbox.
	Start(context.Context, *Sandbox, Status) (Losses, error)
	// Dial returns a byte stream to the guest. The context covers only dialling.
	// It must not call the engine where it need not.
	Dial(context.Context, *Sandbox) (io.ReadWriteCloser, error)
	// Prepare is called each time the guest has started. It seeds the persistent
	// directories if need be, and says how to boot.
	Prepare(context.Context, *Sandbox, StartedGuest) (wire.BootRequest, error)
	// Stop kills the sandbox's processes and keeps its files. Stopping twice is no error.
	Stop(context.Context, *Sandbox) error
	// Remove stops the sandbox and deletes as much as depth says, on the host too.
	// Removing twice is no error.
	Remove(context.Context, *Sandbox, Depth) error
}

// Losses is what Create or Start found missing. The zero value is nothing.
type Losses struct {
	// Packages means all that was outside the persistent directories, and Files means those directories.
	Packages, Files bool
}

// StartedGuest is a guest that has not booted.
type StartedGuest struct {
	Conn *wire.Conn
	// FilledDirs are the directories in memory that already have their files, which Prepare must not seed.
	FilledDirs []string
}

// Host is what backends get from the host.
type Host struct {
	Config *config.Config
	// Guest returns the path of a guest binary for a platform.
	Guest func(ctx context.Context, goos, goarch string) (string, error)
	// Egress returns the path of the egress program for this machine.
	Egress func(ctx context.Context) (string, error)
	// LayersProgram returns the path of berth-layers for this machine.
	LayersProgram func(ctx context.Context) (string, error)
	// ImagesProgram returns the path of berth-images for this machine.
	ImagesProgram func(ctx context.Context) (string, error)
	// WorkingDir is the directory that the client works in. Empty is the current one.
	WorkingDir string
	// Progress shows slow work, such as a pull. It is never nil.
	Progress io.Writer
}

// State is where a sandbox is in its life.
type State string

// The states that Find reports.
const (
	Absent  State = "absent"
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
)

// Status is a sandbox's state in its engine.
type Status struct {
	State State
	// ID is the engine's.
	ID string
	// Ended is when a Stopped sandbox exited, or was created if it never ran. Zero is unknown.
	Ended time.Time
	// OutOfMemory means that it was killed at its memory limit.
	OutOfMemory bool
}

// Depth is how much Remove deletes. Each includes those before it.
type Depth int

const (
	// Instance is the container or its like, with the packages in it.
	Instance Depth = iota
	// GuestState adds the shells' checkpoints and the logs.
	GuestState
	// PersistentFiles adds /workspace and the home directory.
	PersistentFiles
)

// Sandbox is one sandbox as a backend sees it.
type Sandbox struct {
	Location `json:"-"`
	Stored
	// IsResetting is set only for ValidateSpec. It means that the packages are about to be deleted, so Create will need Spec.Image.
	IsResetting bool `json:"-"`
}

// Location follows from a sandbox's identity, and is not stored.
type Location struct {
	// Name is unique to the identity, and is valid as a DNS label.
	Name string
	// Home and Task are the identity.
	Home config.Home
	Task string
	// Dir is the sandbox's own directory on the host, with mode 0700.
	Dir string
	// StorageOwner names, and PersistentDir holds, the files that outlast the sandbox.
	// They equal Name and Dir unless the sandbox is private.
	StorageOwner, PersistentDir string
	// Private sandboxes end, and remove themselves, when their client exits.
	Private bool
}

// Stored is the backend's part of a sandbox's record.
type Stored struct {
	// InstanceID is random. It tells this sandbox from an earlier one of the same name whose record was lost.
	InstanceID string `json:"birth"`
	// Installation is set for a Sweeper, whose engine others may share. Name and StorageOwner depend on it.
	Installation string `json:"installation,omitempty"`
	Spec         Spec   `json:"spec"`
	// Limits are those in force, which Create sets. Zero is none.
	Limits Limits `json:"limits"`
	// Proxied is set by a backend with Capabilities.ProxyOptional, if the sandbox uses the proxy.
	Proxied bool `json:"proxied,omitempty"`
	// DriverState is the backend's own, in a form that it keeps readable.
	DriverState json.RawMessage `json:"facts,omitempty"`
}

// DecodeDriverState returns a sandbox's driver state, or the zero value if none is stored.
func DecodeDriverState[T any](s *Sandbox) (state T, err error) {
	if s.DriverState != nil {
		err = json.Unmarshal(s.DriverState, &state)
	}
	return state, err
}

// SetDriverState replaces the sandbox's driver state.
func (s *Sandbox) SetDriverState(state any) (err error) {
	s.DriverState, err = json.Marshal(state)
	return err
}
