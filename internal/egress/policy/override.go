package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// Override is one `berth network allow` or `berth network deny`. The last one that matches a target decides.
type Override struct {
	Entry    string `json:"entry"`
	IsDenied bool   `json:"denied,omitempty"`
	// IsRestriction marks a result of NewRestriction. Unless IsDenied is set, it only cancels earlier denials.
	IsRestriction bool `json:"restriction,omitempty"`
}

// overrideRule is an Override with its entry parsed.
type overrideRule struct {
	Rule
	isDenied           bool
	matchesEveryTarget bool
}

// AppendOverrides returns a new list that ends with added, and lacks the overrides that a later one of added supersedes.
func AppendOverrides(overrides []Override, added ...Override) []Override {
	var kept []Override
	var later EntrySet
	for index, override := range slices.Backward(slices.Concat(overrides, added)) {
		if override.IsRestriction || !later.Covers(override.Entry) {
			kept = append(kept, override)
		}
		if index >= len(overrides) {
			later.Add(override.Entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

// WithOverrides returns the policy with overrides applied in order.
func (p Policy) WithOverrides(overrides []Override) (Policy, error) {
	p.Rules = slices.Clone(p.Rules)
	p.overrides = slices.Clone(p.overrides)
	for _, override := range overrides {
		rule, err := ParseRule(override.Entry)
		if err != nil {
			return Policy{}, err
		}
		matchesEveryTarget := override.IsRestriction && rule == Rule{block: netip.MustParsePrefix(EveryTarget)}
		p.overrides = append(p.overrides, overrideRule{Rule: rule, isDenied: override.IsDenied, matchesEveryTarget: matchesEveryTarget})
		if !override.IsDenied && !override.IsRestriction {
			p.Rules = append(p.Rules, rule)
		}
	}
	return p, nil
}

// isDenied reports whether the last override that matches target, or addr on its port, is a denial. addr may be invalid.
func (p Policy) isDenied(target Target, addr netip.Addr) bool {
	for _, override := range slices.Backward(p.overrides) {
		if override.matchesEveryTarget || override.Matches(target) || override.hasPort(target.Port) && override.block.Contains(addr) {
			return override.isDenied
		}
	}
	return false
}

// reasonDenied is the reason of a target that an override denies.
const reasonDenied = "denied with `berth network deny`"

// newDenial returns the refusal of a target that an override denies, by its name or by addr, which may be invalid.
func newDenial(target Target, addr netip.Addr) *Refusal {
	reason := "it was " + reasonDenied
	if addr.IsValid() && !target.Addr.IsValid() {
		reason = formatAddressReason(addr, "was "+reasonDenied)
	}
	return &Refusal{Target: target, Reason: reason, Entry: target.String()}
}

// ResolvesRefusal reports whether the policy allows what an earlier one refused, given that Refusal's target and reason as text.
func (p Policy) ResolvesRefusal(targetText, reason string) bool {
	target, err := ParseTarget(targetText)
	if err != nil { // it has been masked
		return false
	}
	if target.Port == 0 {
		return p.AdmitName(target.Host) == nil
	}
	addrs := target.GetStaticAddresses()
	if rest, isResolved := strings.CutPrefix(reason, addressReasonPrefix); isResolved {
		addrText, _, _ := strings.Cut(rest, ",")
		addr, _ := netip.ParseAddr(addrText) // an invalid address is guarded
		addrs = []netip.Addr{addr}
	}
	var hostAddrs []netip.Addr
	if strings.HasSuffix(reason, kindHost) {
		hostAddrs = addrs
	}
	_, err = p.Decide(target, addrs, hostAddrs)
	return err == nil
}

// Matches reports whether the rule names target as it was requested. A wildcard matches no name of the host itself.
func (r Rule) Matches(target Target) bool {
	switch {
	case !r.hasPort(target.Port):
		return false
	case target.Addr.IsValid():
		return r.block.Contains(target.Addr)
	}
	return r.name == target.Host || target.GetStaticAddresses() == nil && r.hasName(target.Host)
}

// Covers reports whether the rule matches every target that other does.
func (r Rule) Covers(other Rule) bool {
	switch {
	case !r.hasPort(other.port):
		return false
	case other.block.IsValid():
		return r.block.Contains(other.block.Addr()) && r.block.Bits() <= other.block.Bits()
	case strings.HasPrefix(other.name, "."):
		return r.hasName(other.name)
	}
	return r.Matches(Target{Host: other.name, Port: other.port})
}

// IsCovered is [EntrySet.Covers] for a single query.
func IsCovered(entry string, entries ...string) bool { return NewEntrySet(entries...).Covers(entry) }
