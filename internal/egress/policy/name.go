package policy

import "slices"

// AdmitName decides whether a name may be resolved, which it may if a connection to any of its ports is admitted.
func (p Policy) AdmitName(name string) error {
	refusal := p.Admit(Target{Host: name})
	admitsPort := func(r Rule) bool { return p.Admit(Target{Host: name, Port: r.port}) == nil }
	if refusal == nil || slices.ContainsFunc(p.Rules, admitsPort) ||
		slices.ContainsFunc(p.overrides, func(override overrideRule) bool { return admitsPort(override.Rule) }) {
		return nil
	}
	return refusal
}
