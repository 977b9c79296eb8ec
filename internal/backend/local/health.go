package local

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// CheckHealth implements backend.HealthChecker.
func (b *Backend) CheckHealth(ctx context.Context, _ backend.Spec) (backend.Health, error) {
	health := backend.Health{Summary: "runs commands as you, with no confinement and no limits"}
	health.UnenforcedLimits = map[string]backend.Problem{}
	for _, key := range backend.LimitKeys {
		health.UnenforcedLimits[key] = backend.Problem{}
	}
	_, err := b.GetBinaryPath(ctx)
	return health, err
}

// ValidateSpec implements backend.Backend.
func (b *Backend) ValidateSpec(_ context.Context, s *backend.Sandbox) error {
	if err := b.RefuseImage("local", s.Spec); err != nil {
		return err
	}
	return checkSpec(s.Spec)
}
