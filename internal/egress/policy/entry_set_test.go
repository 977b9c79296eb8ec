package policy

import (
	"fmt"
	"slices"
	"testing"
)

func TestEntrySetAgreesWithRuleCovers(t *testing.T) {
	entries := []string{
		"a.test", "A.test:443", "a.test:80", "*.test", "*.a.test", "*.a.test:443", "b.a.test", "c.b.a.test:443", "*.b.a.test", "ba.test",
		"localhost", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "10.1.2.3:22", "::1", "[::1]:22", HostName, "*.internal", "https://malformed",
	}
	covers := func(coveringText, text string) bool {
		covering, coveringErr := ParseRule(coveringText)
		rule, err := ParseRule(text)
		return coveringErr == nil && err == nil && covering.Covers(rule)
	}
	for _, first := range entries {
		for _, second := range entries {
			set := NewEntrySet(first)
			set.Covers(first) // the second entry is added after the first was parsed
			set.Add(second)
			for _, entry := range entries {
				if expected := covers(first, entry) || covers(second, entry); set.Covers(entry) != expected {
					t.Errorf("the set of %q and %q: Covers(%q) is not %t", first, second, entry, expected)
				}
			}
		}
	}
}

func TestAppendOverridesParsesEachEntryAFewTimes(t *testing.T) {
	added := make([]Override, 1000)
	for index := range added {
		added[index] = Override{Entry: fmt.Sprintf("*.host-%d.test:443", index), IsDenied: true}
	}
	var result []Override
	allocationCount := testing.AllocsPerRun(1, func() { result = AppendOverrides(added, added...) })
	if !slices.Equal(result, added) || allocationCount > 100*float64(len(added)) {
		t.Errorf("%d overrides remain of %d, after %.0f allocations", len(result), len(added), allocationCount)
	}
}
