package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	egress "github.com/berth/berth/internal/egress/policy"
)

// openPolicy is the NetworkPolicy of all the namespace's sandboxes with an open network.
const openPolicy = "berth-network-open"

// buildOpenPolicy allows all egress but that to link-local and metadata addresses.
func buildOpenPolicy() fields {
	var exceptedIPv4, exceptedIPv6 []string
	for _, block := range egress.ListGuardedBlocks() {
		if block.Addr().Is4() {
			exceptedIPv4 = append(exceptedIPv4, block.String())
		} else {
			exceptedIPv6 = append(exceptedIPv6, block.String())
		}
	}
	destinations := []fields{
		{"ipBlock": fields{"cidr": "0.0.0.0/0", "except": exceptedIPv4}},
		{"ipBlock": fields{"cidr": "::/0", "except": exceptedIPv6}},
		{"namespaceSelector": fields{}}, // some network plugins match no pod by its address
	}
	dnsPorts := []fields{{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}} // a node's DNS cache is link-local
	return fields{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
		"metadata": fields{"name": openPolicy, "labels": fields{"berth": "1", labelName: openPolicy}},
		"spec": fields{
			"podSelector": fields{"matchLabels": fields{"berth": "1", labelNetwork: config.NetworkOpen}},
			"policyTypes": []string{"Egress"},
			"egress":      []fields{{"to": destinations}, {"ports": dnsPorts}},
		},
	}
}

// mayRestrictOpenPods reports whether o is a policy of the user's that may select an open sandbox's pod for egress.
func (o object) mayRestrictOpenPods() bool {
	for name, value := range o.Spec.PodSelector.MatchLabels {
		if !strings.HasPrefix(name, "berth") || name == labelNetwork && value != config.NetworkOpen {
			return false
		}
	}
	return o.Metadata.Name != openPolicy && slices.Contains(o.Spec.PolicyTypes, "Egress")
}

// ensureOpenPolicy creates openPolicy. Policies add up, so it would undo one of the user's own, and is then deleted instead.
// An account that may not create it gets a warning.
func (b *Backend) ensureOpenPolicy(ctx context.Context, k kubectl) error {
	policies, err := k.listObjects(ctx, "networkpolicies", "--selector=")
	exists := policies.find(openPolicy, "NetworkPolicy") != nil
	ownIndex := slices.IndexFunc(policies, object.mayRestrictOpenPods)
	if ownIndex >= 0 && exists {
		if err := k.deleteObjects(ctx, "networkpolicies", buildNameSelector(openPolicy)); err != nil {
			return fmt.Errorf("the NetworkPolicy %s undoes %s, and cannot be deleted: %w", openPolicy, policies[ownIndex].Metadata.Name, err)
		}
	}
	if err == nil && ownIndex < 0 && !exists {
		err = k.createObjects(ctx, []fields{buildOpenPolicy()})
	}
	// Another client may create it at the same time. Any other failure recurs in the caller's next request.
	if err != nil && strings.Contains(strings.ToLower(err.Error()), "forbidden") {
		_, _ = fmt.Fprintf(b.host.Progress, "berth: the sandbox can reach link-local addresses, because the NetworkPolicy %s "+
			"cannot be created; give the account the Role in deploy/kubernetes/rbac.yaml\n", openPolicy)
	}
	return nil
}
