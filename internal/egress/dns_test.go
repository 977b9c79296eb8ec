package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func newTestTable(t *testing.T) *addressTable {
	file, err := os.Create(filepath.Join(t.TempDir(), "addresses"))
	requireNoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return &addressTable{file: file}
}

// sendQuery returns the response code, and the addresses of the answer.
func sendQuery(t *testing.T, r *resolver, name string, recordType dnsmessage.Type) string {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name + "."), Type: recordType, Class: dnsmessage.ClassINET}
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	requireNoError(t, err)
	packed, err := r.answerQuery(t.Context(), query, maxUDPMessageSize)
	requireNoError(t, err)
	var response dnsmessage.Message
	requireNoError(t, response.Unpack(packed))
	summary := strings.TrimPrefix(response.RCode.String(), "RCode")
	for _, answer := range response.Answers {
		switch record := answer.Body.(type) {
		case *dnsmessage.AResource:
			summary += " " + strings.Replace(netip.AddrFrom4(record.A).String(), "198.19.", "synthetic ", 1)
		case *dnsmessage.PTRResource:
			summary += " " + record.PTR.String()
		}
	}
	return summary
}

func TestResolver(t *testing.T) {
	f := newFixture(t, nil, "*.allowed.test:22")
	var lookups, notices []string
	f.proxy.LookupName = func(_ context.Context, name string) ([]netip.Addr, error) {
		lookups = append(lookups, name)
		switch name {
		case "missing.allowed.test":
			return nil, &net.DNSError{IsNotFound: true}
		case "broken.allowed.test":
			return nil, &net.DNSError{IsTimeout: true}
		}
		return []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("203.0.113.9")}, nil
	}
	r := &resolver{attachment: &attachment{HostName: "Box", proxy: f.proxy, addresses: newTestTable(t)}}
	r.sendNotice = func(notice string) { notices = append(notices, notice) }
	addr, err := newTestTable(t).assignAddress("git.allowed.test", time.Now())
	requireNoError(t, err)
	octets := addr.As4()

	for _, c := range []struct {
		name       string
		recordType dnsmessage.Type
		expected   string
	}{
		{"GIT.allowed.test", dnsmessage.TypeA, fmt.Sprintf("Success synthetic %d.%d", octets[2], octets[3])},
		{"git.allowed.test", dnsmessage.TypeAAAA, "Success"},
		{fmt.Sprintf("%d.%d.19.198.in-addr.arpa", octets[3], octets[2]), dnsmessage.TypePTR, "Success git.allowed.test."},
		{"9.113.0.203.in-addr.arpa", dnsmessage.TypePTR, "NameError"},
		{"missing.allowed.test", dnsmessage.TypeA, "NameError"},
		{"broken.allowed.test", dnsmessage.TypeA, "ServerFailure"},
		{"box", dnsmessage.TypeA, "Success 127.0.0.1"},
		{"app.localhost", dnsmessage.TypeA, "Success 127.0.0.1"},
		{"refused.test", dnsmessage.TypeTXT, "NameError"},
		{"refused.test.search.example", dnsmessage.TypeA, "NameError"},
		{"git.allowed.test:22", dnsmessage.TypeA, "NameError"},
	} {
		if summary := sendQuery(t, r, c.name, c.recordType); summary != c.expected {
			t.Errorf("%s %v: %s, expected %s", c.name, c.recordType, summary, c.expected)
		}
	}
	expected := []string{"git.allowed.test", "git.allowed.test", "missing.allowed.test", "broken.allowed.test"}
	if !slices.Equal(lookups, expected) {
		t.Errorf("looked up %q, expected %q", lookups, expected)
	}
	if len(notices) != 1 || !strings.Contains(notices[0], "may not connect to refused.test,") {
		t.Errorf("notices: %q", notices)
	}

	r.IsRouted = true
	if summary := sendQuery(t, r, "git.allowed.test", dnsmessage.TypeA); summary != "Success 203.0.113.9" {
		t.Errorf("a routed sandbox got %s", summary)
	}
	if _, err := r.answerQuery(t.Context(), []byte("short"), maxUDPMessageSize); err == nil {
		t.Error("a message without a header was answered")
	}
}

func TestAddressTableExhaustion(t *testing.T) {
	table := newTestTable(t)
	start := time.Now()
	first, err := table.assignAddress("name.test", start)
	requireNoError(t, err)
	// Other names occupy every address that name.test may get, and the last was used first.
	firstIndex := uint16(first.As4()[2])<<8 | uint16(first.As4()[3])
	var oldest netip.Addr
	for probe := range uint16(probeCount) {
		oldest, err = table.writeSlot(firstIndex+probe, fmt.Sprintf("other%d.test", probe), start.Add(-time.Duration(probe)*time.Second))
		requireNoError(t, err)
	}
	if _, err := table.assignAddress("name.test", start); !errors.Is(err, errNoFreeAddress) {
		t.Fatalf("an address that is in use was taken: %v", err)
	}
	addr, err := table.assignAddress("name.test", start.Add(minRetention))
	if err != nil || addr != oldest {
		t.Fatalf("got %v, %v; expected %v", addr, err, oldest)
	}
	if target, err := table.findTarget(addr, start); err != nil || target.Host != "name.test" {
		t.Errorf("got %v, %v", target, err)
	}
	if _, err := table.findTarget(first.Prev(), start); !errors.Is(err, errUnassignedAddress) {
		t.Errorf("an unassigned address gave %v", err)
	}
}

func TestParseSYNRejectsTruncatedPackets(t *testing.T) {
	syn := synPacket{source: netip.MustParseAddrPort("198.18.0.1:40000"), destination: netip.MustParseAddrPort("198.19.0.1:22")}
	syn.tcpHeader = make([]byte, 2*minHeaderSize)
	syn.tcpHeader[dataOffsetOffset] = 2 * minHeaderSize / 4 << 4
	packet := syn.encode()
	for length := range len(packet) + 1 {
		parsed, isValid := parseSYN(packet[:length])
		if isValid != (length == len(packet)) || isValid && parsed.flow != syn.flow {
			t.Errorf("%d of %d bytes: %v, %v", length, len(packet), parsed.flow, isValid)
		}
	}
}
