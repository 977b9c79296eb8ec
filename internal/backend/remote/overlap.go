package remote

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// CheckCopies refuses a copy that would replace or delete files that are to be
// kept. It is for backends that have a /workspace.
func CheckCopies(spec backend.Spec, name string) error {
	for _, v := range spec.Volumes {
		if v.IsNamed() {
			continue
		}
		if fstree.IsWithin(backend.Workspace, v.Target) {
			return config.Errorf(config.KeyVolumes, "on the %s backend a copy at %s would replace the task's files; use a directory below %s, or `berth cp`", name, v.Target, backend.Workspace)
		}
		for _, mount := range listNamedVolumeTargets(spec) {
			if fstree.IsWithin(mount, v.Target) || fstree.IsWithin(v.Target, mount) {
				return config.Errorf(config.KeyVolumes, "the copy at %s would change the files of the named volume at %s; use separate paths",
					v.Target, mount)
			}
		}
	}
	return nil
}

// listNamedVolumeTargets lists the targets of the named volumes.
func listNamedVolumeTargets(spec backend.Spec) (targets []string) {
	for _, v := range spec.Volumes {
		if v.IsNamed() {
			targets = append(targets, v.Target)
		}
	}
	return targets
}
