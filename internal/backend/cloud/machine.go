package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
)

// Service provides machines. Each has one disk, created from an image, on which
// scripts run as root. No method fails because its work is already done.
type Service interface {
	// Limits gives those that a machine would have. One that the user chose and
	// the service cannot enforce is a *config.Error.
	Limits(backend.Spec) (backend.Limits, error)
	// Find reports Absent, Stopped or Running.
	Find(context.Context, Machine) (backend.Status, error)
	// Start returns when the machine runs. It creates one that is Absent.
	Start(context.Context, Machine) error
	// Stop keeps the disk.
	Stop(context.Context, Machine) error
	// Delete leaves nothing at the service.
	Delete(context.Context, Machine) error
	// Shell reaches a running machine. After a script has failed, a new Shell may do better.
	Shell(context.Context, Machine) (remote.Shell, error)
}

// Validator is a Service that has restrictions besides those of Limits.
type Validator interface {
	// ValidateMachine returns a *config.Error for a new machine that the service would reject.
	ValidateMachine(Machine) error
}

// Expirer is a Service that may destroy a stopped machine, with its disk, at a fixed time.
type Expirer interface {
	// HasExpiry reports whether the machine has such a time.
	HasExpiry(context.Context, Machine) (bool, error)
}

// Machine is what a sandbox requests from a Service.
type Machine struct {
	Name   string            `json:"name"`
	Image  string            `json:"image"`
	Labels map[string]string `json:"labels"`
	Limits backend.Limits    `json:"limits"`
	// Offline blocks the network. Otherwise, if there are Domains or Blocks, only they are reached.
	Offline bool     `json:"offline,omitempty"`
	Domains []string `json:"domains,omitempty"`
	Blocks  []string `json:"blocks,omitempty"`
	// Idle is how long the machine runs unused. Zero is for ever.
	Idle time.Duration `json:"idle,omitempty"`
	// Disposable means that the disk is not needed once the machine has stopped.
	Disposable bool `json:"disposable,omitempty"`
	// Used means that a guest has booted on the machine.
	Used bool `json:"-"`
	// Dir is on the host, for the service's state. It is deleted with the machine.
	Dir string `json:"-"`
}

// driverState is empty until a machine has been asked for.
type driverState struct {
	Name string `json:"name,omitempty"`
	// Used means that a guest has booted, so that the disk may hold the user's work.
	Used bool `json:"used,omitempty"`
	// Untimed means that the service was given no idle time for the machine.
	Untimed bool `json:"untimed,omitempty"`
}

func (b *Backend) loadMachine(s *backend.Sandbox) (Machine, driverState, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return Machine{}, state, err
	}
	m := Machine{
		Name: state.Name, Used: state.Used, Image: s.Spec.Image, Disposable: s.Spec.InMemory, Dir: filepath.Join(s.Dir, backend.BinDir),
		Labels: map[string]string{"berth": "1", "berth-task-id": backend.LabelValue(s.Task), "berth-profile": backend.LabelValue(s.Home.Profile)},
	}
	if !m.Disposable {
		m.Idle = time.Duration(b.host.Config.Terminal.IdleStopSeconds) * time.Second
	}
	if err := b.checkSandbox(s); err != nil {
		return m, state, err
	}
	if m.Limits, err = b.service.Limits(s.Spec); err != nil {
		return m, state, err
	}
	if err := m.applyNetworkPolicy(s.Spec, b.name); err != nil || m.Name != "" {
		return m, state, err
	}
	// A machine that an interrupted creator left is taken over only by a sandbox with its settings.
	names, err := remote.NamesOf(s, "")
	sum := sha256.Sum256(fmt.Appendf(nil, "%+v", []any{names.Name, m.Image, m.Limits, m.Offline, m.Domains, m.Blocks}))
	m.Name = fmt.Sprintf("%s%.8x", names.Name[:strings.LastIndexByte(names.Name, '-')+1], sum)
	return m, state, err
}

func (b *Backend) checkSandbox(s *backend.Sandbox) error {
	switch {
	case s.Private:
		return config.Errorf("terminal.docker_persist_across_processes",
			"the %s backend cannot stop a machine when its client is killed; unset it", b.name)
	case slices.ContainsFunc(s.Spec.Volumes, config.Volume.IsNamed):
		return config.Errorf(config.KeyVolumes, "the %s backend has no named volumes", b.name)
	}
	return nil
}

// applyNetworkPolicy puts the network policy in the terms of a service's firewall.
func (m *Machine) applyNetworkPolicy(spec backend.Spec, service string) error {
	if spec.Network != config.NetworkAllowlist {
		m.Offline = spec.Network == config.NetworkNone
		return nil
	}
	for _, entry := range spec.Allow {
		rule, err := policy.ParseRule(entry)
		switch domain, block, port := rule.GetDomainOrBlock(); {
		case err != nil:
			return config.Errorf(config.KeyNetworkAllow, "%w", err)
		case port != 0:
			return config.Errorf(config.KeyNetworkAllow, "the %s backend cannot restrict ports; leave the port out of %q", service, entry)
		case domain == policy.HostName || domain == "localhost":
			return config.Errorf(config.KeyNetworkAllow, "a sandbox on %s cannot reach this machine; leave out %q", service, entry)
		case domain != "":
			m.Domains = append(m.Domains, domain)
		default:
			m.Blocks = append(m.Blocks, block.String())
		}
	}
	m.Offline = len(spec.Allow) == 0 // a service takes an empty list for no restriction
	return nil
}
