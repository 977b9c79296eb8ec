package netconfig

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

const (
	// The loopback ports that TCP and DNS are redirected to. Like that of wire.ProxyAddress, they are above the ephemeral range.
	redirectPort = 61081
	resolverPort = 61053
	// injectorMark is on the packets of the proxy's raw socket. Setting a mark needs a capability that commands lack.
	injectorMark = 0xbe27
)

// redirect describes which packets of a namespace go to the proxy.
type redirect struct {
	isRouted bool
	// subnets are reached directly, except for gateways.
	subnets  []netip.Prefix
	gateways []netip.Addr
	// nameServers receive the queries that the proxy answers. Without isRouted, so does every address that is not local.
	nameServers []netip.Addr
}

// RedirectJail installs the redirect in a new network namespace, and returns Result.Descriptors.
func RedirectJail() ([]int, error) { return redirect{}.install() }

// install returns Result.Descriptors. After an error, no packet is redirected.
func (r redirect) install() (_ []int, err error) {
	routeSocket, err := openSocket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(routeSocket) }()
	if err := sendMessages(routeSocket, encodeLoopbackUp()); err != nil {
		return nil, fmt.Errorf("enable the loopback: %w", err)
	}
	descriptors, err := openDescriptors()
	defer func() {
		if err != nil {
			CloseDescriptors(descriptors)
		}
	}()
	if err != nil {
		return nil, err
	}
	if err := sendMessages(descriptors[wire.SYNLogIndex], encodeLogBinding()); err != nil {
		return nil, fmt.Errorf("bind the netfilter log: %w", err)
	}
	// The socket stays open: closing it so soon would wait for an RCU grace period.
	if err := r.buildTable().commit(descriptors[wire.SYNLogIndex]); err != nil {
		return nil, fmt.Errorf("create the nftables rules: %w", err)
	}
	if r.isRouted {
		return descriptors, nil
	}
	if err := sendMessages(routeSocket, encodeDefaultRoute()); err != nil {
		return nil, fmt.Errorf("add the default route: %w", err)
	}
	return descriptors, nil
}

// buildTable returns rules that log and drop each SYN. The proxy connects to the server first, and then injects
// either that SYN, which is redirected, or a reset. So connect fails if the policy or the server refuses.
func (r redirect) buildTable() *table {
	localBlocks := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	var tableFlags, defaultVerdict uint32 = tableOwnerFlag, verdictAccept // a routed guest without a proxy closes the socket
	var queryMatches [][]byte
	if !r.isRouted {
		tableFlags = 0
		defaultVerdict = verdictDrop
		localBlocks = append(localBlocks, toBlock(netip.MustParseAddr(wire.SandboxAddress)))
		queryMatches = append(queryMatches, slices.Concat(matchPort(dnsPort),
			compareDestination(unix.NFT_CMP_NEQ, localBlocks[0]), compareDestination(unix.NFT_CMP_NEQ, localBlocks[1])))
	}
	for _, server := range r.nameServers {
		queryMatches = append(queryMatches, slices.Concat(matchPort(dnsPort), matchDestination(toBlock(server))))
	}
	isInjected := matchMeta(unix.NFT_META_MARK, toNativeBytes(injectorMark)...)
	accept := setVerdict(verdictAccept)
	logAndDrop := slices.Concat(matchSYN(), logPacket(), setVerdict(verdictDrop))

	t := newTable(unix.NFPROTO_IPV4, tableFlags)
	t.addChain("filter", priorityRaw, defaultVerdict)
	for _, block := range localBlocks {
		t.addRule(compareDestination(unix.NFT_CMP_EQ, block), accept)
	}
	t.addRule(isInjected, accept)
	for _, isQuery := range queryMatches {
		t.addRule(isQuery, accept)
	}
	if r.isRouted && r.nameServers == nil {
		t.addRule(matchPort(dnsPort), accept)
	}
	for _, gateway := range r.gateways {
		t.addRule(matchDestination(toBlock(gateway)), logAndDrop)
	}
	for _, subnet := range r.subnets {
		t.addRule(matchDestination(subnet), accept)
	}
	t.addRule(logAndDrop)
	t.addRule(matchTCP(), accept)

	t.addChain("nat", priorityNAT, verdictAccept)
	t.addRule(isInjected, redirectToPort(redirectPort))
	for _, isQuery := range queryMatches {
		t.addRule(isQuery, redirectToPort(resolverPort))
	}
	return t
}

