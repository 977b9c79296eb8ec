package guest

import (
	"context"
	"path/filepath"

	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// installTrust replaces the certificate authorities that the boot installed. A process that is running keeps those.
func (s *server) installTrust(ctx context.Context, trust wire.Trust, stream *wire.Stream) (wire.None, error) {
	s.booting.Lock()
	defer s.booting.Unlock()
	if s.booted.Load() == nil {
		return wire.None{}, wire.Errorf(wire.Conflict, "the sandbox has not booted")
	}
	if s.trustsAuthority.Load() { // another client was quicker
		return wire.None{}, nil
	}
	directory := filepath.Join(s.Scratch, inherit.UpdateDir)
	trustEnv, err := inherit.Apply(wire.Inherited{Trust: &trust}, directory)
	if err == nil {
		err = inherit.WriteCertificates(&trust, stream, directory)
	}
	if err != nil {
		return wire.None{}, err
	}
	s.systemTrust.install(&trust, s.Scratch)
	fixed := mergeEnv(s.bootEnv, trustEnv)
	s.vars.SetFixed(fixed)
	if hasPrivilegedPeer(stream.Conn()) {
		s.users.replaceFixedVariables(ctx, fixed)
	}
	s.trustsAuthority.Store(trust.HasAuthority)
	return wire.None{}, nil
}

// replaceFixedVariables is setFixedVariables, and also updates the user guests that are running.
func (r *userRegistry) replaceFixedVariables(ctx context.Context, pairs []string) {
	r.setFixedVariables(pairs)
	r.startMu.Lock()
	defer r.startMu.Unlock()
	r.sendVariables(ctx)
}
