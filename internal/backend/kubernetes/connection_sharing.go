package kubernetes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
)

// ListDialInputs implements backend.ConnectionSharer. The variables include those of the clouds' credential plugins.
func (b *Backend) ListDialInputs(ctx context.Context, s *backend.Sandbox) (backend.DialInputs, error) {
	state, k, err := b.loadDriverState(ctx, s)
	home, _ := os.UserHomeDir() // without one, kubectl finds no file either
	return backend.DialInputs{
		Settings:         []any{k.Path, k.Args, b.getConfiguredState()},
		VariablePrefixes: []string{"KUBECONFIG", "KUBERNETES_", "AWS_", "AZURE_", "CLOUDSDK_", "GOOGLE_"},
		Files:            filepath.SplitList(cmp.Or(state.Kubeconfig, os.Getenv("KUBECONFIG"), filepath.Join(home, ".kube", "config"))),
	}, err
}
