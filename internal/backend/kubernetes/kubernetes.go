// Package kubernetes runs each sandbox in a pod, through kubectl. A StatefulSet
// keeps the pod, or a Job if the sandbox is private, and a claim keeps its files.
package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// Backend implements backend.Backend.
type Backend struct {
	host backend.Host
	remote.Mirror
}

// New returns the backend.
func New(host backend.Host) backend.Backend { return &Backend{host: host, DeleteOnStop: true} }

const liveKinds = "statefulsets,jobs,pods"

// getStatus calls a sandbox whose pod was lost Stopped, since the new pod waits for a guest.
func (all objects) getStatus(s *backend.Sandbox, name string) backend.Status {
	controller := all.findController(name)
	if controller == nil {
		return backend.Status{State: backend.Absent}
	}
	for _, pod := range all {
		if at, _, _ := classifyPod(pod); at == serving && pod.isLivePodOf(controller) && (s.Private || controller.Spec.Replicas > 0) {
			return backend.Status{State: backend.Running, ID: pod.Metadata.Name}
		}
	}
	if s.Private {
		return backend.Status{State: backend.Absent}
	}
	return backend.Status{State: backend.Stopped, ID: name + "-0"}
}

// Find implements backend.Backend.
func (b *Backend) Find(ctx context.Context, s *backend.Sandbox) (backend.Status, error) {
	statuses, err := b.FindAll(ctx, []*backend.Sandbox{s})
	return statuses[0], err
}

// FindAll implements backend.BatchFinder. It asks each namespace once.
func (b *Backend) FindAll(ctx context.Context, sandboxes []*backend.Sandbox) (statuses []backend.Status, failure error) {
	statuses = make([]backend.Status, len(sandboxes))
	objectsByNamespace := map[clusterNamespace]objects{}
	for i, s := range sandboxes {
		state, k, err := b.loadDriverState(ctx, s)
		if _, done := objectsByNamespace[state.clusterNamespace]; err == nil && !done {
			selector := "--selector=berth=1"
			if len(sandboxes) == 1 {
				selector = buildNameSelector(state.Name)
			}
			if objectsByNamespace[state.clusterNamespace], err = k.listObjects(ctx, liveKinds, selector); err != nil {
				objectsByNamespace[state.clusterNamespace] = nil
			}
		}
		failure = cmp.Or(failure, err)
		if objectsByNamespace[state.clusterNamespace] != nil {
			statuses[i] = objectsByNamespace[state.clusterNamespace].getStatus(s, state.Name)
		}
		// Create finishes what a creator that was killed began, and checks whose it is.
		if statuses[i].State != "" && state.Pod == "" {
			statuses[i] = backend.Status{State: backend.Absent}
		}
	}
	return statuses, failure
}

const noPIDLimit = "Kubernetes limits processes by node, and not by pod"

func checkSpec(spec backend.Spec) (backend.Limits, error) {
	limits, err := spec.FilterEnforceableLimits(map[string]string{config.KeyPIDs: noPIDLimit})
	if spec.Network == config.NetworkAllowlist {
		err = config.Errorf(config.KeyNetwork, "the kubernetes backend has no allowlist; use none, or open with a NetworkPolicy of your own")
	}
	return limits, cmp.Or(err, remote.CheckSpec(spec, "kubernetes"), remote.CheckCopies(spec, "kubernetes"))
}

// ValidateSpec implements backend.Backend.
func (*Backend) ValidateSpec(_ context.Context, s *backend.Sandbox) error {
	_, err := checkSpec(s.Spec)
	return err
}

// CheckHealth implements backend.HealthChecker.
func (b *Backend) CheckHealth(ctx context.Context, _ backend.Spec) (e backend.Health, err error) {
	p, err := b.getConfiguredState().resolveDefaults(ctx)
	if err != nil {
		return e, err
	}
	k, err := p.newKubectl()
	if err == nil {
		_, err = k.listObjects(ctx, liveKinds+",persistentvolumeclaims", "--selector=berth=1")
	}
	return backend.Health{
		Summary:          fmt.Sprintf("context %q, namespace %q", p.Context, p.Namespace),
		UnenforcedLimits: map[string]backend.Problem{config.KeyPIDs: {What: noPIDLimit, Fix: "set podPidsLimit on the cluster's nodes"}},
	}, err
}

// Create implements backend.Backend. It joins a sandbox that the cluster already has.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	if s.Limits, err = checkSpec(s.Spec); err != nil {
		return losses, err
	}
	now := b.getConfiguredState()
	if old, _ := backend.DecodeDriverState[driverState](s); old.Name != "" && old.findMovedKey(now) != "" {
		_, _ = fmt.Fprintf(b.host.Progress, "berth: any files of the task's earlier sandbox stay in the claim %s, in the namespace %s\n",
			old.StorageOwner, old.Namespace)
		s.DriverState = nil
	}
	state, k, err := b.loadDriverState(ctx, s)
	if err != nil {
		return losses, err
	}
	if state.Pod == "" {
		state.RuntimeClass = now.RuntimeClass
		state.NodeSelector = now.NodeSelector
	} else if err := state.checkDrift(now); err != nil {
		return losses, err
	}
	state.State = cmp.Or(state.State, "state-"+strings.ToLower(rand.Text()[:8]))
	if s.Private && state.Pod != "" { // its Job has ended, and may not have gone yet
		if err := k.deleteObjects(ctx, "jobs,pods", buildNameSelector(state.Name)); err != nil {
			return losses, err
		}
	}

	if s.Spec.Network == config.NetworkOpen {
		if err := b.ensureOpenPolicy(ctx, k); err != nil {
			return losses, err
		}
	}
	controller, newClaim, err := k.ensureObjects(ctx, plan{state, s, b.host.Config.Terminal.Kubernetes})
	if err == nil {
		losses.Files = newClaim
		err = b.startPod(ctx, k, s, state, controller)
	}
	// No record will be left by which to find a claim that has never been used.
	if err != nil && newClaim && state.Share == "" && !s.Private {
		_ = k.deleteObjects(context.WithoutCancel(ctx), liveKinds+",persistentvolumeclaims", buildNameSelector(state.Name))
	}
	return losses, err
}

