package policy

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/berth/berth/internal/rapidseed"
)

func parseAddrs(text string) (all []netip.Addr) {
	for field := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParseAddr(field))
	}
	return all
}

const public = "203.0.113.9"

var own = parseAddrs("192.0.2.7 2001:db8::7 ::ffff:172.17.0.1")

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		open                    bool
		allow, target, resolved string
		// Either the addresses to dial, or the entry that the refusal asks for.
		dial, entry string
	}{
		{allow: "example.com", target: "example.com:443", resolved: public, dial: public},
		{allow: "Example.COM.", target: "EXAMPLE.com.:22", resolved: public, dial: public},
		{allow: "example.com", target: "www.example.com:443", resolved: public, entry: "www.example.com"},
		{allow: "example.com", target: "example.com.evil.test:443", resolved: public, entry: "example.com.evil.test"},
		{allow: "*.example.com", target: "a.b.example.com:443", resolved: public, dial: public},
		{allow: "*.example.com", target: "example.com:443", resolved: public, entry: "example.com"},
		{allow: "*.example.com", target: "badexample.com:443", resolved: public, entry: "badexample.com"},
		{allow: "example.com:443", target: "example.com:443", resolved: public, dial: public},
		{allow: "*.example.com:443", target: "a.example.com:80", resolved: public, entry: "a.example.com"},
		{allow: "", target: "example.com:443", resolved: public, entry: "example.com"},
		{allow: "example.com", target: public + ":443", entry: public + ":443"},
		{allow: public, target: "example.com:443", resolved: public, entry: "example.com"},
		{allow: "10.0.0.0/8:5432", target: "10.1.2.3:5432", dial: "10.1.2.3"},
		{allow: "10.0.0.0/8:5432", target: "10.1.2.3:22", entry: "10.1.2.3:22"},
		{allow: "[2001:db8:1::/48]:443", target: "[2001:db8:1::5]:443", dial: "2001:db8:1::5"},
		{allow: "2001:db8:1::5", target: "[2001:db8:1::5]:443", dial: "2001:db8:1::5"},

		{allow: "example.com", target: "example.com:80", resolved: "169.254.169.254", entry: "169.254.169.254:80"},
		{allow: "example.com", target: "example.com:80", resolved: "127.0.0.1 " + public + " ::1", dial: public},
		{allow: "example.com 127.0.0.1:80", target: "example.com:80", resolved: "::1 127.0.0.1", dial: "127.0.0.1"},
		{allow: "example.com localhost", target: "example.com:80", resolved: "127.0.0.1", entry: "127.0.0.1:80"},
		{allow: "*.internal", target: HostName + ":80", entry: HostName + ":80"},
		{allow: HostName + ":11434", target: HostName + ":11434", dial: "127.0.0.1 ::1"},
		{allow: "127.0.0.1", target: HostName + ":80", dial: "127.0.0.1"},

		{open: true, target: "example.com:443", resolved: public, dial: public},
		{open: true, target: "10.0.0.5:443", dial: "10.0.0.5"},
		{open: true, target: "localhost:80", entry: "localhost:80"},
		{open: true, target: HostName + ":80", entry: HostName + ":80"},
		{open: true, target: "[::ffff:127.0.0.1]:80", entry: "127.0.0.1:80"},
		{open: true, allow: "192.0.2.7:80", target: "me.test:80", resolved: "192.0.2.7", dial: "192.0.2.7"},
		{open: true, allow: "192.0.2.7:80", target: "me.test:22", resolved: "192.0.2.7", entry: "192.0.2.7:22"},
	} {
		p, err := New(c.open, strings.Fields(c.allow))
		target, parseErr := ParseTarget(c.target)
		if err != nil || parseErr != nil {
			t.Fatal(c, err, parseErr)
		}
		got, err := p.Decide(target, append(target.GetStaticAddresses(), parseAddrs(c.resolved)...), own)
		refusal := &Refusal{}
		if errors.As(err, &refusal); !slices.Equal(got, parseAddrs(c.dial)) || refusal.Entry != c.entry {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestGuardedAddressesAreRefusedEvenWhenOpen(t *testing.T) {
	for _, addr := range parseAddrs(`127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: ::ffff:127.0.0.1 64:ff9b::7f00:1 64:ff9b::a9fe:a9fe
		169.254.169.254 ::ffff:169.254.0.1 fe80::1 fe80::1%eth0 224.0.0.1 ff02::1 255.255.255.255 fd00:ec2::254 100.100.100.200
		192.0.2.7 ::ffff:192.0.2.7 2001:db8::7 172.17.0.1`) {
		got, err := Policy{Open: true}.Decide(Target{Host: "example.com", Port: 80}, []netip.Addr{addr}, own)
		if got != nil || err == nil || !strings.Contains(err.Error(), "example.com:80") || !strings.Contains(err.Error(), "terminal.network_allow") {
			t.Errorf("%v: got %v, %v", addr, got, err)
		}
	}
}

func TestBadEntries(t *testing.T) {
	for _, entry := range []string{
		"", "*", "*.", "*example.com", "a.*.com", ".example.com", "a..b", "https://example.com", "example.com/path", "user@example.com",
		"example.com:0", "example.com:65536", "example.com:", "example.com:https", "a b", "bücher.example", "\u212a.example", "127.1", "2130706433",
		"0x7f000001", "010.0.0.1", "10.0.0.0/33", "*.10.0.0.1", "fe80::1%eth0", "a\nb", strings.Repeat("a", 64) + ".com",
	} {
		if _, err := ParseRule(entry); err == nil {
			t.Errorf("%q is accepted", entry)
		}
	}
}

// Following a refusal's advice must work, and must open nothing on another host.
func TestAdviceAllowsWhatWasRefused(t *testing.T) {
	pool := parseAddrs("127.0.0.1 ::1 169.254.169.254 192.0.2.7 2001:db8::7 10.0.0.1 fe80::2 " + public)
	rapid.Check(t, func(t *rapid.T) {
		target, err := ParseTarget(rapid.SampledFrom([]string{"a.test", "b.a.test", "localhost", HostName, "127.0.0.1", "[::1]", public, "[fe80::2]"}).Draw(t, "host"))
		if err != nil {
			t.Fatal(err)
		}
		target.Port = rapid.Uint16Min(1).Draw(t, "port")
		resolved := target.GetStaticAddresses()
		if resolved == nil {
			resolved = rapid.SliceOfN(rapid.SampledFrom(pool), 1, 3).Draw(t, "resolved")
		}
		open, allow := rapid.Bool().Draw(t, "open"), []string{}
		for range 3 { // once for the name, and once for its address
			p, err := New(open, allow)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := p.Decide(Target{Host: "other.test", Port: 80}, parseAddrs("169.254.1.1"), own); err == nil {
				t.Fatalf("%q opens another host", allow)
			}
			var refusal *Refusal
			if _, err = p.Decide(target, resolved, own); !errors.As(err, &refusal) {
				return
			}
			allow = append(allow, refusal.Entry)
		}
		t.Fatalf("%v is still refused with %q", target, allow)
	})
}
