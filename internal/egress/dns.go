package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxUDPMessageSize applies to responses, which offer no EDNS. A client repeats a truncated one over TCP.
	maxUDPMessageSize = 512
	maxUDPQueries     = 128
	maxTCPClients     = 16
	// queryTimeout bounds a lookup on the host, and a TCP client's wait between queries.
	queryTimeout = 10 * time.Second
	// answerTTL is in seconds. The policy applies at each connection, whatever a client has cached.
	answerTTL = 60
)

// errNoSuchName is answered with NXDOMAIN.
var errNoSuchName = &net.DNSError{IsNotFound: true}

// resolver is a sandbox's name server. It looks up on the host only the names that the policy allows.
type resolver struct {
	*attachment
	// lastRefusedName is kept because a client next tries it with each of its search domains.
	lastRefusedName atomic.Pointer[string]
}

func (r *resolver) serveUDP(ctx context.Context, socket *net.UDPConn) {
	var queries errgroup.Group
	queries.SetLimit(maxUDPQueries)
	for buffer := make([]byte, maxUDPMessageSize); ; {
		length, client, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		query := slices.Clone(buffer[:length])
		queries.Go(func() error {
			response, err := r.answerQuery(ctx, query, maxUDPMessageSize)
			if err == nil {
				_, err = socket.WriteToUDPAddrPort(response, client)
			}
			return err
		})
	}
}

func (r *resolver) serveTCP(ctx context.Context, listener net.Listener) {
	var clients errgroup.Group
	clients.SetLimit(maxTCPClients)
	for {
		conn, err := wire.Accept(listener)
		if err != nil {
			return
		}
		clients.Go(func() error { return r.serveTCPClient(ctx, conn) })
	}
}

func (r *resolver) serveTCPClient(ctx context.Context, conn net.Conn) error {
	defer func() { _ = conn.Close() }()
	for {
		_ = conn.SetDeadline(time.Now().Add(2 * queryTimeout))
		var length uint16
		if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
			return err
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(conn, query); err != nil {
			return err
		}
		response, err := r.answerQuery(ctx, query, 1<<16-1)
		if err != nil {
			return err
		}
		prefix := binary.BigEndian.AppendUint16(nil, uint16(len(response))) //nolint:gosec // bounded by answerQuery
		if _, err := conn.Write(append(prefix, response...)); err != nil {
			return err
		}
	}
}

// answerQuery returns a response of at most maxSize bytes. It fails if query deserves none.
func (r *resolver) answerQuery(ctx context.Context, query []byte, maxSize int) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil, errors.Join(errors.New("the message is not a DNS query"), err)
	}
	response := dnsmessage.Message{
		ID: header.ID, Response: true, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}
	question, err := parser.Question()
	if err != nil {
		response.RCode = dnsmessage.RCodeFormatError
		return response.Pack()
	}
	response.Questions = []dnsmessage.Question{question}
	if header.OpCode != 0 || question.Class != dnsmessage.ClassINET {
		response.RCode = dnsmessage.RCodeNotImplemented
		return response.Pack()
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	records, err := r.resolveQuestion(ctx, strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")), question.Type)
	if isNotFound(err) {
		response.RCode = dnsmessage.RCodeNameError
	} else if err != nil {
		response.RCode = dnsmessage.RCodeServerFailure
	}
	for _, record := range records {
		recordHeader := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL}
		response.Answers = append(response.Answers, dnsmessage.Resource{Header: recordHeader, Body: record})
	}
	packed, err := response.Pack()
	if err != nil || len(packed) <= maxSize {
		return packed, err
	}
	response.Truncated = true
	response.Answers = nil
	return response.Pack()
}

func isNotFound(err error) bool {
	failure, isDNSError := errors.AsType[*net.DNSError](err)
	return isDNSError && failure.IsNotFound
}

func (r *resolver) resolveQuestion(ctx context.Context, name string, recordType dnsmessage.Type) ([]dnsmessage.ResourceBody, error) {
	if strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa") {
		return r.resolveReverse(name, recordType)
	}
	if name == strings.ToLower(r.HostName) || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return buildAddressRecords(recordType, netip.AddrFrom4([4]byte{127, 0, 0, 1})), nil
	}
	target, err := policy.ParseTarget(name)
	if err != nil || target.Addr.IsValid() || target.Host != name {
		return nil, errNoSuchName
	}
	if err := r.proxy.getPolicy().AdmitName(name); err != nil {
		if previous := r.lastRefusedName.Load(); previous == nil || !strings.HasPrefix(name, *previous+".") {
			r.lastRefusedName.Store(&name)
			r.reportRefusal(err)
		}
		return nil, errNoSuchName
	}
	if recordType != dnsmessage.TypeA && recordType != dnsmessage.TypeAAAA {
		return lookupRecords(ctx, name, recordType)
	}
	addrs, err := r.resolveAddresses(ctx, target)
	return buildAddressRecords(recordType, addrs...), err
}

