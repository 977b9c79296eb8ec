package hostenv

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// CollectExtraRoots returns, in PEM, the certificate authorities that the host's variables add to its system bundle.
func CollectExtraRoots(c *config.Config) string {
	if trust := collectTrust(c, true, func(error) {}); trust != nil { // Collect reports the warnings
		return trust.PEM
	}
	return ""
}

// CollectTrustWithAuthority returns the host's certificate authorities, and certificate, which is the sandbox's own in PEM.
func CollectTrustWithAuthority(c *config.Config, capabilities backend.Capabilities, certificate string) *wire.Trust {
	certificates := certificate + CollectExtraRoots(c)
	// The bundle replaces the roots that a client ships with, and an image may have no others.
	if !capabilities.HostSystem {
		certificates += readSystemBundle(inherit.FindSystemBundle())
	}
	trust := &wire.Trust{HasCertificates: true, HasAuthority: true, PEM: certificates}
	if capabilities.Images {
		trust.SystemAuthority = certificate
	}
	return trust
}
