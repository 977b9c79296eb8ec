package policy

import (
	"slices"
	"strings"
)

// EntrySet answers queries about many entries without comparing each pair. The zero value is empty.
type EntrySet struct {
	isListed map[string]bool
	// unparsed holds the entries that are not yet in rulesByName, since many callers need only Contains.
	unparsed []string
	// rulesByName has the rules of addresses under "".
	rulesByName map[string][]Rule
}

// NewEntrySet returns the set of entries.
func NewEntrySet(entries ...string) *EntrySet {
	set := &EntrySet{}
	for _, entry := range entries {
		set.Add(entry)
	}
	return set
}

// Add adds entry, and reports whether it is new.
func (s *EntrySet) Add(entry string) bool {
	if s.isListed[entry] {
		return false
	}
	if s.isListed == nil {
		s.isListed = map[string]bool{}
		s.rulesByName = map[string][]Rule{}
	}
	s.isListed[entry] = true
	s.unparsed = append(s.unparsed, entry)
	return true
}

// Contains reports whether the set has an entry with exactly this text.
func (s *EntrySet) Contains(entry string) bool { return s.isListed[entry] }

// Covers reports whether one entry of the set covers entry. A malformed entry covers nothing, and is not covered.
func (s *EntrySet) Covers(entry string) bool {
	for _, text := range s.unparsed {
		if rule, err := ParseRule(text); err == nil {
			s.rulesByName[rule.name] = append(s.rulesByName[rule.name], rule)
		}
	}
	s.unparsed = nil
	rule, err := ParseRule(entry)
	if err != nil {
		return false
	}
	coversRule := func(candidate Rule) bool { return candidate.Covers(rule) }
	// The candidates have the same name, or are the wildcard of one of its suffixes.
	for name := rule.name; !slices.ContainsFunc(s.rulesByName[name], coversRule); {
		_, suffix, hasSuffix := strings.Cut(strings.TrimPrefix(name, "."), ".")
		if !hasSuffix {
			return false
		}
		name = "." + suffix
	}
	return true
}
