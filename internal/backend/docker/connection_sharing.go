package docker

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// ListDialInputs implements backend.ConnectionSharer. Docker's config.json names the current context.
func (b *Backend) ListDialInputs(context.Context, *backend.Sandbox) (backend.DialInputs, error) {
	e, err := b.engine()
	return backend.DialInputs{
		Settings:         []any{e.Path, b.host.Config.Terminal.Transport},
		VariablePrefixes: []string{"DOCKER_", "CONTAINER_", "CONTAINERS_", "PODMAN_"},
		Files:            []string{getClientConfigPath()},
	}, err
}
