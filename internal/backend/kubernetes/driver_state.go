package kubernetes

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
)

// driverState says where a sandbox is. The names are empty until it has been made once.
type driverState struct {
	clusterNamespace
	remote.Names
	Share        string   `json:"share,omitempty"`
	RuntimeClass string   `json:"runtime_class,omitempty"`
	NodeSelector []string `json:"node_selector,omitempty"`
	// State is the guest's directory in the volume. A pod deletes all others, which
	// is how shells and logs go from a volume that nothing has mounted.
	State string `json:"state,omitempty"`
	// Workdir is the image's.
	Workdir string `json:"workdir,omitempty"`
	// Pod is set while the sandbox is this machine's to remove.
	Pod string `json:"pod,omitempty"`
}

func (b *Backend) getConfiguredState() driverState {
	keys := b.host.Config.Terminal.Kubernetes
	state := driverState{Context: keys.Context, Namespace: keys.Namespace, Share: keys.Share, RuntimeClass: keys.RuntimeClass,
		NodeSelector: keys.NodeSelector}
	if keys.Kubeconfig != "" {
		state.Kubeconfig = b.host.Config.HostPath(keys.Kubeconfig)
	}
	return state
}

// findMovedKey names a key by which the settings now point away from the sandbox.
func (state driverState) findMovedKey(now driverState) string {
	switch {
	case now.Context != "" && now.Context != state.Context:
		return config.KeyKubernetesContext
	case now.Namespace != "" && now.Namespace != state.Namespace:
		return config.KeyKubernetesNamespace
	case now.Share != "" && now.Share != state.Share:
		return config.KeyKubernetesShare
	}
	return ""
}

// checkDrift fails if the settings ask for another pod than the sandbox has.
func (state driverState) checkDrift(now driverState) error {
	const remake = "has changed since the sandbox was created; `berth reset` applies it, and keeps /workspace and /root"
	switch {
	case state.findMovedKey(now) != "":
		return config.Errorf(state.findMovedKey(now), "has changed since the sandbox was created; set it back, or `berth rm` the sandbox")
	case now.RuntimeClass != "" && now.RuntimeClass != state.RuntimeClass:
		return config.Errorf(config.KeyKubernetesRuntimeClass, remake)
	case len(now.NodeSelector) > 0 && !slices.Equal(now.NodeSelector, state.NodeSelector):
		return config.Errorf(config.KeyKubernetesNodeSelector, remake)
	}
	return nil
}

// loadDriverState returns the stored driver state, or the one that a new sandbox would have.
func (b *Backend) loadDriverState(ctx context.Context, s *backend.Sandbox) (state driverState, k kubectl, err error) {
	if state, err = backend.DecodeDriverState[driverState](s); err == nil && state.Name == "" {
		state = b.getConfiguredState()
		if state.Names, err = remote.NamesOf(s, state.Share); err == nil {
			state.clusterNamespace, err = state.resolveDefaults(ctx)
		}
	}
	if err != nil {
		return state, k, err
	}
	state.Names = state.ResolveFor(s)
	state.Kubeconfig = cmp.Or(b.getConfiguredState().Kubeconfig, state.Kubeconfig)
	k, err = state.newKubectl()
	return state, k, err
}
