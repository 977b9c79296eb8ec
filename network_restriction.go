package berth

import "context"

// NetworkRestriction narrows what a sandbox may reach. It cannot allow anything that the sandbox's policy does not.
type NetworkRestriction struct {
	// Deny holds allowlist entries. The entry "0.0.0.0/0" denies every name and address, and every lookup.
	Deny []string
	// Except holds the entries to which Deny does not apply.
	Except []string
}

// Restrict replaces the sandbox's restriction at once, and the zero value removes it. It is stored with the sandbox, and a
// fork inherits it. [Sandbox.Allow] and [Sandbox.Deny] take precedence. If the sandbox has a route beside Berth's proxy,
// as an open container does, the error is ErrUnsupported.
func (s *Sandbox) Restrict(ctx context.Context, restriction NetworkRestriction) error {
	return s.client.Operations().RestrictNetwork(ctx, restriction.Deny, restriction.Except)
}
