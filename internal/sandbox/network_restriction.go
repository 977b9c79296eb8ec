package sandbox

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// RestrictNetwork replaces this sandbox's restriction, and keeps its other overrides. It does not start the sandbox.
func (o Operations) RestrictNetwork(ctx context.Context, deniedEntries, exceptedEntries []string) error {
	if err := checkOverrideCount("the restriction", len(deniedEntries)+len(exceptedEntries)); err != nil {
		return err
	}
	restriction, err := policy.NewRestriction(deniedEntries, exceptedEntries)
	if err != nil {
		return wire.Errorf(wire.Invalid, "%v", err)
	}
	return o.withMachine(ctx, func(machine *Machine) error {
		spec := machine.Sandbox.Spec
		overrides := policy.ReplaceRestriction(spec.NetworkOverrides, restriction)
		capabilities := machine.getCapabilities()
		switch {
		case spec.Network == config.NetworkNone || slices.Equal(overrides, spec.NetworkOverrides):
			return nil
		case !capabilities.Proxied || capabilities.ProxyOptional:
			return wire.Errorf(wire.Unsupported, "this sandbox on %s has a route beside Berth's proxy, so its network cannot be restricted; "+
				"use the native backend, or on docker set %s to allowlist", machine.Backend, config.KeyNetwork)
		}
		if err := checkOverrideCount("with these, the sandbox", len(overrides)); err != nil {
			return err
		}
		spec.NetworkOverrides = overrides
		if err := machine.applyNetworkRules(ctx, spec); err != nil {
			return err
		}
		event := audit.Event{Kind: audit.Network, Action: "restrict", Subject: strings.Join(deniedEntries, " ")}
		if len(exceptedEntries) > 0 {
			event.Detail = "except " + strings.Join(exceptedEntries, " ")
		}
		o.client.Auditor.Record(event)
		return nil
	})
}

func checkOverrideCount(subject string, count int) error {
	if count > MaxNetworkOverrides {
		return wire.Errorf(wire.Invalid, "%s has %d allowed and denied entries, and the limit is %d", subject, count, MaxNetworkOverrides)
	}
	return nil
}
