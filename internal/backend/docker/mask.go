package docker

import (
	"slices"

	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
)

func (b *Backend) getStateDirs() []string {
	return statemask.GetStateDirs(b.host.Config.Home, b.host.Config.SandboxDir())
}

// listMounts returns the container's mounts other than masks. A tmpfs has no source.
func (p plan) listMounts() []config.Volume {
	mounts := slices.Concat(p.listOwnMounts(), p.sandbox.Spec.Mounts(p.Home))
	for target := range p.buildTmpfsOptions() {
		mounts = append(mounts, config.Volume{Target: target})
	}
	return mounts
}

// listMaskTargets returns the paths in the container at which a volume would show one of Berth's directories.
func (p plan) listMaskTargets() (targets []string) {
	for _, mount := range statemask.PlanAll(p.listMounts(), p.stateDirs) {
		if mount.Source == "" {
			targets = append(targets, mount.Target)
		}
	}
	return targets
}

// checkMasks rejects the volumes in which Berth's directories cannot be hidden.
func (p plan) checkMasks() error {
	if err := statemask.CheckVolumes(p.sandbox.Spec.Volumes, p.stateDirs); err != nil || !p.RemoteEngine {
		return err
	}
	if targets := p.listMaskTargets(); len(targets) > 0 {
		return config.Errorf(config.KeyVolumes,
			"cannot hide Berth's own state at %s, because the engine cannot see %s; mount a directory that does not contain it",
			targets[0], p.sandbox.Dir)
	}
	return nil
}
