package wire

import (
	"encoding/json"
	"net"
	"net/netip"
)

// Addresses of a sandbox's network, in the block that RFC 2544 reserves. No program needs to know them.
const (
	// SandboxAddress is the source of a connection from a sandbox that has only a loopback.
	SandboxAddress = "198.18.0.1"
	// ResolverAddress is that sandbox's name server.
	ResolverAddress = "198.18.0.2"
	// SyntheticBlock holds the addresses that stand for names.
	SyntheticBlock = "198.19.0.0/16"
)

// NetworkSetup says how a guest configures its network namespace, before it gives up the capabilities for that.
type NetworkSetup struct {
	// IsRouted means that the namespace has an engine's network. Otherwise it has only a loopback.
	IsRouted bool `json:"routed,omitempty"`
	// Guarded are the blocks that a routed namespace rejects, besides its gateways, unless they are in Allowed.
	Guarded []netip.Prefix `json:"guarded,omitempty"`
	Allowed []AllowedBlock `json:"allowed,omitempty"`
	// KeepsResolver leaves the DNS queries of a routed namespace with the engine's name servers.
	KeepsResolver bool `json:"keeps_resolver,omitempty"`
	// DropCapabilities are the numbers of the capabilities that a container has only for the setup.
	DropCapabilities []int `json:"drop_capabilities,omitempty"`
	// UID and GID, unless UID is 0, are the ids that the guest takes after the setup.
	UID int `json:"uid,omitempty"`
	GID int `json:"gid,omitempty"`
}

// AllowedBlock is an address entry of terminal.network_allow. Port is zero for any.
type AllowedBlock struct {
	Block netip.Prefix `json:"block"`
	Port  uint16       `json:"port,omitempty"`
}

// FormatArg returns the setup as an argument of the guest.
func (s NetworkSetup) FormatArg() string {
	data, _ := json.Marshal(s) // every field encodes
	return string(data)
}

// The indexes of the descriptors that accompany an Attachment.
const (
	// SYNLogIndex is a netlink socket that receives each outgoing SYN, which the kernel then drops.
	SYNLogIndex = iota
	// InjectorIndex is a raw socket. A SYN that is sent through it is redirected to the listener at RedirectListenerIndex.
	InjectorIndex
	RedirectListenerIndex
	// DNSSocketIndex and DNSListenerIndex receive queries over UDP and TCP.
	DNSSocketIndex
	DNSListenerIndex
	// AddressTableIndex is a memfd that holds the synthetic addresses, so that they outlast the egress program.
	AddressTableIndex
	// AttachmentDescriptorCount is the number of descriptors.
	AttachmentDescriptorCount
)

// MaxAttachmentSize bounds the JSON of an Attachment.
const MaxAttachmentSize = 4096

// Attachment hands the sockets of a sandbox's redirect to the proxy. The proxy then sends each notice
// as a line on the same connection, and the guest acknowledges it with one byte.
type Attachment struct {
	// HostName is the sandbox's own.
	HostName string `json:"host_name"`
	// IsRouted is NetworkSetup.IsRouted, and Gateways are the host's addresses in that network.
	IsRouted bool         `json:"routed,omitempty"`
	Gateways []netip.Addr `json:"gateways,omitempty"`
}

// GuardHostAddrs adds the addresses of a host's interfaces to Guarded, except those of its loopback, and link-local ones.
func (s *NetworkSetup) GuardHostAddrs(interfaceAddrs []net.Addr) {
	for _, interfaceAddr := range interfaceAddrs {
		if block, err := netip.ParsePrefix(interfaceAddr.String()); err == nil && block.Addr().IsGlobalUnicast() {
			s.Guarded = append(s.Guarded, netip.PrefixFrom(block.Addr(), block.Addr().BitLen()))
		}
	}
}

// DescribeMissingFilter returns the warning for a routed sandbox whose filter could not be installed.
func DescribeMissingFilter(cause error) string {
	return "the sandbox can reach the host's services and link-local addresses, because its packet filter cannot be installed (" +
		cause.Error() + "); use `network: allowlist`, or accept that with `--network bridge` in terminal.docker_extra_args"
}
