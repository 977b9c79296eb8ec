package singularity

import "github.com/berth/berth/internal/backend"

// LocateStorage implements backend.StorageLocator.
func (*Backend) LocateStorage(*backend.Sandbox) (backend.Storage, error) {
	return backend.Storage{OnHost: true}, nil
}
