package manager

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// CheckRestriction rejects a restriction that is malformed, or has an exception that the profile's allowlist would still refuse.
func (m *Manager) CheckRestriction(restriction berth.NetworkRestriction) error {
	if _, err := policy.NewRestriction(restriction.Deny, restriction.Except); err != nil {
		return wire.Errorf(wire.Invalid, "%v", err)
	}
	profile, err := m.LoadSettings()
	if err != nil || profile.Network() == config.NetworkOpen {
		return err
	}
	return checkAllowEntries(profile, restriction.Except)
}
