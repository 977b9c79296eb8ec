package backend

import (
	"slices"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// ProjectCopy says which project a sandbox has a copy of. Shared code makes the copy, through the guest.
type ProjectCopy struct {
	// Dir is the project on the host.
	Dir string `json:"dir"`
	// StartDir is where new shells start, relative to Dir.
	StartDir string `json:"start_dir,omitempty"`
	// Include holds the patterns of the ignored files that are copied too.
	Include []string `json:"include,omitempty"`
}

// GetProjectLink returns the path at which a sandbox with a file system of its own has a symbolic link to Workspace:
// the host path of its project. It is empty if there is no project, or if the link would be in the workspace or another mount.
func (s Spec) GetProjectLink() string {
	hostPath := s.Project
	if s.Copy != nil {
		hostPath = s.Copy.Dir
	}
	if hostPath == "" || fstree.IsWithin(hostPath, Workspace) {
		return ""
	}
	if slices.ContainsFunc(slices.Concat(s.Volumes, s.Guards), func(volume config.Volume) bool {
		return fstree.IsWithin(hostPath, volume.Target) || fstree.IsWithin(volume.Target, hostPath)
	}) {
		return ""
	}
	return hostPath
}

// HasProjectAtHostPath reports whether the mounted project is also mounted at its host path, as a repository's
// subdirectory is. Git finds the repository only from there.
func (s Spec) HasProjectAtHostPath() bool {
	return slices.Contains(s.Guards, config.Volume{Source: s.Project, Target: s.Project})
}
