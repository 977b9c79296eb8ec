package policy

import (
	"net/netip"
	"strings"
)

const addressReasonPrefix = "it resolves to "

// formatAddressReason returns the reason for refusing a name because of addr. Policy.ResolvesRefusal parses it.
func formatAddressReason(addr netip.Addr, predicate string) string {
	return addressReasonPrefix + addr.String() + ", which " + predicate
}

// IsAddressRefusal reports whether a Refusal's reason is an address that its name resolves to, which listing the name does not change.
func IsAddressRefusal(reason string) bool { return strings.HasPrefix(reason, addressReasonPrefix) }
