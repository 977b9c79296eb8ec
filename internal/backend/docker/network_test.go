package docker

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/berth/berth/internal/backend"
)

func TestFilterGuardsMetadataAddresses(t *testing.T) {
	setup := buildFilterSetup(backend.Spec{})
	for text, expected := range map[string]bool{
		"169.254.169.254": true, "fe80::1": true, "fd00:ec2::254": true, "168.63.129.16": true, "192.168.65.254": true,
		"127.0.0.1": false, "203.0.113.9": false,
	} {
		isGuarded := slices.ContainsFunc(setup.Guarded, func(block netip.Prefix) bool { return block.Contains(netip.MustParseAddr(text)) })
		if isGuarded != expected {
			t.Errorf("%s: guarded is %v, expected %v", text, isGuarded, expected)
		}
	}
}
