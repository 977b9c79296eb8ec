package docker

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/berth/berth/internal/backend"
)

// engineIdentity tells one engine from another, so that a sandbox which is looked for on the
// wrong one is not treated as removed, and created again with the same files.
type engineIdentity struct {
	ID string `json:"id"`
	// Address is how the user selects it.
	Address string `json:"address"`
}

func (i engineInfo) getIdentity() engineIdentity {
	switch host := os.Getenv("DOCKER_HOST"); {
	case i.isPodman():
		return engineIdentity{i.Store.GraphRoot, "podman (" + i.Store.GraphRoot + ")"}
	case host != "":
		return engineIdentity{i.ID, "docker (DOCKER_HOST=" + host + ")"}
	}
	return engineIdentity{i.ID, "docker (context " + cmp.Or(i.ClientInfo.Context, "default") + ")"}
}

// differsFrom is false for one engine at two addresses, and for one that was installed afresh at its address.
func (p engineIdentity) differsFrom(other engineIdentity) bool {
	return p.ID != other.ID && p.Address != other.Address
}

func (e engine) checkEngineIdentity(ctx context.Context, s *backend.Sandbox) error {
	return checkEngineIdentity(s, func() (engineInfo, error) { return e.queryInfo(ctx) })
}

// checkEngineIdentity is for a sandbox that has no container on the engine in use.
func checkEngineIdentity(s *backend.Sandbox, describe func() (engineInfo, error)) error {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil || state.Engine == (engineIdentity{}) || state.Stale || s.Private {
		return err
	}
	i, err := describe()
	if err != nil || !state.Engine.differsFrom(i.getIdentity()) {
		return err
	}
	return fmt.Errorf("%w: the sandbox %.80q is on %s, and this call uses %s; "+
		"switch back or, if that engine is gone, `berth reset` makes it here without its packages",
		backend.ErrUnavailable, s.Task, state.Engine.Address, i.getIdentity().Address)
}
