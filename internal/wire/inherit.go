package wire

import "strings"

// Inherited is the part of the host's configuration that a sandbox receives at each boot.
type Inherited struct {
	// Trust is nil if the host has only its distribution's certificate authorities.
	Trust *Trust `json:"trust,omitempty"`
	// TimeZone is nil if the sandbox keeps its own.
	TimeZone *TimeZone `json:"time_zone,omitempty"`
}

// AuthorityNamePrefix starts the common name of each sandbox's own certificate authority.
const AuthorityNamePrefix = "Berth sandbox "

// Trust adds certificate authorities to those of the sandbox's system.
type Trust struct {
	// HasCertificates is false if the sandbox's system bundle has them all.
	HasCertificates bool `json:"has_certificates,omitempty"`
	// HasAuthority means that one of them is the sandbox's own, which signs for the hosts of its secrets.
	HasAuthority bool `json:"has_authority,omitempty"`
	// SystemAuthority is that certificate in PEM, if the guest is to add it to the bundle of the sandbox's image.
	SystemAuthority string `json:"system_authority,omitempty"`
	// GitParameters is the value of GIT_CONFIG_PARAMETERS with which git uses the secrets, for a login shell that has lost it.
	GitParameters string `json:"git_parameters,omitempty"`
	// PEM holds the certificates on the host. It is sent as the data of Boot, since decoding
	// it from the request would leave megabytes of garbage in an idle guest.
	PEM string `json:"-"`
}

// TimeZone is the zone that commands run in.
type TimeZone struct {
	// Name is an IANA name or a POSIX rule. It is empty for a zone file that has no name.
	Name string `json:"name,omitempty"`
	// Data is the zone's TZif file, if the host has one.
	Data []byte `json:"data,omitempty"`
	// Install allows Data to be added to the system's zone database.
	Install bool `json:"install,omitempty"`
	// Fallback means that a TZ in the image's environment takes precedence.
	Fallback bool `json:"fallback,omitempty"`
}

// GetBootData returns the data of the Boot call that carries i.
func (i Inherited) GetBootData() IO {
	if i.Trust == nil || !i.Trust.HasCertificates {
		return IO{}
	}
	return IO{Stdin: strings.NewReader(i.Trust.PEM)}
}
