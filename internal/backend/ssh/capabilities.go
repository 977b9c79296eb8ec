package ssh

import "github.com/berth/berth/internal/backend"

// Capabilities implements backend.Backend.
func (*Backend) Capabilities(backend.Spec) backend.Capabilities {
	return backend.Capabilities{SharedFileSystem: true, TaskDirectory: true, IdleStop: true}
}