// resolveAddresses returns the IPv4 addresses that the sandbox gets for target, if it exists.
func (r *resolver) resolveAddresses(ctx context.Context, target policy.Target) ([]netip.Addr, error) {
	// Behind an upstream proxy, the host may have no DNS.
	if upstreamURL, _ := r.proxy.Upstream.selectProxy(target, true); upstreamURL == nil && target.GetStaticAddresses() == nil {
		addrs, err := r.proxy.LookupName(ctx, target.Host)
		if err != nil {
			return nil, err
		}
		// UDP and ICMP use a routed sandbox's own network, so it gets real addresses unless the proxy needs the name.
		addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool {
			return !addr.Unmap().Is4() || !addr.IsGlobalUnicast() || syntheticBlock.Contains(addr.Unmap())
		})
		if r.IsRouted && len(addrs) > 0 && !r.proxy.injected.HasName(target.Host) {
			return addrs, nil
		}
	}
	addr, err := r.addresses.assignAddress(target.Host, time.Now())
	if err != nil {
		r.sendNotice("a name cannot be resolved, because " + err.Error())
		return nil, err
	}
	return []netip.Addr{addr}, nil
}

// buildAddressRecords returns no AAAA record. The proxy reaches an IPv6 server for a client that uses IPv4.
func buildAddressRecords(recordType dnsmessage.Type, addrs ...netip.Addr) (records []dnsmessage.ResourceBody) {
	if recordType != dnsmessage.TypeA {
		return nil
	}
	for _, addr := range addrs {
		records = append(records, &dnsmessage.AResource{A: addr.As4()})
	}
	return records
}

// resolveReverse knows only synthetic addresses.
func (r *resolver) resolveReverse(name string, recordType dnsmessage.Type) ([]dnsmessage.ResourceBody, error) {
	octets := strings.Split(strings.TrimSuffix(name, ".in-addr.arpa"), ".")
	slices.Reverse(octets)
	addr, err := netip.ParseAddr(strings.Join(octets, "."))
	if err != nil || !syntheticBlock.Contains(addr) || recordType != dnsmessage.TypePTR {
		return nil, errNoSuchName
	}
	target, err := r.addresses.findTarget(addr, time.Now())
	if err != nil {
		return nil, errNoSuchName
	}
	pointer, err := dnsmessage.NewName(target.Host + ".")
	return []dnsmessage.ResourceBody{&dnsmessage.PTRResource{PTR: pointer}}, err
}

// lookupRecords forwards the types by which clients find a server, such as the SRV and TXT of mongodb+srv. Other types have no records.
func lookupRecords(ctx context.Context, name string, recordType dnsmessage.Type) (records []dnsmessage.ResourceBody, err error) {
	toName := func(host string) dnsmessage.Name {
		encoded, _ := dnsmessage.NewName(host) // the resolver has validated it
		return encoded
	}
	switch recordType {
	case dnsmessage.TypeSRV:
		var services []*net.SRV
		_, services, err = net.DefaultResolver.LookupSRV(ctx, "", "", name)
		for _, service := range services {
			records = append(records,
				&dnsmessage.SRVResource{Priority: service.Priority, Weight: service.Weight, Port: service.Port, Target: toName(service.Target)})
		}
	case dnsmessage.TypeMX:
		var exchanges []*net.MX
		exchanges, err = net.DefaultResolver.LookupMX(ctx, name)
		for _, exchange := range exchanges {
			records = append(records, &dnsmessage.MXResource{Pref: exchange.Pref, MX: toName(exchange.Host)})
		}
	case dnsmessage.TypeTXT:
		var texts []string
		texts, err = net.DefaultResolver.LookupTXT(ctx, name)
		for _, text := range texts {
			records = append(records, buildTextRecord(text))
		}
	default:
	}
	if isNotFound(err) { // the name may have records of another type
		return nil, nil
	}
	return records, err
}

func buildTextRecord(text string) *dnsmessage.TXTResource {
	const maxStringLength = 255
	record := &dnsmessage.TXTResource{}
	for len(text) > maxStringLength {
		record.TXT = append(record.TXT, text[:maxStringLength])
		text = text[maxStringLength:]
	}
	record.TXT = append(record.TXT, text)
	return record
}
