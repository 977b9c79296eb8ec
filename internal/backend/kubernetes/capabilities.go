package kubernetes

import "github.com/berth/berth/internal/backend"

// Capabilities implements backend.Backend.
func (b *Backend) Capabilities(backend.Spec) backend.Capabilities {
	return backend.Capabilities{
		Images: true, StopDeletesPackages: true, RecreateDeletesPackages: true, StopDeletesEphemeralMachine: true,
		SharedAcrossMachines: b.host.Config != nil && b.host.Config.Terminal.Kubernetes.Share != "",
	}
}
