package backend

import (
	"maps"
	"slices"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
)

// ListBaseEntries returns the allowlist before NetworkOverrides: Allow, and the hosts of Secrets.
func (s Spec) ListBaseEntries() []string {
	entries := slices.Clone(s.Allow)
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		for _, host := range s.Secrets[name] {
			if !slices.Contains(entries, host) {
				entries = append(entries, host)
			}
		}
	}
	return entries
}

// ListEntries returns the allowlist that is in force, and the entries that are denied.
func (s Spec) ListEntries() (allowed, denied []string) {
	if s.Network == config.NetworkNone {
		return nil, nil
	}
	baseEntries := s.ListBaseEntries()
	baseSet := policy.NewEntrySet(baseEntries...)
	// An entry is in force unless a later denial covers it, so the lists are built backwards.
	var laterDenials policy.EntrySet
	for _, override := range slices.Backward(s.NetworkOverrides) {
		switch {
		case override.IsDenied:
			denied = append(denied, override.Entry)
			laterDenials.Add(override.Entry)
		case override.IsRestriction && s.Network != config.NetworkOpen && !baseSet.Covers(override.Entry):
		case !laterDenials.Covers(override.Entry):
			allowed = append(allowed, override.Entry)
		}
	}
	slices.Reverse(denied)
	slices.Reverse(allowed)
	allowed = append(slices.DeleteFunc(baseEntries, laterDenials.Covers), allowed...)
	var listed policy.EntrySet
	return slices.DeleteFunc(allowed, func(entry string) bool { return !listed.Add(entry) }), denied
}
