// Package netconfig configures a sandbox's network namespace, while the guest still has the capabilities for that.
// It redirects TCP and DNS to sockets that the host's proxy serves, and filters an engine's network.
package netconfig

import (
	"net/netip"
	"syscall"
)

// Result is what a setup leaves for the guest.
type Result struct {
	// Descriptors are in the order of wire.SYNLogIndex and the following indexes. They are nil without a redirect.
	Descriptors []int
	// IsRouted is wire.NetworkSetup.IsRouted, and Gateways are those of the engine's network.
	IsRouted bool
	Gateways []netip.Addr
	// DirectHosts are the names and blocks that a routed sandbox reaches without the proxy.
	DirectHosts []string
	// Warning is a notice for the sandbox's first command.
	Warning string
}

// CloseDescriptors closes Result.Descriptors, which removes the redirect of a routed namespace.
func CloseDescriptors(descriptors []int) {
	for _, descriptor := range descriptors {
		_ = syscall.Close(descriptor)
	}
}
