package ssh

import (
	"context"
	"os/exec"
	"strconv"

	"github.com/berth/berth/internal/backend"
)

// maxMasterCount is half of sshd's default MaxSessions. Each master keeps a session of the Destination's
// connection open, and once that has none left, the client logs in again for every call.
const maxMasterCount = 5

// ListDialInputs implements backend.ConnectionSharer. The client's own shared connection depends on the Destination alone.
func (b *Backend) ListDialInputs(context.Context, *backend.Sandbox) (backend.DialInputs, error) {
	path, err := exec.LookPath("ssh")
	return backend.DialInputs{Settings: []any{path, b.getConfiguredDestination()}}, err
}

// ListMasterLockPaths implements backend.MasterLimiter.
func (b *Backend) ListMasterLockPaths(s *backend.Sandbox) ([]string, error) {
	state, err := b.resolveDriverState(s)
	if err != nil {
		return nil, err
	}
	socket, err := state.ensureControlPath()
	if err != nil {
		return nil, err
	}
	paths := make([]string, maxMasterCount)
	for index := range paths {
		paths[index] = socket + ".lock" + strconv.Itoa(index)
	}
	return paths, nil
}
