package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func TestTheLastMatchingOverrideDecides(t *testing.T) {
	for _, test := range []struct {
		isOpen            bool
		overrides, target string
		isAllowed         bool
	}{
		{true, "-a.test", "a.test:443", false},
		{true, "-a.test:22", "a.test:443", true},
		{true, "-203.0.113.0/24", "a.test:443", false},
		{true, "-203.0.113.0/24 +a.test", "a.test:443", true},
		{false, "-*.test", "listed.test:443", false},
		{false, "-*.test +a.test", "a.test:443", true},
		{false, "+a.test -*.test", "a.test:443", false},
		{false, "+*.test -a.test", "b.test:443", true},
		{false, "-a.test +a.test", "a.test:443", true},
	} {
		var overrides []Override
		for text := range strings.FieldsSeq(test.overrides) {
			overrides = AppendOverrides(overrides, Override{Entry: text[1:], IsDenied: text[0] == '-'})
		}
		base, _ := New(test.isOpen, []string{"listed.test"})
		current, err := base.WithOverrides(overrides)
		if err != nil {
			t.Fatal(err)
		}
		target, _ := ParseTarget(test.target)
		if _, err := current.Decide(target, []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil); (err == nil) != test.isAllowed {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestIsCovered(t *testing.T) {
	for pair, expected := range map[string]bool{
		"a.test:443 a.test": true, "a.test a.test:443": false, "b.a.test *.a.test": true, "a.test *.a.test": false,
		"*.b.a.test *.a.test": true, "*.a.test a.test": false, "10.1.0.0/16 10.0.0.0/8": true, "10.0.0.0/8 10.0.0.0/16": false,
		"host.berth.internal *.internal": false, "a.test 0.0.0.0/0": false, "10.0.0.1 a.test": false,
	} {
		if entry, covering, _ := strings.Cut(pair, " "); IsCovered(entry, covering) != expected {
			t.Errorf("IsCovered(%q, %q) is not %v", entry, covering, expected)
		}
	}
}

func TestEachSetHasValidEntries(t *testing.T) {
	for _, entry := range ListSetEntries() {
		hosts, err := ExpandEntries([]string{entry})
		if err == nil {
			_, err = New(false, hosts)
		}
		if err != nil || len(hosts) == 0 {
			t.Errorf("%s: %q, %v", entry, hosts, err)
		}
	}
}
