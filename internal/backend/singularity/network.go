package singularity

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// hostNetworkArg in singularity_extra_args keeps the machine's network. The runtime has no option for that, which is its default.
const hostNetworkArg = "--network=host"

// isProxied reports whether the container has only a loopback and the proxy. Under open, the user's own choice of a network wins.
func (p plan) isProxied() bool {
	hasOwnNetwork := slices.ContainsFunc(p.ExtraArgs, func(arg string) bool { return arg == "-n" || strings.HasPrefix(arg, "--net") })
	return p.sandbox.Spec.Network == config.NetworkAllowlist || p.sandbox.Spec.Network == config.NetworkOpen && !hasOwnNetwork
}

// buildNetworkArgs returns the arguments of the runtime and of the guest that set up the network.
func (p plan) buildNetworkArgs() (runtimeArgs, guestArgs []string) {
	isolationArgs := []string{"--net", "--network", "none"}
	switch {
	case p.isProxied():
		setup := wire.NetworkSetup{DropCapabilities: slices.Sorted(maps.Values(backend.NetworkCapabilities))}
		return append(isolationArgs, "--dns", wire.ResolverAddress), []string{"--network", setup.FormatArg()}
	case p.sandbox.Spec.Network == config.NetworkNone:
		return isolationArgs, nil
	}
	return nil, nil
}

// formatCapabilities returns the value of --add-caps.
func (p plan) formatCapabilities() string {
	names := []string{"DAC_OVERRIDE", "CHOWN", "FOWNER", "SETUID", "SETGID", "KILL"}
	if p.isProxied() {
		names = append(names, slices.Sorted(maps.Keys(backend.NetworkCapabilities))...)
	}
	return "CAP_" + strings.Join(names, ",CAP_")
}

// listExtraArgs returns singularity_extra_args as the runtime gets them.
func (p plan) listExtraArgs() []string {
	return slices.DeleteFunc(slices.Clone(p.ExtraArgs), func(arg string) bool { return arg == hostNetworkArg })
}
