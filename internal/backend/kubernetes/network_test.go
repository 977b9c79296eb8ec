package kubernetes

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOpenPolicyExceptsGuardedBlocks(t *testing.T) {
	manifest, err := json.Marshal(buildOpenPolicy())
	if err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{`"0.0.0.0/0","except":["169.254.0.0/16",`, `"::/0","except":["fe80::/10","fd00:ec2::254/128"`} {
		if !strings.Contains(string(manifest), expected) {
			t.Errorf("%s lacks %s", manifest, expected)
		}
	}
}

func TestOpenPolicyYieldsToOwnPolicies(t *testing.T) {
	for spec, expected := range map[string]bool{
		`{"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}`:                              true,
		`{"podSelector": {"matchLabels": {"berth": "1"}}, "policyTypes": ["Egress"]}`:            true,
		`{"podSelector": {}, "policyTypes": ["Ingress"]}`:                                        false,
		`{"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Egress"]}`:            false,
		`{"podSelector": {"matchLabels": {"berth-network": "none"}}, "policyTypes": ["Egress"]}`: false,
	} {
		var policy object
		if err := json.Unmarshal([]byte(spec), &policy.Spec); err != nil {
			t.Fatal(err)
		}
		if policy.mayRestrictOpenPods() != expected {
			t.Errorf("%s: expected %v", spec, expected)
		}
	}
}
