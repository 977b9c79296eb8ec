package singularity

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Capabilities implements backend.Backend.
func (*Backend) Capabilities(spec backend.Spec) backend.Capabilities {
	return backend.Capabilities{
		Images: true, IgnoresImageUser: true, IdleStop: true,
		Proxied: spec.Network != config.NetworkNone, ProxyOptional: spec.Network == config.NetworkOpen,
	}
}
