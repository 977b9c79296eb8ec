package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/egress/policy"
)

// checkAllowlistEntry refuses an entry of network_allow that the proxy could not read.
func checkAllowlistEntry(entry string) error {
	_, err := policy.ExpandEntries([]string{entry})
	return err
}

// RankNetworkPolicy orders the network policies, from 0 for an open one. It is -1 for other text.
func RankNetworkPolicy(network string) int {
	return slices.Index([]string{NetworkOpen, NetworkAllowlist, NetworkNone}, network)
}

// CheckNetworkIntent rejects settings that leave the network open by default although they were evidently written to restrict it.
func (c *Config) CheckNetworkIntent() error {
	if c.Source(KeyNetwork).Layer != FromDefault || c.Network() != NetworkOpen {
		return nil
	}
	if c.emptyNetworkLocation != "" {
		return &Error{c.emptyNetworkLocation, KeyNetwork, errors.New("is empty; set it to open, allowlist or none")}
	}
	if entry := FindDomainEntry(c.Terminal.NetworkAllow); entry != "" {
		return &Error{c.Source(KeyNetworkAllow).Location, KeyNetworkAllow, fmt.Errorf(
			"lists %.80q, but %s is not set, so every host is reachable; set it to allowlist, or to open if that is intended",
			entry, KeyNetwork)}
	}
	return nil
}

// FindDomainEntry returns the first of entries that has no effect on an open network, or "" if there is none.
func FindDomainEntry(entries []string) string {
	for _, entry := range entries {
		if rule, err := policy.ParseRule(entry); err != nil || rule.IsDomain() { // a named set is not a rule
			return entry
		}
	}
	return ""
}

// maxRequestedEntries bounds the argument of FindLooserEntry.
const maxRequestedEntries = 1000

// FindLooserEntry returns the first of entries that reaches a target which the settings do not allow, or "" if there is none.
func (c *Config) FindLooserEntry(entries []string) (string, error) {
	if len(entries) > maxRequestedEntries {
		return "", fmt.Errorf("there are %d entries, and the limit is %d", len(entries), maxRequestedEntries)
	}
	requested, err := policy.ExpandEntries(entries)
	if err != nil {
		return "", err
	}
	allowed, _ := policy.ExpandEntries(c.Terminal.NetworkAllow) // they were validated when they were set
	allowedSet := policy.NewEntrySet(allowed...)
	for _, entry := range requested {
		rule, _ := policy.ParseRule(entry)
		// An entry that gives an address, or a name of the host, could open a guarded address.
		isOpen := c.Network() == NetworkOpen && rule.IsDomain() && !policy.IsCovered(entry, "localhost")
		if c.Network() == NetworkNone || !isOpen && !allowedSet.Covers(entry) {
			return entry, nil
		}
	}
	return "", nil
}

// ListHostSets returns the hosts of each named set, by its entry.
func ListHostSets() map[string][]string {
	sets := map[string][]string{}
	for _, entry := range policy.ListSetEntries() {
		sets[entry], _ = policy.ExpandEntries([]string{entry}) // a test checks each set
	}
	return sets
}
