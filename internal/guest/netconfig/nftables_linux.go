package netconfig

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Values from the kernel's headers that package unix lacks.
const (
	verdictDrop   = 0
	verdictAccept = 1
	// tableOwnerFlag makes the kernel delete a table when the socket that created it is closed.
	tableOwnerFlag = 2
	// The priorities of a chain before connection tracking, of destination NAT, and of a filter after that.
	priorityRaw    = -300
	priorityNAT    = -100
	priorityFilter = 0
	// connectionStateNew is the bit of a packet that begins a connection.
	connectionStateNew = 8
)

const (
	tableName     = "berth"
	loopbackIndex = 1
	dnsPort       = 53
)

// table collects the messages that create one nftables table, whose chains all have the output hook.
type table struct {
	family   byte
	messages [][]byte
	// chain receives the rules that are added.
	chain string
}

func newTable(family byte, flags uint32) *table {
	t := &table{family: family}
	t.addMessage(unix.NFT_MSG_NEWTABLE, encodeString(unix.NFTA_TABLE_NAME, tableName), encodeUint32(unix.NFTA_TABLE_FLAGS, flags))
	return t
}

func (t *table) addMessage(kind uint16, attributes ...[]byte) {
	header := []byte{t.family, unix.NFNETLINK_V0, 0, 0}
	message := encodeMessage(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE|unix.NLM_F_APPEND, header, slices.Concat(attributes...))
	t.messages = append(t.messages, message)
}

// addChain adds a chain that is named for its type, "filter" or "nat".
func (t *table) addChain(chainType string, priority int32, defaultVerdict uint32) {
	t.chain = chainType
	hook := encodeNested(unix.NFTA_CHAIN_HOOK, encodeUint32(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT),
		encodeUint32(unix.NFTA_HOOK_PRIORITY, uint32(priority))) //nolint:gosec // the kernel reads it as signed
	t.addMessage(unix.NFT_MSG_NEWCHAIN, encodeString(unix.NFTA_CHAIN_TABLE, tableName), encodeString(unix.NFTA_CHAIN_NAME, t.chain),
		hook, encodeString(unix.NFTA_CHAIN_TYPE, chainType), encodeUint32(unix.NFTA_CHAIN_POLICY, defaultVerdict))
}

func (t *table) addRule(expressions ...[]byte) {
	t.addMessage(unix.NFT_MSG_NEWRULE, encodeString(unix.NFTA_RULE_TABLE, tableName), encodeString(unix.NFTA_RULE_CHAIN, t.chain),
		encodeNested(unix.NFTA_RULE_EXPRESSIONS, expressions...))
}

// commit creates the table in one transaction.
func (t *table) commit(socket int) error {
	header := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return sendMessages(socket, encodeMessage(unix.NFNL_MSG_BATCH_BEGIN, 0, header), slices.Concat(t.messages...),
		encodeMessage(unix.NFNL_MSG_BATCH_END, 0, header))
}

// The functions below return the expressions of a rule. All use the first register.

func encodeExpression(name string, attributes ...[]byte) []byte {
	return encodeNested(unix.NFTA_LIST_ELEM, encodeString(unix.NFTA_EXPR_NAME, name), encodeNested(unix.NFTA_EXPR_DATA, attributes...))
}

func encodeData(kind uint16, value []byte) []byte {
	return encodeNested(kind, encodeAttribute(unix.NFTA_DATA_VALUE, value))
}

func loadPayload(base, offset, length uint32) []byte {
	return encodeExpression("payload", encodeUint32(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), encodeUint32(unix.NFTA_PAYLOAD_BASE, base),
		encodeUint32(unix.NFTA_PAYLOAD_OFFSET, offset), encodeUint32(unix.NFTA_PAYLOAD_LEN, length))
}

func maskRegister(mask []byte) []byte {
	return encodeExpression("bitwise", encodeUint32(unix.NFTA_BITWISE_SREG, unix.NFT_REG_1),
		encodeUint32(unix.NFTA_BITWISE_DREG, unix.NFT_REG_1), encodeUint32(unix.NFTA_BITWISE_LEN, uint32(len(mask))), //nolint:gosec // at most 16
		encodeData(unix.NFTA_BITWISE_MASK, mask), encodeData(unix.NFTA_BITWISE_XOR, make([]byte, len(mask))))
}

