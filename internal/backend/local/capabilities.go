package local

import "github.com/berth/berth/internal/backend"

// Capabilities implements backend.Backend.
func (*Backend) Capabilities(backend.Spec) backend.Capabilities {
	return backend.Capabilities{HostSystem: true, SharedFileSystem: true, IdleStop: true, CheckedByDefault: true}
}
