package modal

import (
	"context"
	"os"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backend/modal/managed"
	"github.com/berth/berth/internal/backend/remote"
)

// New returns the backend.
func New(host backend.Host) backend.Backend { return cloud.New("modal", host, modeSelector{host}) }

// modeSelector is a cloud.Service that passes each call to the service that created the machine, or else to that of modal_mode.
type modeSelector struct{ host backend.Host }

func (s modeSelector) selectConfigured() cloud.Service {
	if s.host.Config.Terminal.Cloud.ModalMode == "managed" {
		return managed.Service{Host: s.host}
	}
	return service{s.host}
}

func (s modeSelector) selectService(machine cloud.Machine) cloud.Service {
	if managed.HasMachine(machine) {
		return managed.Service{Host: s.host}
	}
	if _, err := os.Stat(getRecordPath(machine)); err == nil {
		return service{s.host}
	}
	return s.selectConfigured()
}

func (s modeSelector) Limits(spec backend.Spec) (backend.Limits, error) {
	return s.selectConfigured().Limits(spec)
}

func (s modeSelector) ValidateMachine(machine cloud.Machine) error {
	if validator, isValidator := s.selectConfigured().(cloud.Validator); isValidator {
		return validator.ValidateMachine(machine)
	}
	return nil
}

func (s modeSelector) Find(ctx context.Context, machine cloud.Machine) (backend.Status, error) {
	return s.selectService(machine).Find(ctx, machine)
}

func (s modeSelector) Start(ctx context.Context, machine cloud.Machine) error {
	return s.selectService(machine).Start(ctx, machine)
}

func (s modeSelector) Stop(ctx context.Context, machine cloud.Machine) error {
	return s.selectService(machine).Stop(ctx, machine)
}

func (s modeSelector) Delete(ctx context.Context, machine cloud.Machine) error {
	return s.selectService(machine).Delete(ctx, machine)
}

func (s modeSelector) Shell(ctx context.Context, machine cloud.Machine) (remote.Shell, error) {
	return s.selectService(machine).Shell(ctx, machine)
}