func compareRegister(operator uint32, value []byte) []byte {
	return encodeExpression("cmp", encodeUint32(unix.NFTA_CMP_SREG, unix.NFT_REG_1), encodeUint32(unix.NFTA_CMP_OP, operator),
		encodeData(unix.NFTA_CMP_DATA, value))
}

func matchMeta(key uint32, value ...byte) []byte {
	load := encodeExpression("meta", encodeUint32(unix.NFTA_META_DREG, unix.NFT_REG_1), encodeUint32(unix.NFTA_META_KEY, key))
	return slices.Concat(load, compareRegister(unix.NFT_CMP_EQ, value))
}

func matchTCP() []byte { return matchMeta(unix.NFT_META_L4PROTO, unix.IPPROTO_TCP) }

// matchSYN matches the first packet of a TCP connection.
func matchSYN() []byte {
	const flagsOffset, synFlag, ackFlag = 13, 0x02, 0x10
	return slices.Concat(matchTCP(), loadPayload(unix.NFT_PAYLOAD_TRANSPORT_HEADER, flagsOffset, 1),
		maskRegister([]byte{synFlag | ackFlag}), compareRegister(unix.NFT_CMP_EQ, []byte{synFlag}))
}

func matchPort(port uint16) []byte {
	const destinationPortOffset = 2
	return slices.Concat(loadPayload(unix.NFT_PAYLOAD_TRANSPORT_HEADER, destinationPortOffset, 2),
		compareRegister(unix.NFT_CMP_EQ, toPortBytes(port)))
}

// compareDestination assumes that the packet is of block's address family.
func compareDestination(operator uint32, block netip.Prefix) []byte {
	load := loadPayload(unix.NFT_PAYLOAD_NETWORK_HEADER, 16, net.IPv4len)
	if block.Addr().Is6() {
		load = loadPayload(unix.NFT_PAYLOAD_NETWORK_HEADER, 24, net.IPv6len)
	}
	mask := net.CIDRMask(block.Bits(), block.Addr().BitLen())
	return slices.Concat(load, maskRegister(mask), compareRegister(operator, block.Masked().Addr().AsSlice()))
}

func matchDestination(block netip.Prefix) []byte {
	var family byte = unix.NFPROTO_IPV4
	if block.Addr().Is6() {
		family = unix.NFPROTO_IPV6
	}
	return slices.Concat(matchMeta(unix.NFT_META_NFPROTO, family), compareDestination(unix.NFT_CMP_EQ, block))
}

// matchNotNew matches every packet but the first of a connection.
func matchNotNew() []byte {
	load := encodeExpression("ct", encodeUint32(unix.NFTA_CT_DREG, unix.NFT_REG_1), encodeUint32(unix.NFTA_CT_KEY, unix.NFT_CT_STATE))
	return slices.Concat(load, maskRegister(toNativeBytes(connectionStateNew)), compareRegister(unix.NFT_CMP_EQ, toNativeBytes(0)))
}

func setVerdict(verdict uint32) []byte {
	return encodeExpression("immediate", encodeUint32(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_VERDICT),
		encodeNested(unix.NFTA_IMMEDIATE_DATA, encodeNested(unix.NFTA_DATA_VERDICT, encodeUint32(unix.NFTA_VERDICT_CODE, verdict))))
}

// logPacket copies the packet to the socket that is bound to the log group 0.
func logPacket() []byte {
	return encodeExpression("log", encodeAttribute(unix.NFTA_LOG_GROUP, []byte{0, 0}))
}

func redirectToPort(port uint16) []byte {
	load := encodeExpression("immediate", encodeUint32(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_1),
		encodeData(unix.NFTA_IMMEDIATE_DATA, toPortBytes(port)))
	return slices.Concat(load, encodeExpression("redir", encodeUint32(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1)))
}

func rejectPacket(rejectType uint32) []byte {
	return encodeExpression("reject", encodeUint32(unix.NFTA_REJECT_TYPE, rejectType),
		encodeAttribute(unix.NFTA_REJECT_ICMP_CODE, []byte{unix.NFT_REJECT_ICMPX_ADMIN_PROHIBITED}))
}
