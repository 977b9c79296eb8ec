package manager

import (
	"context"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// NetworkRequest is a remote caller's change to one sandbox's allowlist.
type NetworkRequest struct {
	Entries []string `json:"entries" required:"true" doc:"Such as example.com, *.example.com:443 or set:npm."`
}

// AllowEntries is berth.Sandbox.Allow for a remote caller, who cannot loosen the profile's policy unless trusted.
func (m *Manager) AllowEntries(ctx context.Context, client *berth.Sandbox, request NetworkRequest) (berth.NetworkInfo, error) {
	profile, err := m.LoadSettings()
	if err != nil {
		return berth.NetworkInfo{}, err
	}
	if err := checkAllowEntries(profile, request.Entries); err != nil && !m.isTrusted {
		return berth.NetworkInfo{}, err
	}
	if err := client.Allow(ctx, request.Entries...); err != nil {
		return berth.NetworkInfo{}, err
	}
	return client.InspectNetwork(ctx)
}

// DenyEntries is berth.Sandbox.Deny, and returns the result.
func DenyEntries(ctx context.Context, client *berth.Sandbox, request NetworkRequest) (berth.NetworkInfo, error) {
	if err := client.Deny(ctx, request.Entries...); err != nil {
		return berth.NetworkInfo{}, err
	}
	return client.InspectNetwork(ctx)
}

// checkAllowEntries rejects an entry that is malformed, or that the profile's policy does not already allow.
func checkAllowEntries(profile *config.Config, entries []string) error {
	entry, err := profile.FindLooserEntry(entries)
	if err != nil {
		return wire.Errorf(wire.Invalid, "%v", err)
	}
	if entry != "" {
		return wire.Errorf(wire.Denied, "the profile does not allow %.200q; add it to %s, or run `berth network allow` on the host",
			entry, config.KeyNetworkAllow)
	}
	return nil
}
