package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/launcher"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// MaxNetworkOverrides bounds the entries that `berth network` adds to one sandbox.
const MaxNetworkOverrides = 1000

// listOwnEntries returns the allowlist entries in a sandbox's stored settings and a client's overrides.
func listOwnEntries(stored, overrides map[string]string) []string {
	var entries []string
	for _, text := range []string{stored[config.KeyNetworkAllow], overrides[config.KeyNetworkAllow]} {
		var added []string
		if text != "" && json.Unmarshal([]byte(text), &added) == nil {
			entries = append(entries, added...)
		}
	}
	expanded, _ := policy.ExpandEntries(entries) // the settings report a malformed one
	return expanded
}

// selectAllowEntries returns the allowlist that an existing sandbox needs under desired: what both it and
// desired allow, and its own entries. So a shorter list in the profile applies, and a longer one does not.
func (s resolvedSandbox) selectAllowEntries(desired backend.Spec) []string {
	current := s.Sandbox.Spec
	switch {
	case desired.Network != current.Network || desired.Network == config.NetworkNone:
		return desired.Allow
	case desired.Network == config.NetworkOpen && !s.getCapabilities().Proxied:
		return current.Allow // nothing reads it
	}
	desiredSet := policy.NewEntrySet(desired.Allow...)
	selected := slices.DeleteFunc(slices.Clone(current.Allow), func(entry string) bool {
		return !desiredSet.Contains(entry) && !desiredSet.Covers(entry)
	})
	currentSet := policy.NewEntrySet(current.Allow...)
	ownSet := policy.NewEntrySet(s.ownEntries...)
	selectedSet := policy.NewEntrySet(selected...)
	for _, entry := range slices.Concat(desired.Allow, s.ownEntries) {
		if selectedSet.Contains(entry) {
			continue
		}
		if ownSet.Contains(entry) || currentSet.Covers(entry) && !selectedSet.Covers(entry) {
			selected = append(selected, entry)
			selectedSet.Add(entry)
		}
	}
	return selected
}

// buildLiveSpec returns the sandbox's spec with the allowlist and secrets of desired, if it can take those while it runs.
func (s resolvedSandbox) buildLiveSpec(desired backend.Spec) backend.Spec {
	spec := s.Sandbox.Spec
	isProxied := s.getCapabilities().Proxied && s.driver.Capabilities(desired).Proxied
	if desired.Network == spec.Network && (isProxied || spec.Network == config.NetworkNone) {
		spec.Allow = desired.Allow
		spec.Secrets = desired.Secrets
	}
	return spec
}

// buildRules returns what the proxy needs to enforce spec.
func (s resolvedSandbox) buildRules(spec backend.Spec) (rules control.Rules, err error) {
	rules = launcher.BuildRules(spec)
	if len(spec.Secrets) > 0 {
		rules.Injection, err = s.buildInjection(spec)
	}
	return rules, err
}

// applyNetworkRules stores spec, which differs only in its allowlist and secrets, and has a running proxy enforce it.
func (m *Machine) applyNetworkRules(ctx context.Context, spec backend.Spec) error {
	rules, err := m.buildRules(spec)
	if err != nil {
		return err
	}
	proxy := launcher.Proxy{Sandbox: &m.Sandbox}
	// The proxy comes first, so that no kill leaves a denial stored and not enforced.
	if err := proxy.SendRules(ctx, rules, m.listSecretValues()); err != nil {
		return err
	}
	m.Sandbox.Spec = spec
	m.upgradeFormatForNetwork()
	if err := m.Save(); err != nil {
		return err
	}
	// Another client may have restarted the proxy from the old record meanwhile.
	return proxy.SendRules(ctx, rules, nil)
}

// upgradeFormatForNetwork keeps Berth 1.0 from opening a sandbox whose denials and secrets it would ignore.
func (m *Machine) upgradeFormatForNetwork() {
	if len(m.Sandbox.Spec.NetworkOverrides)+len(m.Sandbox.Spec.Secrets) > 0 {
		m.UpgradeFormat()
	}
}

