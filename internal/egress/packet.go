package egress

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// minHeaderSize is that of an IPv4 header, and of a TCP header, without options.
	minHeaderSize = 20
	// Offsets in a TCP header.
	sequenceOffset, acknowledgementOffset, dataOffsetOffset, flagsOffset, checksumOffset = 4, 8, 12, 13, 16
)

// findLoggedPacket returns the packet in a message of the netfilter log, or nil.
func findLoggedPacket(message []byte) []byte {
	const messageHeadersSize, attributeHeaderSize, payloadAttribute = 20, 4, 9
	for offset := messageHeadersSize; offset+attributeHeaderSize <= len(message); {
		length := int(binary.NativeEndian.Uint16(message[offset:]))
		if length < attributeHeaderSize || offset+length > len(message) {
			return nil
		}
		if binary.NativeEndian.Uint16(message[offset+2:]) == payloadAttribute {
			return message[offset+attributeHeaderSize : offset+length]
		}
		offset += (length + 3) &^ 3
	}
	return nil
}

// synPacket is the first packet of a TCP connection over IPv4, without any data.
type synPacket struct {
	flow
	tcpHeader []byte
}

func parseSYN(packet []byte) (syn synPacket, isValid bool) {
	if len(packet) < minHeaderSize {
		return syn, false
	}
	segment := packet[min(len(packet), int(packet[0]&0x0f)*4):]
	if len(segment) < minHeaderSize {
		return syn, false
	}
	headerSize := int(segment[dataOffsetOffset]>>4) * 4
	if headerSize < minHeaderSize || headerSize > len(segment) {
		return syn, false
	}
	syn.source = netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[12:16])), binary.BigEndian.Uint16(segment))
	syn.destination = netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:20])), binary.BigEndian.Uint16(segment[2:]))
	syn.tcpHeader = slices.Clone(segment[:headerSize])
	return syn, true
}

// encode returns the packet with a checksum, which the logged one leaves to the network device.
func (s synPacket) encode() []byte { return encodePacket(s.flow, s.tcpHeader) }

// encodeReset returns the reply of a closed port.
func (s synPacket) encodeReset() []byte {
	const resetFlag, ackFlag = 0x04, 0x10
	header := make([]byte, minHeaderSize)
	binary.BigEndian.PutUint32(header[acknowledgementOffset:], binary.BigEndian.Uint32(s.tcpHeader[sequenceOffset:])+1)
	header[dataOffsetOffset] = minHeaderSize / 4 << 4
	header[flagsOffset] = resetFlag | ackFlag
	return encodePacket(flow{source: s.destination, destination: s.source}, header)
}

// encodePacket returns an IPv4 packet for a raw socket, which fills in the length and the checksum of the IP header.
func encodePacket(direction flow, tcpHeader []byte) []byte {
	const versionAndHeaderSize, timeToLive, addressesOffset = 0x45, 64, 12
	packet := slices.Concat([]byte{versionAndHeaderSize, 0, 0, 0, 0, 0, 0, 0, timeToLive, unix.IPPROTO_TCP, 0, 0},
		direction.source.Addr().AsSlice(), direction.destination.Addr().AsSlice(), tcpHeader)
	segment := packet[minHeaderSize:]
	binary.BigEndian.PutUint16(segment, direction.source.Port())
	binary.BigEndian.PutUint16(segment[2:], direction.destination.Port())
	binary.BigEndian.PutUint16(segment[checksumOffset:], 0)
	sum := unix.IPPROTO_TCP + len(segment)
	for word := range slices.Chunk(packet[addressesOffset:], 2) {
		sum += int(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(segment[checksumOffset:], ^uint16(sum)) //nolint:gosec // folded to 16 bits
	return packet
}
