package manager

import (
	"context"
	"slices"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// ApproveRefusedTarget allows a target that the sandbox was refused, for a person who has signed in to the dashboard.
// Unlike AllowEntries it may exceed the profile's allowlist, but only by that one name and port. A listed name opens no
// private address that it resolves to, so this never exposes the host or its network.
func (m *Manager) ApproveRefusedTarget(ctx context.Context, client *berth.Sandbox, target string) (berth.NetworkInfo, error) {
	network, err := client.InspectNetwork(ctx)
	if err != nil {
		return network, err
	}
	index := slices.IndexFunc(network.Refused, func(refused berth.RefusedTarget) bool { return refused.Target == target })
	parsed, parseErr := policy.ParseTarget(target)
	if index < 0 || parseErr != nil {
		return network, wire.Errorf(wire.NotFound, "the target %.200q is not a host that this sandbox is refused", target)
	}
	if parsed.GetStaticAddresses() != nil {
		return m.AllowEntries(ctx, client, NetworkRequest{Entries: []string{target}})
	}
	if reason := network.Refused[index].Reason; policy.IsAddressRefusal(reason) {
		return network, wire.Errorf(wire.Denied, "%.200s was refused because %s; run `berth network allow` on the host for that address",
			target, reason)
	}
	if err := client.Allow(ctx, target); err != nil {
		return network, err
	}
	return client.InspectNetwork(ctx)
}
