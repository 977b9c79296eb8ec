package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// HostName stands for the loopback of the machine that runs Berth. In a
// sandbox, localhost is the sandbox itself.
const HostName = "host.berth.internal"

// Target is where a connection is to go.
type Target struct {
	// Host is a name in lower case, or the text of Addr.
	Host string
	// Addr is valid if the target was given as an address.
	Addr netip.Addr
	Port uint16
}

func (t Target) String() string {
	if t.Port == 0 { // as in a refused lookup
		return t.Host
	}
	if t.Addr.Is6() {
		return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port)))
	}
	return t.Host + ":" + strconv.Itoa(int(t.Port)) // a masked name has a colon, and needs no brackets
}

// GetStaticAddresses gives the addresses of a target that needs no lookup, and nil for any other.
func (t Target) GetStaticAddresses() []netip.Addr {
	switch {
	case t.Addr.IsValid():
		return []netip.Addr{t.Addr}
	case t.Host == HostName || t.Host == "localhost":
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	return nil
}

// ParseTarget reads HOST[:PORT]. Port is zero if there is none.
func ParseTarget(text string) (Target, error) {
	host, port, err := cutPort(text)
	if err != nil {
		return Target{}, err
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return Target{addr.Unmap().String(), addr.Unmap(), port}, nil
	}
	host, err = parseName(host)
	return Target{Host: host, Port: port}, err
}

// Rule is one entry of network_allow.
type Rule struct {
	// name is a whole name, or a suffix that starts with a dot.
	name  string
	block netip.Prefix
	// port is zero for any.
	port uint16
}

// IsDomain reports whether the rule is a domain or a wildcard other than HostName. Such a rule has no effect on an open network.
func (r Rule) IsDomain() bool { return r.name != "" && r.name != HostName }

// ParseRule reads a domain, a `*.` wildcard, an address or a CIDR block, each
// with an optional port.
func ParseRule(text string) (Rule, error) {
	r, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return r, fmt.Errorf("%.80q %w; write entries such as example.com, *.example.com, example.com:443 or 10.0.0.0/8", text, err)
	}
	return r, nil
}

func parseRule(text string) (r Rule, err error) {
	if strings.Contains(text, "://") {
		return r, errors.New("is a URL")
	}
	host, port, err := cutPort(text)
	if err != nil {
		return r, err
	}
	r.port = port
	if block, err := netip.ParsePrefix(host); err == nil && !block.Addr().Is4In6() {
		r.block = block.Masked()
		return r, nil
	}
	if suffix, isWildcard := strings.CutPrefix(host, "*."); isWildcard {
		suffix, err = parseName(suffix)
		r.name = "." + suffix
		return r, err
	}
	t, err := ParseTarget(text)
	if t.Addr.IsValid() {
		r.block = netip.PrefixFrom(t.Addr, t.Addr.BitLen())
	} else {
		r.name = t.Host
	}
	return r, err
}

func (r Rule) hasPort(port uint16) bool { return r.port == 0 || r.port == port }

func (r Rule) hasName(name string) bool {
	return name == r.name || strings.HasPrefix(r.name, ".") && strings.HasSuffix(name, r.name)
}

// cutPort takes an IPv6 address with brackets, or without both brackets and port.
func cutPort(text string) (string, uint16, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1], 0, nil
	}
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return text, 0, nil // it has no port, or is no host either
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, errors.New("has a port that is not from 1 to 65535")
	}
	return host, uint16(port), nil
}

func parseName(text string) (string, error) {
	errInvalidHost := errors.New("is not an address or a host name in ASCII")
	if len(text) > 254 || strings.ContainsFunc(text, func(c rune) bool { return c > '~' }) {
		return "", errInvalidHost
	}
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	last := ""
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > 63 || strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errInvalidHost
		}
	}
	// Some resolvers take 127.1 and 0x7f000001 for addresses, which would then go unchecked.
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") && strings.Trim(last[2:], "0123456789abcdef") == "" {
		return "", errInvalidHost
	}
	return name, nil
}

// GetDomainOrBlock gives the rule as a domain, which may start with `*.`, or else as a
// block. The port is zero for any.
func (r Rule) GetDomainOrBlock() (domain string, block netip.Prefix, port uint16) {
	if strings.HasPrefix(r.name, ".") {
		return "*" + r.name, r.block, r.port
	}
	return r.name, r.block, r.port
}
