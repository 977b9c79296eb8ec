package docker

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Capabilities implements backend.Backend. An open container has the engine's network, and the proxy if it shares the kernel.
func (*Backend) Capabilities(spec backend.Spec) backend.Capabilities {
	return backend.Capabilities{
		Images: true, IdleStop: true, CheckedByDefault: true,
		Proxied: spec.Network == config.NetworkAllowlist || isGuarded(spec), ProxyOptional: spec.Network == config.NetworkOpen,
	}
}

// IsInstalled reports whether settings name an engine's CLI, or this machine has one. The engine may be down.
func IsInstalled(settings *config.Config) bool {
	_, err := findEngine(settings)
	return err == nil || settings.Terminal.DockerBinary != "" || config.Getenv("DOCKER_BINARY") != ""
}

// Probe returns backend.ErrUnavailable if no engine answers.
func Probe(ctx context.Context, host backend.Host) error {
	_, err := New(host).Find(ctx, &backend.Sandbox{Name: "berth-none"})
	return err
}
