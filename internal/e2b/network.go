package e2b

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/berth/berth"
)

// allTraffic is the entry of denyOut that denies everything, to E2B and to berth.NetworkRestriction.
const allTraffic = "0.0.0.0/0"

// egressConfig is the part of the network settings that can change while the sandbox runs.
type egressConfig struct {
	AllowOut []string `json:"allowOut,omitempty"`
	DenyOut  []string `json:"denyOut,omitempty"`

	// These are rejected.
	DNSServers  []string       `json:"dnsServers,omitempty"`
	EgressProxy map[string]any `json:"egressProxy,omitempty"`
	Rules       map[string]any `json:"rules,omitempty"`
}

// networkConfig is the field `network` of a sandbox.
type networkConfig struct {
	egressConfig
	AllowPublicTraffic *bool  `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string `json:"maskRequestHost,omitempty"`

	// These are rejected, unless they have their default values.
	ExposeLocalhostPorts *bool `json:"exposeLocalhostPorts,omitempty"`
	HTTPSPorts           []int `json:"httpsPorts,omitempty"`
}

func (n networkConfig) checkIsSupported() error {
	switch {
	case len(n.Rules) > 0:
		return newUnsupportedError("network.rules", "inject a credential into requests with terminal.secrets")
	case n.EgressProxy != nil:
		return newUnsupportedError("network.egressProxy", "set all_proxy in the environment of `berth serve`")
	case len(n.DNSServers) > 0:
		return newUnsupportedError("network.dnsServers", "Berth's proxy resolves the allowed names on the host")
	case isFalse(n.ExposeLocalhostPorts):
		return newUnsupportedError("network.exposeLocalhostPorts: false", "set allowPublicTraffic to false, so that every port needs a token")
	case len(n.HTTPSPorts) > 0:
		return newUnsupportedError("network.httpsPorts", "serve plain HTTP in the sandbox")
	case n.MaskRequestHost != "" && trimPort(n.MaskRequestHost) != "localhost":
		return newUnsupportedError("a network.maskRequestHost other than localhost", "use localhost:${PORT}")
	}
	return nil
}

func (s sandboxState) buildRestriction() berth.NetworkRestriction {
	restriction := berth.NetworkRestriction{Deny: s.Network.DenyOut, Except: s.Network.AllowOut}
	if isFalse(s.AllowInternetAccess) {
		restriction.Deny = []string{allTraffic}
	}
	return restriction
}

func isAddressEntry(entry string) bool {
	_, addressErr := netip.ParseAddr(entry)
	_, prefixErr := netip.ParsePrefix(entry)
	return addressErr == nil || prefixErr == nil
}

// validateNetwork rejects the network settings of state if Berth would not enforce them, or the profile does not allow them.
func (h *Handler) validateNetwork(state sandboxState) error {
	if err := state.Network.checkIsSupported(); err != nil {
		return err
	}
	for _, entry := range state.Network.DenyOut {
		if !isAddressEntry(entry) {
			return newInvalidError("denyOut has %.80q, and takes only addresses and CIDR blocks", entry)
		}
	}
	restriction := state.buildRestriction()
	for _, entry := range restriction.Except {
		if !isAddressEntry(entry) && !slices.Contains(restriction.Deny, allTraffic) {
			return newInvalidError("allowOut has the domain %.80q, so denyOut must have %s to block the other traffic", entry, allTraffic)
		}
	}
	return h.manager.CheckRestriction(restriction)
}

// updateNetwork replaces the egress settings. An omitted field is cleared.
func (h *Handler) updateNetwork(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	var request struct {
		egressConfig
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	state := target.state
	state.Network.egressConfig = request.egressConfig
	state.AllowInternetAccess = request.AllowInternetAccess
	if err := h.validateNetwork(state); err != nil {
		return err
	}
	annotations := state.formatAnnotations()
	if len(stateAnnotation)+len(annotations[stateAnnotation]) > berth.MaxAnnotationBytes {
		return newInvalidError("allowOut and denyOut are too long for the sandbox's record, which has %d bytes", berth.MaxAnnotationBytes)
	}
	ctx := context.WithoutCancel(r.Context())
	if err := target.client.Restrict(ctx, state.buildRestriction()); err != nil {
		return err
	}
	return writeNoContent(w, target.client.Update(ctx, berth.UpdateOptions{Annotations: annotations}))
}
