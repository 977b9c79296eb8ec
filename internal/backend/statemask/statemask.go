// Package statemask hides Berth's state from a sandbox whose volumes contain it.
package statemask

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// ResolvePaths returns the distinct paths, with symbolic links resolved. It omits empty ones.
func ResolvePaths(paths ...string) (resolved []string) {
	for _, path := range paths {
		if realPath, err := config.RealPath(path); path != "" && err == nil && !slices.Contains(resolved, realPath) {
			resolved = append(resolved, realPath)
		}
	}
	return resolved
}

// GetStateDirs returns the directories that hold Berth's settings, its secrets and every sandbox's files.
// sandboxDir is the directory of one profile's sandboxes.
func GetStateDirs(home config.Home, sandboxDir string) []string {
	return ResolvePaths(home.Root, filepath.Dir(sandboxDir), home.Dir(), home.CacheDir())
}

// resolveSource returns a volume's host path with symbolic links resolved, or "" if it has none.
func resolveSource(volume config.Volume) string {
	if !filepath.IsAbs(volume.Source) {
		return ""
	}
	source, _ := filepath.EvalSymlinks(volume.Source)
	return source
}

// CheckVolumes rejects a volume whose source is one of stateDirs, since all of it would be hidden.
func CheckVolumes(volumes []config.Volume, stateDirs []string) error {
	for _, volume := range volumes {
		if slices.Contains(stateDirs, resolveSource(volume)) {
			return config.Errorf(config.KeyVolumes,
				"will not mount %s, because Berth keeps its own state there; mount a directory inside it", volume.Source)
		}
	}
	return nil
}

// Mount is one of the mounts that hide a directory inside a volume.
type Mount struct {
	// Source is a host directory to bind at Target. If it is "", Target gets an empty, read-only directory.
	Source string
	Target string
}

// PlanMounts returns the mounts that hide each of hiddenDirs inside a volume. In a writable volume
// the ancestors of a hidden directory become mount points too, so that the sandbox cannot rename one
// and leave a directory of its own for the host to find.
func PlanMounts(volume config.Volume, hiddenDirs []string) (mounts []Mount) {
	source := resolveSource(volume)
	if source == "" {
		return nil
	}
	contained := slices.DeleteFunc(slices.Clone(hiddenDirs), func(dir string) bool { return dir == source || !fstree.IsWithin(dir, source) })
	getTarget := func(path string) string { return filepath.Join(volume.Target, strings.TrimPrefix(path, source)) }
	for _, dir := range contained {
		if slices.ContainsFunc(contained, func(outer string) bool { return outer != dir && fstree.IsWithin(dir, outer) }) {
			continue
		}
		for parent := filepath.Dir(dir); !volume.ReadOnly && parent != source; parent = filepath.Dir(parent) {
			if bind := (Mount{Source: parent, Target: getTarget(parent)}); !slices.Contains(mounts, bind) {
				mounts = append(mounts, bind)
			}
		}
		mounts = append(mounts, Mount{Target: getTarget(dir)})
	}
	return mounts
}

// PlanAll is PlanMounts for all of a container's mounts. It omits what a deeper mount already covers.
func PlanAll(volumes []config.Volume, hiddenDirs []string) (mounts []Mount) {
	for _, volume := range volumes {
		for _, mount := range PlanMounts(volume, hiddenDirs) {
			covered := slices.ContainsFunc(volumes, func(other config.Volume) bool {
				return len(other.Target) > len(volume.Target) && fstree.IsWithin(mount.Target, other.Target)
			})
			if !covered {
				mounts = append(mounts, mount)
			}
		}
	}
	return mounts
}

// CreateBinds returns the result of PlanAll as bind mounts, for a runtime that takes nothing else.
// It creates their empty directories in the sandbox's BinDir.
func CreateBinds(s *backend.Sandbox, volumes []config.Volume, hiddenDirs []string) (binds []config.Volume, err error) {
	for index, mount := range PlanAll(volumes, hiddenDirs) {
		bind := config.Volume{Source: mount.Source, Target: mount.Target}
		if mount.Source == "" {
			bind.Source = filepath.Join(s.Dir, backend.BinDir, "mask-"+strconv.Itoa(index))
			bind.ReadOnly = true
			if err := createMaskDir(bind, volumes); err != nil {
				return nil, fmt.Errorf("create the directory that hides %s: %w", mount.Target, err)
			}
		}
		binds = append(binds, bind)
	}
	return binds, nil
}

// createMaskDir creates a mask's source with only the mount points of the volumes below its target,
// which a runtime cannot create in a read-only mount.
func createMaskDir(mask config.Volume, volumes []config.Volume) error {
	if err := errors.Join(fstree.MakeDir(filepath.Dir(mask.Source)), os.RemoveAll(mask.Source), fstree.MakeDir(mask.Source)); err != nil {
		return err
	}
	for _, volume := range volumes {
		relativePath, isBelow := strings.CutPrefix(volume.Target, mask.Target+"/")
		if !isBelow {
			continue
		}
		path := mask.Source
		for name := range strings.SplitSeq(relativePath, "/") {
			if err := fstree.MakeDir(path); err != nil {
				return err
			}
			path = filepath.Join(path, name)
		}
		if err := createMountPoint(path, resolveSource(volume)); err != nil {
			return err
		}
	}
	return nil
}

// createMountPoint creates an empty file at path if source is a file, and otherwise a directory.
func createMountPoint(path, source string) error {
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		return os.WriteFile(path, nil, 0o600)
	}
	return fstree.MakeDir(path)
}
