package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func TestARestrictionOnlyNarrows(t *testing.T) {
	for _, test := range []struct {
		isOpen                   bool
		denied, excepted, target string
		isAllowed                bool
	}{
		{true, EveryTarget, "", "a.test:443", false},
		{true, EveryTarget, "", "[2001:db8::1]:443", false},
		{true, EveryTarget, "*.test", "a.test:443", true},
		{true, EveryTarget, "a.test:443", "a.test:443", true},
		{true, EveryTarget, "203.0.113.7", "203.0.113.7:80", true},
		{true, EveryTarget, "127.0.0.0/8 " + HostName, HostName + ":80", false},
		{true, EveryTarget, EveryTarget, "127.0.0.1:80", false},
		{true, "203.0.113.0/24", "", "203.0.113.7:80", false},
		{true, "198.51.100.0/24", "", "a.test:443", true},
		{false, EveryTarget, "a.test", "a.test:443", false},
		{false, EveryTarget, "listed.test", "listed.test:443", true},
		{false, EveryTarget, "", "listed.test:443", false},
	} {
		restriction, err := NewRestriction(strings.Fields(test.denied), strings.Fields(test.excepted))
		if err != nil {
			t.Fatal(err)
		}
		base, _ := New(test.isOpen, []string{"listed.test"})
		restricted, err := base.WithOverrides(restriction)
		if err != nil {
			t.Fatal(err)
		}
		target, _ := ParseTarget(test.target)
		addresses := target.GetStaticAddresses()
		if addresses == nil {
			addresses = []netip.Addr{netip.MustParseAddr("203.0.113.9")}
			if err := restricted.AdmitName(target.Host); (err == nil) != test.isAllowed {
				t.Errorf("the lookup of %+v: %v", test, err)
			}
		}
		if _, err := restricted.Decide(target, addresses, nil); (err == nil) != test.isAllowed {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestReplacingARestrictionKeepsTheHostsDenials(t *testing.T) {
	first, _ := NewRestriction([]string{EveryTarget}, nil)
	second, _ := NewRestriction([]string{EveryTarget}, []string{"*.test"})
	overrides := ReplaceRestriction(AppendOverrides(first, Override{Entry: "a.test", IsDenied: true}), second)
	restricted, err := Policy{Open: true}.WithOverrides(overrides)
	if err != nil {
		t.Fatal(err)
	}
	if restricted.AdmitName("a.test") == nil || restricted.AdmitName("b.test") != nil {
		t.Errorf("the overrides %+v must deny only a.test below .test", overrides)
	}
}
