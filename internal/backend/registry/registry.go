// Package registry maps backend names to their drivers, and resolves `auto`.
package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/daytona"
	"github.com/berth/berth/internal/backend/docker"
	"github.com/berth/berth/internal/backend/kubernetes"
	"github.com/berth/berth/internal/backend/local"
	"github.com/berth/berth/internal/backend/modal"
	"github.com/berth/berth/internal/backend/native"
	"github.com/berth/berth/internal/backend/singularity"
	"github.com/berth/berth/internal/backend/ssh"
	"github.com/berth/berth/internal/config"
)

const (
	// Auto is the setting that leaves the choice of a backend to Berth.
	Auto = "auto"
	// LayeringName is the backend that implements backend.LayeredStorage.
	LayeringName = "native"
	// preferredName is what Auto selects where it can, and fallbackName where it cannot. It never selects local.
	preferredName = "native"
	fallbackName  = "docker"
)

// Driver is one entry of a Registry.
type Driver struct {
	// New must be cheap: it is called for each attach.
	New func(backend.Host) backend.Backend
	// Probe returns backend.ErrUnavailable if this machine cannot run the backend. Only those that Auto selects need one.
	Probe func(context.Context, backend.Host) error
}

// Registry holds drivers by name.
type Registry map[string]Driver

// Default has every backend of this build.
var Default = Registry{
	"daytona":     {New: daytona.New},
	"docker":      {New: docker.New, Probe: docker.Probe},
	"kubernetes":  {New: kubernetes.New},
	"local":       {New: local.New},
	"modal":       {New: modal.New},
	"native":      {New: native.New, Probe: native.Probe},
	"singularity": {New: singularity.New},
	"ssh":         {New: ssh.New},
}

// ListNames returns the backends' names, sorted.
func (r Registry) ListNames() []string { return slices.Sorted(maps.Keys(r)) }

// NewBackend returns the named backend.
func (r Registry) NewBackend(name string, host backend.Host) (backend.Backend, error) {
	driver, isKnown := r[name]
	if !isKnown {
		return nil, config.Errorf(config.KeyBackend, "this build has no %s backend", name)
	}
	return driver.New(host), nil
}

// Candidate is the backend on which a new sandbox is tried first.
type Candidate struct {
	Name string
	// IsProvisional means that it applies only if this machine allows it. Starting the
	// sandbox is the trial, and SelectBackend explains a failure.
	IsProvisional bool
	// Alternative says how to proceed if the backend is unavailable. It may be empty.
	Alternative string
}

// SelectCandidate chooses from settings, the image store and the installed programs, and starts no process.
func SelectCandidate(settings *config.Config) Candidate {
	switch {
	case settings.Terminal.Backend != Auto:
		return Candidate{Name: settings.Terminal.Backend}
	case len(settings.Terminal.ExtraArgs) > 0 || runtime.GOOS != "linux":
		return Candidate{Name: fallbackName}
	case !settings.IsSet(config.KeyImage):
		return Candidate{Name: preferredName, IsProvisional: true}
	case native.IsImageStored(settings) || !docker.IsInstalled(settings):
		return Candidate{Name: preferredName}
	}
	return Candidate{Name: fallbackName, Alternative: "`--backend native` runs the image without an engine"}
}

// SelectBackend returns the backend for a new sandbox, after probing a provisional candidate.
func (r Registry) SelectBackend(ctx context.Context, host backend.Host) (string, error) {
	candidate := SelectCandidate(host.Config)
	if !candidate.IsProvisional {
		return candidate.Name, nil
	}
	candidateErr := r[candidate.Name].Probe(ctx, host)
	if !errors.Is(candidateErr, backend.ErrUnavailable) {
		return candidate.Name, candidateErr
	}
	if err := r[fallbackName].Probe(ctx, host); errors.Is(err, backend.ErrUnavailable) {
		return "", fmt.Errorf("%w; but %s", candidateErr, strings.TrimPrefix(err.Error(), backend.ErrUnavailable.Error()+": "))
	}
	return fallbackName, nil
}
