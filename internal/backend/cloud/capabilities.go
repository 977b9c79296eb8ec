package cloud

import "github.com/berth/berth/internal/backend"

// Capabilities implements backend.Backend.
func (*Backend) Capabilities(backend.Spec) backend.Capabilities {
	return backend.Capabilities{
		Images: true, IdleStop: true, SingleDisk: true, RecreateDeletesPackages: true, StopDeletesEphemeralMachine: true,
	}
}
