// Package policy decides where a sandbox may connect. It looks nothing up and
// dials nothing.
package policy

import (
	"fmt"
	"net/netip"
	"slices"
)

// Policy is terminal.network with terminal.network_allow.
type Policy struct {
	// Open allows every target but the guarded addresses. Otherwise only Rules do.
	Open  bool
	Rules []Rule

	overrides []overrideRule
}

// New reads the entries of network_allow.
func New(open bool, allow []string) (Policy, error) {
	p := Policy{Open: open}
	for _, text := range allow {
		r, err := ParseRule(text)
		if err != nil {
			return Policy{}, err
		}
		p.Rules = append(p.Rules, r)
	}
	return p, nil
}

// Refusal says why a target may not be reached, and what would allow it.
type Refusal struct {
	Target Target
	// Reason completes "because".
	Reason string
	// Entry is what the allowlist lacks.
	Entry  string
	Remedy Remedy
}

// Remedy says how a user adds an entry to a sandbox's allowlist.
type Remedy struct {
	// HasCommand is false for a sandbox that `berth network` cannot select.
	HasCommand bool `json:"has_command,omitempty"`
	// Flags select the sandbox. Each follows a space.
	Flags string `json:"flags,omitempty"`
}

func (r *Refusal) Error() string {
	remedy := "add " + r.Entry + " to terminal.network_allow"
	if r.Remedy.HasCommand {
		remedy = "run `berth network allow " + r.Entry + r.Remedy.Flags + "` on the host"
	}
	return fmt.Sprintf("the sandbox may not connect to %s, because %s; to allow it, %s", r.Target, r.Reason, remedy)
}

// Admit decides by the target alone. It comes before any lookup, since a query
// for an unlisted name would itself carry data out.
func (p Policy) Admit(t Target) error {
	if p.isDenied(t, netip.Addr{}) {
		return newDenial(t, netip.Addr{})
	}
	if p.Open || p.listsName(t) || slices.ContainsFunc(t.GetStaticAddresses(), func(a netip.Addr) bool { return p.listsAddress(a, t.Port) }) {
		return nil
	}
	entry := t.Host
	if t.GetStaticAddresses() != nil {
		entry = t.String()
	}
	return &Refusal{Target: t, Reason: "it is not on the allowlist", Entry: entry}
}

// Decide returns those of a target's addresses that may be dialled. hostAddrs holds
// the host's addresses. Listing a name does not open a guarded address that it
// resolves to, because the name's owner chooses that.
func (p Policy) Decide(t Target, resolved, hostAddrs []netip.Addr) ([]netip.Addr, error) {
	refusal := p.Admit(t)
	if refusal != nil {
		return nil, refusal
	}
	var allowed []netip.Addr
	for _, addr := range resolved {
		addr = addr.Unmap().WithZone("")
		switch kind := classifyGuardedAddress(addr, hostAddrs); {
		case p.isDenied(t, addr):
			refusal = newDenial(t, addr)
		case kind == "" || p.listsAddress(addr, t.Port) || t.GetStaticAddresses() != nil && p.listsName(t):
			allowed = append(allowed, addr)
		case refusal != nil:
		case t.GetStaticAddresses() != nil:
			refusal = &Refusal{Target: t, Reason: "it is " + kind, Entry: t.String()}
		default:
			reason := formatAddressReason(addr, "is "+kind)
			refusal = &Refusal{Target: t, Reason: reason, Entry: netip.AddrPortFrom(addr, t.Port).String()}
		}
	}
	if allowed != nil {
		return allowed, nil
	}
	return nil, refusal
}

func (p Policy) listsName(t Target) bool {
	return !t.Addr.IsValid() && slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Matches(t) })
}

func (p Policy) listsAddress(addr netip.Addr, port uint16) bool {
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.hasPort(port) && r.block.Contains(addr) })
}

// kindHost is the kind of the host's own addresses.
const kindHost = "the host itself"

// classifyGuardedAddress names the kind of an address that must be listed to be reached, and
// is empty for any other.
func classifyGuardedAddress(addr netip.Addr, hostAddrs []netip.Addr) string {
	if bytes := addr.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // a NAT64 gateway would unwrap it
		addr = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	switch {
	case addr.IsLoopback(), addr.IsUnspecified(), addr.Is4() && addr.As4()[0] == 0,
		slices.ContainsFunc(hostAddrs, func(a netip.Addr) bool { return a.Unmap().WithZone("") == addr }):
		return kindHost
	case addr.IsLinkLocalUnicast():
		return "a link-local address"
	case !addr.IsGlobalUnicast():
		return "not a unicast address"
	}
	if slices.Contains(metadataAddrs, addr.String()) {
		return "a cloud's metadata service"
	}
	return ""
}
