package policy

import "net/netip"

// metadataAddrs are those of the metadata services of AWS, Google, Alibaba and Azure that are not link-local.
var metadataAddrs = []string{"fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16"}

// ListGuardedBlocks returns the link-local blocks and the other metadata addresses, for a packet filter.
func ListGuardedBlocks() []netip.Prefix {
	blocks := []netip.Prefix{netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fe80::/10")}
	for _, text := range metadataAddrs {
		addr := netip.MustParseAddr(text)
		blocks = append(blocks, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return blocks
}
