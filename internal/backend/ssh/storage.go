package ssh

import "github.com/berth/berth/internal/backend"

// LocateStorage implements backend.StorageLocator.
func (*Backend) LocateStorage(s *backend.Sandbox) (backend.Storage, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	return backend.Storage{StartDir: "~/" + root + "/" + state.getWorkspace()}, err
}
