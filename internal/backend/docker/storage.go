package docker

import "github.com/berth/berth/internal/backend"

// LocateStorage implements backend.StorageLocator.
func (*Backend) LocateStorage(s *backend.Sandbox) (backend.Storage, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	storage := backend.Storage{OnHost: !state.RemoteEngine, Home: state.Home}
	if workdir := state.Image.Config.WorkingDir; s.Spec.Project == "" && workdir != "/" {
		storage.StartDir = workdir
	}
	return storage, err
}
