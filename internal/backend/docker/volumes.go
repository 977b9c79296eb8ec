package docker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
)

// An engine leaves anonymous volumes out of a saved layer, and deletes them with
// the container. So Berth names those that an image or docker_extra_args ask for.

func getVolumePrefix(s *backend.Sandbox) string {
	return "berth-" + strings.ToLower(s.InstanceID) + "-"
}

// getNamedVolume replaces the anonymous volume at a path.
func getNamedVolume(s *backend.Sandbox, target string) string {
	return fmt.Sprintf("%s%.6x", getVolumePrefix(s), sha256.Sum256([]byte(target)))
}

// listNamedVolumes lists those that the engine has.
func (e engine) listNamedVolumes(ctx context.Context, s *backend.Sandbox) ([]string, error) {
	out, err := e.Output(ctx, operationTimeout, "volume", "ls", "--quiet", "--filter", "name="+getVolumePrefix(s))
	return slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !strings.HasPrefix(name, getVolumePrefix(s)) }), err
}

// splitAnonymousVolumes takes the anonymous volumes out of extra arguments.
func splitAnonymousVolumes(args []string) (rest, targets []string) {
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		target := ""
		if (name == "-v" || name == "--volume") && !strings.Contains(value, ":") {
			target = value
		} else if fields := strings.Split(strings.TrimPrefix(value, "type=volume,"), ","); name == "--mount" && len(fields) == 1 {
			_, target, _ = strings.Cut(fields[0], "=")
		}
		if !path.IsAbs(target) || name == "--mount" && strings.HasPrefix(value, "type=") && !strings.HasPrefix(value, "type=volume,") {
			rest = append(rest, args[i])
			continue
		}
		targets = append(targets, path.Clean(target))
		if !joined {
			i++
		}
	}
	return rest, targets
}

// buildVolumeArgs returns the arguments for named volumes, followed by what is left of the extra ones.
func (p plan) buildVolumeArgs() []string {
	s := p.sandbox
	if s.Private {
		return s.Spec.ExtraArgs
	}
	extra, targets := splitAnonymousVolumes(s.Spec.ExtraArgs)
	for target := range maps.Keys(p.Image.Config.Volumes) {
		targets = append(targets, path.Clean(target))
	}
	slices.Sort(targets)
	var args []string
	for _, target := range slices.Compact(targets) {
		_, inMemory := p.buildTmpfsOptions()[target]
		mentioned := slices.ContainsFunc(extra, func(arg string) bool {
			return slices.Contains(strings.FieldsFunc(arg, func(c rune) bool { return c == ':' || c == ',' || c == '=' }), target)
		})
		if inMemory || mentioned || s.Spec.HasMountAt(target) || slices.Contains(s.Spec.ListPersistentTargets(p.Home), target) ||
			!path.IsAbs(target) || strings.Contains(target, ":") {
			continue
		}
		mount := getNamedVolume(s, target) + ":" + target
		if slices.Contains(p.existingVolumes, getNamedVolume(s, target)) {
			mount += ":nocopy" // or one that was emptied would get the image's files again
		}
		args = append(args, "--volume", mount)
	}
	return append(args, extra...)
}
