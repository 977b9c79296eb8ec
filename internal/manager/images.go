package manager

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// OpenImageStore returns the profile's image store.
func (m *Manager) OpenImageStore() (*berth.ImageStore, error) {
	if _, err := m.LoadSettings(); err != nil {
		return nil, err
	}
	return berth.OpenImageStore(berth.Options(m.getProfileOptions()))
}

// CheckPushIsAllowed fails if a push would send a sandbox's files where the profile's network does not let it.
func (m *Manager) CheckPushIsAllowed() error {
	settings, err := m.LoadSettings()
	if err == nil && !m.isTrusted && settings.Network() != config.NetworkOpen {
		return wire.Errorf(wire.Denied, "the profile's network is %s, so an image cannot be pushed over HTTP; use `berth image push`",
			settings.Network())
	}
	return err
}