// ensureObjects makes whichever of a sandbox's objects are missing. Others may be
// making the policy, or a shared sandbox, at the same time.
func (k kubectl) ensureObjects(ctx context.Context, p plan) (controller *object, newClaim bool, refusal error) {
	spec, kinds := p.sandbox.Spec, "statefulsets,jobs,persistentvolumeclaims"
	if spec.Network == config.NetworkNone {
		kinds += ",networkpolicies"
	}
	for attempt := 0; ; attempt++ {
		all, err := k.listObjects(ctx, kinds, buildNameSelector(p.Name, p.StorageOwner, closedPolicy))
		if err != nil {
			return nil, newClaim, err
		}
		var missing []fields
		if spec.Network == config.NetworkNone && all.find(closedPolicy, "NetworkPolicy") == nil {
			missing = append(missing, buildNetworkPolicy())
		}
		if !spec.InMemory && all.find(p.StorageOwner, "PersistentVolumeClaim") == nil {
			missing = append(missing, p.buildVolumeClaim())
			newClaim = true
		}
		if controller = all.findController(p.Name); controller == nil {
			missing = append(missing, p.buildController())
		} else if err := p.checkSettingsMatch(p.sandbox, controller); err != nil {
			return nil, false, err
		}
		if len(missing) == 0 {
			return controller, newClaim, nil
		}
		if attempt == 2 {
			return nil, newClaim, cmp.Or(refusal, errors.New("the sandbox's objects were deleted during creation"))
		}
		refusal = k.createObjects(ctx, missing)
	}
}

// Start implements backend.Backend. The new pod gets this host's guest.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, _ backend.Status) (losses backend.Losses, err error) {
	losses, err = b.Create(ctx, s)
	losses.Packages = true // a pod's own layer ends with it
	return losses, err
}

func (b *Backend) startPod(ctx context.Context, k kubectl, s *backend.Sandbox, state driverState, controller *object) error {
	if !s.Private && state.Pod != "" { // joining another machine's sandbox changes nothing in it
		if err := k.renewSecrets(ctx, controller, b.host.Config.Terminal.Kubernetes.PullSecrets); err != nil {
			return err
		}
	}
	if !s.Private && controller.Spec.Replicas == 0 {
		if err := k.scaleController(ctx, state.Name, 1); err != nil {
			return err
		}
	}
	if err := b.waitForGuest(ctx, k, s, &state, controller); err != nil {
		return err
	}
	return s.SetDriverState(state)
}

// Dial implements backend.Backend.
func (b *Backend) Dial(ctx context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	state, k, err := b.loadDriverState(ctx, s)
	if err = cmp.Or(err, state.checkDrift(b.getConfiguredState())); err != nil {
		return nil, err
	}
	if state.Share != "" { // another machine may have made it again, with less isolation
		all, err := k.listObjects(ctx, "statefulsets", buildNameSelector(state.Name))
		if controller := all.findController(state.Name); controller != nil {
			err = state.checkSettingsMatch(s, controller)
		}
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, execTimeout,
		fmt.Errorf("%w: kubectl exec did not answer within %v", backend.ErrUnavailable, execTimeout))
	defer cancel()
	return remote.Dial(ctx, k.newShell(state.Pod, mainContainer), backend.GuestPath, backend.GuestSocket)
}

// Prepare implements backend.Backend. The guest already runs as the image's user.
func (b *Backend) Prepare(ctx context.Context, s *backend.Sandbox, _ backend.StartedGuest) (wire.BootRequest, error) {
	boot := wire.BootRequest{Home: home, Cwd: backend.Workspace}
	state, k, err := b.loadDriverState(ctx, s)
	if err == nil && state.Workdir == "" { // another process gave the pod its guest
		state.Workdir, err = remote.RunForOutput(ctx, k.newShell(state.Pod, mainContainer), "pwd")
	}
	if state.Workdir != "/" {
		boot.Cwd = state.Workdir
	}
	return boot, err
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	state, k, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	if s.Private {
		return k.deleteObjects(ctx, "jobs,pods", buildNameSelector(state.Name))
	}
	all, err := k.listObjects(ctx, "statefulsets", buildNameSelector(state.Name))
	if all.findController(state.Name) == nil {
		return err
	}
	if err := k.scaleController(ctx, state.Name, 0); err != nil {
		return err
	}
	return k.deleteObjects(ctx, "pods", buildNameSelector(state.Name))
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if s.DriverState == nil && b.ValidateSpec(ctx, s) != nil {
		return nil // it was refused before the cluster was asked
	}
	state, k, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	kinds := liveKinds
	selector := buildNameSelector(state.Name)
	switch {
	case depth >= backend.PersistentFiles && !s.Private:
		kinds += ",persistentvolumeclaims"
	case state.Pod == "" && state.Share != "": // failing to join another machine's sandbox must not end it
		selector += "," + labelInstanceID + "=" + s.InstanceID
	}
	if err = k.deleteObjects(ctx, kinds, selector); err == nil && depth >= backend.PersistentFiles && s.Private {
		err = k.deleteObjects(ctx, "persistentvolumeclaims", buildNameSelector(state.StorageOwner))
	}
	if err != nil {
		return err
	}
	state.Pod = ""
	state.Workdir = ""
	if depth >= backend.GuestState {
		state.State = ""
	}
	return s.SetDriverState(state)
}
