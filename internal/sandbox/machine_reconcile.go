package sandbox

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
)

// reconcileSettings applies changed settings to the sandbox, or rejects them by name.
// It reports whether it has recreated and started the sandbox.
func (m *Machine) reconcileSettings(ctx context.Context, status backend.Status) (isRecreated bool, err error) {
	desiredSpec, err := m.buildApplicableSpec(false)
	if err != nil {
		return false, err
	}
	live := m.Sandbox.Stored
	live.Spec = m.buildLiveSpec(desiredSpec)
	changes := computeDrift(desiredSpec, live)
	if err := m.checkDrift(changes, desiredSpec, status); err != nil {
		return false, err
	}
	m.warnOfUnknownRemovals()
	liveKeys := computeDrift(live.Spec, m.Sandbox.Stored).keys
	if len(liveKeys) > 0 {
		if err := m.applyNetworkRules(ctx, live.Spec); err != nil {
			return false, err
		}
		m.client.Auditor.RecordLifecycle("update", liveKeys...)
	}
	if status.State == backend.Running && slices.Contains(liveKeys, config.KeySecrets) { // or the boot does
		m.warnOfMissingValues()
	}
	if changes.isOnlyLimits() && status.State != backend.Absent {
		if err := m.resize(ctx, desiredSpec, changes.keys); err == nil {
			changes.keys = nil
		} else if !errors.Is(err, errors.ErrUnsupported) {
			return false, err
		}
	}
	hasOutdatedGuards, err := m.restoreGuards(ctx, status)
	switch {
	case err != nil:
		return false, err
	case slices.Equal(changes.keys, []string{config.KeyVolumes}) && differsOnlyInAgentMounts(desiredSpec, m.Sandbox.Spec):
		return true, m.applyByRecreating(ctx, status, desiredSpec, changes.keys, "to mount the agent's program and login")
	case len(changes.keys) > 0:
		return true, m.applyByRecreating(ctx, status, desiredSpec, changes.keys, "to apply the changed "+strings.Join(changes.keys, ", "))
	case hasOutdatedGuards:
		cause := "to protect a file in the project that the host would run, such as .git/config, which is new or was replaced"
		if m.guardPlan != nil && workspace.HasOwnSettings(m.guardPlan.Guards) && !workspace.HasOwnSettings(m.Sandbox.Spec.Guards) {
			cause = "to give it a git configuration of its own"
		}
		return true, m.applyByRecreating(ctx, status, desiredSpec, []string{config.KeyMountCwd}, cause)
	case len(liveKeys) > 0 || m.client.resolver.hasUnstoredOverrides(m.Record):
		m.adoptSpec(desiredSpec)
		return false, m.Save()
	}
	return false, nil
}

func differsOnlyInAgentMounts(desired, current backend.Spec) bool {
	return slices.Equal(slices.DeleteFunc(slices.Clone(desired.Volumes), config.Volume.IsAgentMount),
		slices.DeleteFunc(slices.Clone(current.Volumes), config.Volume.IsAgentMount))
}

// isEmpty reports whether the sandbox holds nothing: it is a private one that has ended, or was never created.
func (m *Machine) isEmpty(status backend.Status) bool {
	return status.State == backend.Absent && (m.Sandbox.Private || m.Phase == store.PhaseCreating)
}

// checkDrift rejects the changes that no call may apply implicitly.
func (m *Machine) checkDrift(changes drift, desiredSpec backend.Spec, status backend.Status) error {
	switch {
	case m.isEmpty(status):
		return nil
	case desiredSpec.Image != m.Sandbox.Spec.Image && desiredSpec.Image != "" && !m.driver.Capabilities(desiredSpec).Images:
		reason := "it runs on " + m.Backend + ", which takes no image; use another --task, or `berth rm` it"
		return &DriftError{Keys: []string{config.KeyImage}, Reason: reason}
	case changes.rejectionReason != "":
		return m.newRecreateRequiredError(changes.keys, changes.rejectionReason)
	}
	return nil
}

// resize applies changed limits in place, or returns errors.ErrUnsupported.
func (m *Machine) resize(ctx context.Context, desiredSpec backend.Spec, keys []string) error {
	resizer, isResizer := m.driver.(backend.Resizer)
	if !isResizer {
		return errors.ErrUnsupported
	}
	resized := m.Sandbox
	resized.Spec = desiredSpec
	if err := resizer.Resize(ctx, &resized); err != nil {
		return err
	}
	m.client.Notices.Add("the sandbox now has the changed " + strings.Join(keys, ", "))
	m.client.Auditor.RecordLifecycle("resize", keys...)
	m.Sandbox = resized
	m.adoptSpec(desiredSpec)
	return m.Save()
}

// applyByRecreating recreates the sandbox if that loses nothing. cause completes its notice.
func (m *Machine) applyByRecreating(
	ctx context.Context, status backend.Status, desiredSpec backend.Spec, keys []string, cause string,
) error {
	if !m.canPark() && status.State != backend.Absent {
		if err := m.validateSpec(ctx, desiredSpec); err != nil { // which `berth recreate` would meet too
			return &DriftError{Keys: keys, Reason: "its backend refuses it: " + err.Error()}
		}
		return m.newRecreateRequiredError(keys, "making it again would lose the packages in it")
	}
	wasEmpty := m.isEmpty(status)
	wasLost := status.State == backend.Absent && m.Phase == store.PhaseCreated
	losses, err := m.recreateWithSameImage(ctx, status, desiredSpec, wire.HoldRequest{IfIdle: true})
	switch {
	case errors.Is(err, wire.Conflict):
		const reason = "something is running in it; kill its jobs and call again, or run `berth recreate`, which ends all its processes"
		return &DriftError{Keys: keys, Reason: reason}
	case err != nil:
		return err
	case wasLost:
		m.client.Notices.Add(m.describeLosses(losses, status))
	case !wasEmpty:
		m.client.Notices.Add("the sandbox was made again " + cause + "; its files, packages and shell state are kept")
	}
	m.client.Auditor.RecordLifecycle("recreate", keys...)
	return nil
}

func (m *Machine) newRecreateRequiredError(keys []string, reason string) error {
	remedy := "`berth recreate` applies the change, and ends its processes"
	if m.Sandbox.Private { // no other process can name it, and `berth recreate` is one
		remedy = "start the client again for a new private sandbox"
	}
	return &DriftError{Keys: keys, Reason: reason + "; " + remedy}
}