func toBlock(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// openDescriptors returns Result.Descriptors, or with an error those that it has opened.
func openDescriptors() (descriptors []int, err error) {
	for _, open := range [wire.AttachmentDescriptorCount]func() (int, error){
		wire.SYNLogIndex:           func() (int, error) { return openSocket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER) },
		wire.InjectorIndex:         func() (int, error) { return openSocket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW) },
		wire.RedirectListenerIndex: func() (int, error) { return openSocket(unix.AF_INET, unix.SOCK_STREAM, 0) },
		wire.DNSSocketIndex:        func() (int, error) { return openSocket(unix.AF_INET, unix.SOCK_DGRAM, 0) },
		wire.DNSListenerIndex:      func() (int, error) { return openSocket(unix.AF_INET, unix.SOCK_STREAM, 0) },
		wire.AddressTableIndex:     func() (int, error) { return unix.MemfdCreate("berth-addresses", unix.MFD_CLOEXEC) },
	} {
		descriptor, err := open()
		if err != nil {
			return descriptors, err
		}
		descriptors = append(descriptors, descriptor)
	}
	if err := unix.SetsockoptInt(descriptors[wire.InjectorIndex], unix.SOL_SOCKET, unix.SO_MARK, injectorMark); err != nil {
		return descriptors, os.NewSyscallError("setsockopt", err)
	}
	// A SYN that does not fit is retransmitted a second later.
	_ = unix.SetsockoptInt(descriptors[wire.SYNLogIndex], unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20)
	_ = unix.SetsockoptInt(descriptors[wire.SYNLogIndex], unix.SOL_NETLINK, unix.NETLINK_NO_ENOBUFS, 1)
	portsByIndex := map[int]int{
		wire.RedirectListenerIndex: redirectPort, wire.DNSSocketIndex: resolverPort, wire.DNSListenerIndex: resolverPort,
	}
	for index, port := range portsByIndex {
		err := unix.Bind(descriptors[index], &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
		if err == nil && index != wire.DNSSocketIndex {
			err = unix.Listen(descriptors[index], wire.MaxProxied)
		}
		if err != nil {
			return descriptors, fmt.Errorf("listen on port %d: %w", port, err)
		}
	}
	return descriptors, nil
}

// encodeLogBinding binds a socket to the log group 0, and has it receive each packet's headers without delay.
func encodeLogBinding() []byte {
	const maxHeadersSize = 120
	const configMessage, bindCommand, copyPacketMode = 1, 1, 2 // from linux/netfilter/nfnetlink_log.h
	const commandAttribute, modeAttribute, queueThresholdAttribute = 1, 2, 5
	return encodeMessage(unix.NFNL_SUBSYS_ULOG<<8|configMessage, 0, []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, 0},
		encodeAttribute(commandAttribute, []byte{bindCommand}),
		encodeAttribute(modeAttribute, []byte{0, 0, 0, maxHeadersSize, copyPacketMode, 0}),
		encodeUint32(queueThresholdAttribute, 1))
}

func encodeLoopbackUp() []byte {
	return encodeMessage(unix.RTM_SETLINK, 0, make([]byte, 4), toNativeBytes(loopbackIndex), // struct ifinfomsg
		toNativeBytes(unix.IFF_UP), toNativeBytes(unix.IFF_UP))
}

// encodeDefaultRoute routes all of IPv4 through the loopback. getaddrinfo's AI_ADDRCONFIG needs the address too.
func encodeDefaultRoute() []byte {
	const prefixLength = 32
	address := encodeMessage(unix.RTM_NEWADDR, unix.NLM_F_CREATE,
		[]byte{unix.AF_INET, prefixLength, 0, unix.RT_SCOPE_UNIVERSE}, toNativeBytes(loopbackIndex), // struct ifaddrmsg
		encodeAttribute(unix.IFA_LOCAL, netip.MustParseAddr(wire.SandboxAddress).AsSlice()))
	route := encodeMessage(unix.RTM_NEWROUTE, unix.NLM_F_CREATE,
		[]byte{unix.AF_INET, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_LINK, unix.RTN_UNICAST, 0, 0, 0, 0}, // struct rtmsg
		encodeAttribute(unix.RTA_OIF, toNativeBytes(loopbackIndex)))
	return slices.Concat(address, route)
}
