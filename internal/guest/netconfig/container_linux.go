package netconfig

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// ConfigureContainer applies setup to the process's network namespace, as far as the kernel can, and then gives up the privileges.
func ConfigureContainer(setup wire.NetworkSetup) (Result, error) {
	subnets, gateways := listRoutes()
	setup.IsRouted = setup.IsRouted && len(subnets)+len(gateways) > 0 // an engine may have no network by default
	result := Result{IsRouted: setup.IsRouted}
	plan := redirect{isRouted: setup.IsRouted}
	if !setup.KeepsResolver {
		plan.nameServers = listNameServers()
	}
	if setup.IsRouted {
		plan.subnets = subnets
		plan.gateways = gateways
		result.Gateways = plan.gateways
		result.DirectHosts = listDirectHosts(plan.subnets)
		// The socket stays open: closing it so soon would wait for an RCU grace period.
		if err := installFilter(setup, plan.gateways); err != nil {
			result.Warning = wire.DescribeMissingFilter(err)
		}
	}
	result.Descriptors, _ = plan.install() // the proxy variables work without it
	return result, dropPrivileges(setup)
}

// FilterOtherContainer runs in the network namespace of an engine's host, and installs the filter in that of PID 1.
// It guards the host's addresses too.
func FilterOtherContainer(setup wire.NetworkSetup) error {
	hostAddrs, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	setup.GuardHostAddrs(hostAddrs)
	ownNamespace, _ := os.Readlink("/proc/self/ns/net") // the open below fails too
	if sandboxNamespace, _ := os.Readlink("/proc/1/ns/net"); sandboxNamespace == ownNamespace {
		return errors.New("the container has the host's own network")
	}
	namespace, err := unix.Open("/proc/1/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the sandbox's network namespace: %w", err)
	}
	runtime.LockOSThread() // the process exits next
	if err := unix.Setns(namespace, unix.CLONE_NEWNET); err != nil {
		return os.NewSyscallError("setns", err)
	}
	_, gateways := listRoutes()
	return installFilter(setup, gateways)
}

func installFilter(setup wire.NetworkSetup, gateways []netip.Addr) error {
	socket, err := openSocket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	accept := setVerdict(verdictAccept)
	t := newTable(unix.NFPROTO_INET, 0)
	t.addChain("filter", priorityFilter, verdictAccept)
	t.addRule(matchNotNew(), accept) // such as the replies of a published port
	t.addRule(matchMeta(unix.NFT_META_OIF, toNativeBytes(loopbackIndex)...), accept)
	t.addRule(matchPort(dnsPort), accept) // a name server is often the gateway, or link-local
	for _, allowed := range setup.Allowed {
		if allowed.Port == 0 {
			t.addRule(matchDestination(allowed.Block), accept)
		} else {
			t.addRule(matchDestination(allowed.Block), matchPort(allowed.Port), accept)
		}
	}
	guarded := slices.Clone(setup.Guarded)
	for _, gateway := range gateways {
		guarded = append(guarded, toBlock(gateway))
	}
	for _, block := range guarded {
		t.addRule(matchDestination(block), matchTCP(), rejectPacket(unix.NFT_REJECT_TCP_RST))
		t.addRule(matchDestination(block), rejectPacket(unix.NFT_REJECT_ICMPX_UNREACH))
	}
	// The transaction must fit in the socket's buffer.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 16<<20)
	return t.commit(socket)
}

// readFields returns the fields of each line in the start of a file, without comments. The sandbox may have replaced the file.
func readFields(path string) (lines [][]string) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) //nolint:gosec // a constant of the caller
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	content, _ := io.ReadAll(io.LimitReader(file, 16<<10))
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

// listNameServers returns the IPv4 addresses that resolvers send their queries to.
func listNameServers() (servers []netip.Addr) {
	for _, fields := range readFields("/etc/resolv.conf") {
		if len(fields) < 2 || fields[0] != "nameserver" {
			continue
		}
		if addr, err := netip.ParseAddr(fields[1]); err == nil && addr.Is4() {
			servers = append(servers, addr)
		}
	}
	if servers == nil {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return servers
}

// listRoutes returns the IPv4 blocks that the calling thread's namespace reaches without a gateway, and its gateways.
func listRoutes() (subnets []netip.Prefix, gateways []netip.Addr) {
	const destinationColumn, gatewayColumn, maskColumn = 1, 2, 7
	parseAddr := func(text string) netip.Addr {
		value, _ := strconv.ParseUint(text, 16, 32) // the header gives zero
		return netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(value))))
	}
	for _, fields := range readFields("/proc/thread-self/net/route") {
		if len(fields) <= maskColumn {
			continue
		}
		prefixLength, _ := net.IPMask(parseAddr(fields[maskColumn]).AsSlice()).Size()
		if gateway := parseAddr(fields[gatewayColumn]); !gateway.IsUnspecified() {
			gateways = append(gateways, gateway)
		} else if prefixLength > 0 {
			subnets = append(subnets, netip.PrefixFrom(parseAddr(fields[destinationColumn]), prefixLength))
		}
	}
	return subnets, gateways
}

// listDirectHosts returns subnets, and the names that the engine has added to /etc/hosts. The proxy cannot resolve those.
func listDirectHosts(subnets []netip.Prefix) (hosts []string) {
	for _, subnet := range subnets {
		hosts = append(hosts, subnet.String())
	}
	for _, fields := range readFields("/etc/hosts") {
		if len(fields) == 0 {
			continue
		}
		if addr, err := netip.ParseAddr(fields[0]); err == nil && addr.Is4() && !addr.IsLoopback() {
			hosts = append(hosts, fields[1:]...)
		}
	}
	return hosts
}

// dropPrivileges removes setup.DropCapabilities from every set of every thread, and takes setup.UID.
func dropPrivileges(setup wire.NetworkSetup) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	var mask uint32
	for _, capability := range setup.DropCapabilities {
		mask |= 1 << capability
		if sets[0].Effective&(1<<unix.CAP_SETPCAP) == 0 { // no_new_privs then keeps a child from gaining the capability
			continue
		}
		//nolint:gosec // a capability's number is not negative
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, uintptr(capability), 0); errno != 0 {
			return os.NewSyscallError("prctl", errno)
		}
	}
	sets[0].Effective &^= mask
	sets[0].Permitted &^= mask
	sets[0].Inheritable &^= mask
	if setup.UID != 0 {
		if err := switchUser(setup.UID, setup.GID); err != nil {
			return fmt.Errorf("become user %d: %w", setup.UID, err)
		}
		sets = [2]unix.CapUserData{}
	}
	//nolint:gosec // the kernel reads both structures during the call
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

// switchUser keeps the supplementary groups that the engine has added, except root's.
func switchUser(uid, gid int) error {
	groups, err := syscall.Getgroups()
	if err != nil {
		return err
	}
	if err := syscall.Setgroups(append(slices.DeleteFunc(groups, func(group int) bool { return group == 0 }), gid)); err != nil {
		return err
	}
	if err := syscall.Setgid(gid); err != nil {
		return err
	}
	return syscall.Setuid(uid)
}
