package docker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/subprocess"
	"github.com/berth/berth/internal/wire"
)

// proxySocketTimeout is how long a new guest has to listen on the host, before an open sandbox is left without the proxy.
const proxySocketTimeout = 2 * time.Second

// desktopHostBlocks are the addresses of host.docker.internal under Docker Desktop, Lima and Podman's machine.
var desktopHostBlocks = []string{"192.168.65.254/32", "192.168.65.2/32", "192.168.5.2/32", "192.168.127.254/32"}

// iterateOptions yields each argument as an option's name and value.
func iterateOptions(args []string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for index, arg := range args {
			name, value, isJoined := strings.Cut(arg, "=")
			if !isJoined && index+1 < len(args) {
				value = args[index+1]
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

// hasOption reports whether docker_extra_args has any of the options.
func hasOption(spec backend.Spec, names ...string) bool {
	for name := range iterateOptions(spec.ExtraArgs) {
		if slices.Contains(names, name) {
			return true
		}
	}
	return false
}

// namesCapability reports whether docker_extra_args gives capability to option, which is --cap-add or --cap-drop.
func namesCapability(spec backend.Spec, option, capability string) bool {
	for name, value := range iterateOptions(spec.ExtraArgs) {
		if name == option && strings.Contains(strings.ToUpper(value), capability) {
			return true
		}
	}
	return false
}

// isGuarded reports whether Berth keeps a sandbox on the engine's network from the host. The user's own choice of a network wins.
func isGuarded(spec backend.Spec) bool {
	return spec.Network == config.NetworkOpen && !hasOption(spec, "--network", "--net", "--pod")
}

// listSetupCapabilities returns the capabilities that the guest needs only to configure the network, with their numbers.
func (p plan) listSetupCapabilities() map[string]int {
	capabilities := maps.Clone(backend.NetworkCapabilities)
	if p.getInitialUser() != "0:0" {
		maps.Copy(capabilities, map[string]int{"SETGID": 6, "SETUID": 7})
	}
	return capabilities
}

// configuresNetwork reports whether the guest sets up its own network. It needs capabilities for that, which an engine's
// exec gets too. So the guest's program must be a mount, which the sandbox cannot replace as it could a remote engine's copy.
func (p plan) configuresNetwork() bool {
	spec := p.sandbox.Spec
	for capability := range p.listSetupCapabilities() {
		if namesCapability(spec, "--cap-drop", capability) {
			return false
		}
	}
	return (spec.Network == config.NetworkAllowlist || isGuarded(spec)) && !p.RemoteEngine && !p.usesHostNetwork &&
		!hasOption(spec, "--user", "-u")
}

// buildNetworkArgs returns the arguments of the engine and of the guest that set up the network.
func (p plan) buildNetworkArgs() (engineArgs, guestArgs []string) {
	spec := p.sandbox.Spec
	if spec.Network != config.NetworkOpen && !hasOption(spec, "--network", "--net") { // check allows only none
		engineArgs = []string{"--network", "none"}
	}
	if !p.configuresNetwork() {
		return engineArgs, nil
	}
	var setup wire.NetworkSetup
	switch {
	case isGuarded(spec):
		setup = buildFilterSetup(spec)
		if p.Podman { // it then refuses the host's namespace, which containers.conf can make the default
			engineArgs = append(engineArgs, "--sysctl", "net.ipv4.ip_default_ttl=64")
		}
	case !p.Podman: // the host's search domains would be refused one by one
		engineArgs = append(engineArgs, "--dns", wire.ResolverAddress, "--dns-search", ".")
	}
	// As a mount point, the parent of the guest's program cannot be renamed.
	engineArgs = append(engineArgs, "--user", "0:0", "--tmpfs", backend.GuestRoot+":mode=755,size=64k")
	if p.getInitialUser() != "0:0" {
		setup.UID = os.Getuid()
		setup.GID = os.Getgid()
	}
	isPrivileged := hasOption(spec, "--privileged") || namesCapability(spec, "--cap-add", "ALL")
	capabilities := p.listSetupCapabilities()
	for _, name := range slices.Sorted(maps.Keys(capabilities)) {
		if !isPrivileged && !namesCapability(spec, "--cap-add", name) {
			engineArgs = append(engineArgs, "--cap-add", name)
			setup.DropCapabilities = append(setup.DropCapabilities, capabilities[name])
		}
	}
	return engineArgs, []string{"--network", setup.FormatArg()}
}

// buildFilterSetup returns the setup of a container on the engine's network.
func buildFilterSetup(spec backend.Spec) wire.NetworkSetup {
	setup := wire.NetworkSetup{IsRouted: true, Guarded: policy.ListGuardedBlocks(), KeepsResolver: hasOption(spec, "--dns")}
	for _, block := range desktopHostBlocks {
		setup.Guarded = append(setup.Guarded, netip.MustParsePrefix(block))
	}
	hostAddrs, _ := net.InterfaceAddrs() // the proxy lists them again, and the guest adds its gateway
	setup.GuardHostAddrs(hostAddrs)
	entries, _ := spec.ListEntries() // an entry that is denied later needs the proxy
	for _, entry := range entries {
		rule, _ := policy.ParseRule(entry) // the settings have been validated
		if _, block, port := rule.GetDomainOrBlock(); block.IsValid() {
			setup.Allowed = append(setup.Allowed, wire.AllowedBlock{Block: block, Port: port})
		}
	}
	return setup
}

// isHostNetworkError reports whether Podman has refused the --sysctl of buildNetworkArgs.
func isHostNetworkError(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Network Namespace set to host")
}

// recordNetwork stores how the container that has just started is connected.
func (p *plan) recordNetwork(ctx context.Context) {
	s := p.sandbox
	p.ConfiguresNetwork = p.configuresNetwork()
	s.Proxied = p.ConfiguresNetwork && isGuarded(s.Spec) && runtime.GOOS == "linux" && s.WaitForSocket(ctx, proxySocketTimeout)
}

// ensureFilter guards the network of a guest that cannot do so itself, from a helper on the engine's host.
// An engine that forbids the helper only gets a warning, since the sandbox's policy is open.
func (b *Backend) ensureFilter(ctx context.Context, s *backend.Sandbox, state driverState) error {
	if state.ConfiguresNetwork || !isGuarded(s.Spec) {
		return nil
	}
	args := []string{"--network", "host", "--cap-add", "NET_ADMIN"}
	err := b.runBesideSandbox(ctx, s, args, "filter", buildFilterSetup(s.Spec).FormatArg())
	if _, isRefusal := errors.AsType[*subprocess.ExitError](err); isRefusal {
		_, _ = fmt.Fprintln(b.host.Progress, "berth:", wire.DescribeMissingFilter(err))
		return nil
	}
	return err
}