// buildRemedy returns how a refusal tells the user to allow its target.
func (s resolvedSandbox) buildRemedy() policy.Remedy {
	options := Options{Task: s.Sandbox.Task}
	if s.Sandbox.Home.Profile != config.DefaultProfile {
		options.Profile = s.Sandbox.Home.Profile
	}
	return policy.Remedy{HasCommand: !s.Sandbox.Private, Flags: FormatSelectorFlags(options)}
}

// OverrideNetwork allows or denies entries in this sandbox. It does not start the sandbox.
func (o Operations) OverrideNetwork(ctx context.Context, entries []string, isDenied bool) error {
	if len(entries) == 0 || len(entries) > MaxNetworkOverrides {
		return wire.Errorf(wire.Invalid, "there are %d entries, and there must be from 1 to %d", len(entries), MaxNetworkOverrides)
	}
	expanded, err := policy.ExpandEntries(entries)
	if err != nil {
		return wire.Errorf(wire.Invalid, "%v", err)
	}
	return o.withMachine(ctx, func(machine *Machine) error {
		spec := machine.Sandbox.Spec
		switch {
		case spec.Network == config.NetworkNone:
			return wire.Errorf(wire.Unsupported, "the sandbox's network is none; `berth recreate --network allowlist` gives it an allowlist")
		case !machine.getCapabilities().Proxied:
			hint := "where the backend has an allowlist, use `berth recreate --network allowlist --allow ENTRY`"
			if machine.driver.Capabilities(spec).Proxied {
				hint = "if Berth 1.0 created it, run `berth recreate`; otherwise, " + hint
			}
			return wire.Errorf(wire.Unsupported,
				"this sandbox on %s does not connect through Berth's proxy, so `berth network` cannot change it; %s", machine.Backend, hint)
		}
		added := make([]policy.Override, len(expanded))
		for index, entry := range expanded {
			added[index] = policy.Override{Entry: entry, IsDenied: isDenied}
		}
		spec.NetworkOverrides = policy.AppendOverrides(spec.NetworkOverrides, added...)
		if err := checkOverrideCount("with these, the sandbox", len(spec.NetworkOverrides)); err != nil {
			return err
		}
		if err := machine.applyNetworkRules(ctx, spec); err != nil {
			return err
		}
		action := "allow"
		if isDenied {
			action = "deny"
		} else if slices.ContainsFunc(expanded, isLocalhostEntry) {
			o.client.Notices.Add("in a sandbox, localhost is the sandbox itself; it reaches this machine as " + policy.HostName)
		}
		o.client.Auditor.Record(audit.Event{Kind: audit.Network, Action: action, Subject: strings.Join(entries, " ")})
		return nil
	})
}

func isLocalhostEntry(entry string) bool {
	host, _, _ := strings.Cut(entry, ":")
	return strings.EqualFold(host, "localhost") || host == "127.0.0.1"
}

// RefusedTarget is berth.RefusedTarget, which documents it.
type RefusedTarget struct {
	Target, Reason string
	Count          int
	Time           time.Time
}

// DescribeNetwork returns the sandbox's spec, and the targets that it was refused and has not been allowed since, the latest last.
func (i Inspector) DescribeNetwork() (backend.Spec, []RefusedTarget, error) {
	record, err := i.client.Identity.ReadExisting()
	if err != nil {
		return backend.Spec{}, nil, err
	}
	events, err := i.ReadAudit(audit.Query{Kinds: []string{audit.Network}, Since: record.Created})
	if err != nil {
		return backend.Spec{}, nil, err
	}
	refusedByTarget := map[string]RefusedTarget{}
	for _, event := range events {
		if event.Action == "refuse" {
			reason, _, _ := strings.Cut(event.Detail, " (after ")
			count := refusedByTarget[event.Subject].Count + 1
			refusedByTarget[event.Subject] = RefusedTarget{Target: event.Subject, Reason: reason, Count: count, Time: event.Time}
		}
	}
	current, err := launcher.BuildRules(record.Sandbox.Spec).ParsePolicy()
	if err != nil {
		return backend.Spec{}, nil, err
	}
	var refused []RefusedTarget
	for _, one := range refusedByTarget {
		if !current.ResolvesRefusal(one.Target, one.Reason) {
			refused = append(refused, one)
		}
	}
	slices.SortFunc(refused, func(a, b RefusedTarget) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Target, b.Target)) })
	return record.Sandbox.Spec, refused, nil
}
