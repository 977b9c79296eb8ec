package kubernetes

import "github.com/berth/berth/internal/backend"

// LocateStorage implements backend.StorageLocator.
func (*Backend) LocateStorage(s *backend.Sandbox) (backend.Storage, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if state.Workdir == "/" {
		return backend.Storage{}, err
	}
	return backend.Storage{StartDir: state.Workdir}, err
}
