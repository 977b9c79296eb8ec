package native

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Capabilities implements backend.Backend. The sandbox has no route of its own.
func (*Backend) Capabilities(spec backend.Spec) backend.Capabilities {
	return backend.Capabilities{
		Images: spec.Image != "", OptionalImages: true, HostSystem: spec.Image == "",
		IdleStop: true, CheckedByDefault: true, Proxied: spec.Network != config.NetworkNone,
	}
}
