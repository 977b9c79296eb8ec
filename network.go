package berth

import (
	"context"
	"maps"
	"time"
)

// NetworkInfo describes what a sandbox may reach.
type NetworkInfo struct {
	// Policy is open, allowlist or none.
	Policy string `json:"policy"`
	// Allowed holds the entries in force: the profile's, the sandbox's own, and the hosts of its secrets.
	Allowed []string `json:"allowed"`
	// Denied holds the entries that [Sandbox.Deny] has added.
	Denied []string `json:"denied"`
	// Secrets maps the name of each injected secret to its hosts.
	Secrets map[string][]string `json:"secrets"`
	// Refused holds the targets that were refused and have not been allowed since, the latest last.
	Refused []RefusedTarget `json:"refused"`
}

// RefusedTarget is a host to which a sandbox was refused a connection.
type RefusedTarget struct {
	// Target is a host and a port, or only a host if its lookup was refused.
	Target string `json:"target"`
	Reason string `json:"reason"`
	// Count is the number of refusals in the audit record, which omits immediate retries.
	Count int `json:"count"`
	// Time is that of the last one.
	Time time.Time `json:"time"`
}

// InspectNetwork describes what the sandbox may reach and what it was refused. It does not start the sandbox.
func (s *Sandbox) InspectNetwork(context.Context) (NetworkInfo, error) {
	spec, refused, err := s.client.Inspector().DescribeNetwork()
	if err != nil {
		return NetworkInfo{}, err
	}
	allowed, denied := spec.ListEntries()
	info := NetworkInfo{
		Policy: spec.Network, Allowed: append([]string{}, allowed...), Denied: append([]string{}, denied...),
		Secrets: map[string][]string{}, Refused: []RefusedTarget{},
	}
	maps.Copy(info.Secrets, spec.Secrets)
	for _, one := range refused {
		info.Refused = append(info.Refused, RefusedTarget(one))
	}
	return info, nil
}

// Allow lets this sandbox reach entries, such as "example.com:443" or "set:npm", at once. It is stored
// with the sandbox, and a fork inherits it. Where Allow and Deny overlap, the later call wins.
func (s *Sandbox) Allow(ctx context.Context, entries ...string) error {
	return s.client.Operations().OverrideNetwork(ctx, entries, false)
}

// Deny keeps this sandbox from reaching entries, even on an open network, and ends its open connections to them.
func (s *Sandbox) Deny(ctx context.Context, entries ...string) error {
	return s.client.Operations().OverrideNetwork(ctx, entries, true)
}
