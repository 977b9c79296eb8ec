package ports

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// listeningSocket is a line of /proc/net/tcp.
type listeningSocket struct {
	address    netip.AddrPort
	uid, inode string
}

// ListListening returns the TCP ports on which the processes of pids listen. The network namespace may be
// the host's, so a socket counts only if one of them has it open, or has its user and descriptors that the guest cannot read.
func ListListening(pids []int) ([]wire.ListeningPort, error) {
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return nil, wire.Errorf(wire.Unsupported, "listing ports needs Linux's /proc: %v", err)
	}
	table6, _ := os.ReadFile("/proc/net/tcp6") // the kernel may have no IPv6
	sockets := parseListeningSockets(string(table) + string(table6))
	if len(sockets) == 0 {
		return nil, nil
	}
	ownerByInode := map[string]int{}
	unreadableUIDs := map[string]bool{}
	// The guest comes last, so that it is the owner of the proxy's listeners.
	for _, pid := range append(slices.Sorted(slices.Values(pids)), os.Getpid()) {
		if !addSocketInodes(ownerByInode, pid) {
			unreadableUIDs[readUID(pid)] = true
		}
	}
	var ports []wire.ListeningPort
	for _, socket := range sockets {
		port := wire.ListeningPort{Port: int(socket.address.Port()), Address: socket.address.Addr().String(), PID: ownerByInode[socket.inode]}
		if port.PID == os.Getpid() || port.PID == 0 && (!unreadableUIDs[socket.uid] || port.Address == dockerResolverAddress) {
			continue
		}
		if port.PID != 0 {
			name, _ := os.ReadFile(getProcPath(port.PID, "comm")) // it may have exited
			port.Command = strings.TrimSpace(string(name))
		}
		ports = append(ports, port)
	}
	slices.SortStableFunc(ports, func(a, b wire.ListeningPort) int { return cmp.Compare(a.Port, b.Port) })
	return slices.CompactFunc(ports, func(a, b wire.ListeningPort) bool { return a.Port == b.Port }), nil
}

// dockerResolverAddress is where the engine's own DNS server listens in a container.
const dockerResolverAddress = "127.0.0.11"

func getProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func parseListeningSockets(table string) (sockets []listeningSocket) {
	const addressIndex, stateIndex, uidIndex, inodeIndex = 1, 3, 7, 9
	const listenState = "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= inodeIndex || fields[stateIndex] != listenState {
			continue
		}
		addressText, portText, _ := strings.Cut(fields[addressIndex], ":")
		port, _ := strconv.ParseUint(portText, 16, 16) // the kernel has formatted both
		words, _ := hex.DecodeString(addressText)
		for word := range slices.Chunk(words, 4) { // each is printed as a number in the host's byte order
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		address, _ := netip.AddrFromSlice(words)
		sockets = append(sockets, listeningSocket{netip.AddrPortFrom(address.Unmap(), uint16(port)), fields[uidIndex], fields[inodeIndex]})
	}
	return sockets
}

// addSocketInodes makes pid the owner of its sockets that have none, or of all of them if it is the guest.
func addSocketInodes(ownerByInode map[string]int, pid int) (isReadable bool) {
	entries, err := os.ReadDir(getProcPath(pid, "fd"))
	for _, entry := range entries {
		target, err := os.Readlink(getProcPath(pid, "fd/"+entry.Name()))
		if os.IsPermission(err) {
			return false
		}
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if isSocket && (ownerByInode[inode] == 0 || pid == os.Getpid()) {
			ownerByInode[inode] = pid
		}
	}
	return !os.IsPermission(err)
}

// readUID returns the effective user of a process, or "" if that has exited.
func readUID(pid int) string {
	status, _ := os.ReadFile(getProcPath(pid, "status"))
	_, rest, _ := strings.Cut(string(status), "\nUid:")
	if ids := strings.Fields(rest); len(ids) > 1 {
		return ids[1]
	}
	return ""
}
