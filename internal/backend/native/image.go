package native

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// imageState is what a sandbox keeps of its image, so that it does not depend on the image store.
type imageState struct {
	// Source is the Spec.Image that the root tree was created from.
	Source string       `json:"source"`
	Config image.Config `json:"config"`
	// Layers is the image's chain, so that an export can tell the sandbox's changes from it. It leases nothing.
	Layers layer.Chain `json:"layers,omitempty"`
	// MappingKey is the key of the id mapping under which the root tree's files have their owners.
	MappingKey string `json:"mapping"`
	// Home is the home directory of the image's USER.
	Home string `json:"home"`
	// HasAPT means that the image has a directory for apt's configuration files.
	HasAPT bool `json:"has_apt,omitempty"`
	// TemporaryDirs are those of /tmp and /var/tmp in which a layer of the image has files.
	TemporaryDirs []string `json:"temporary_dirs,omitempty"`
	// Seeded means that the persistent directories have been given the image's files.
	Seeded bool `json:"seeded,omitempty"`
}

// IsImageStored reports whether the image store has the image of settings.
func IsImageStored(settings *config.Config) bool {
	_, err := backend.Host{Config: settings}.OpenImageStore().Get(settings.Terminal.Image)
	return err == nil
}

// newImageState describes img, whose layers must be in the store.
func (b *Backend) newImageState(img image.Image) *imageState {
	layerDirs := b.OpenLayerStore().ListPaths(img.Layers)
	state := &imageState{Config: img.Config, Layers: img.Layers, MappingKey: img.MappingKey, Home: home}
	state.HasAPT = slices.ContainsFunc(layerDirs, func(dir string) bool { return isDir(dir + path.Dir(aptConfigPath)) })
	for _, dir := range wire.TemporaryDirs {
		if slices.ContainsFunc(layerDirs, func(layerDir string) bool { return hasEntries(layerDir, dir) }) {
			state.TemporaryDirs = append(state.TemporaryDirs, dir)
		}
	}
	if img.Config.User != "" {
		state.Home = backend.FindUserHome(readTopmostFile(layerDirs, "etc/passwd"), img.Config.User)
	}
	return state
}

// hasEntries reports whether the layer at layerDir has the directory dir, and anything in it.
func hasEntries(layerDir, dir string) bool {
	file, err := os.OpenFile(layerDir+dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	names, _ := file.Readdirnames(1)
	return len(names) > 0
}

// ensureImage returns the image name, which it pulls if the store lacks it. It rejects one whose owners this process cannot map.
func (b *Backend) ensureImage(ctx context.Context, name string) (image.Image, error) {
	img, err := b.OpenImageStore().Ensure(ctx, name, b.Progress)
	if err != nil {
		return img, err
	}
	if _, err := findMapping(img.MappingKey); err != nil {
		return img, fmt.Errorf("the files of the image %s %w; restore those ids, or build or export it again", name, err)
	}
	return img, nil
}

// ensureImageRoot gives a sandbox with an image its root tree, and returns the state that it has stored for that.
// isLost means that the sandbox had a root tree, which is gone.
func (b *Backend) ensureImageRoot(ctx context.Context, s *backend.Sandbox) (_ *imageState, isLost bool, _ error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return nil, false, err
	}
	hasRoot := b.hasRootTree(s)
	if state.Image != nil && state.Image.Source == s.Spec.Image && hasRoot {
		return state.Image, false, nil
	}
	img, err := b.ensureImage(ctx, s.Spec.Image)
	if err != nil {
		return nil, false, err
	}
	// A root tree without state is that of a creator that was killed, and commands may have run in it since.
	if state.Image != nil || !hasRoot {
		if err := b.createImageRoot(ctx, s, img); err != nil {
			return nil, false, err
		}
	}
	isLost = state.Image != nil && !hasRoot
	state.Image = b.newImageState(img)
	state.Image.Source = s.Spec.Image
	return state.Image, isLost, s.SetDriverState(state)
}

// MarkSeeded implements backend.Seeder.
func (b *Backend) MarkSeeded(ctx context.Context, s *backend.Sandbox) error {
	stored, err := backend.DecodeDriverState[driverState](s)
	if err != nil || s.Spec.Image == "" || !b.hasRootTree(s) {
		return err
	}
	state := stored.Image
	if state == nil {
		if state, _, err = b.ensureImageRoot(ctx, s); err != nil {
			return err
		}
	}
	state.Seeded = true
	return s.SetDriverState(driverState{Image: state})
}

// createImageRoot replaces the sandbox's root tree with one on the layers of img.
func (b *Backend) createImageRoot(ctx context.Context, s *backend.Sandbox, img image.Image) error {
	// Sharing the image's lease saves an fsync. It lists other layers if they were flattened, or the image was just replaced.
	if err := b.initRootTree(ctx, s, layer.Lease{Layers: img.Layers, Path: b.OpenImageStore().GetLeasePath(img)}); err != nil {
		return err
	}
	if chain, err := b.getRootTree(s).readChain(); err != nil || slices.Equal(chain, img.Layers) {
		return err
	}
	return b.initRootTree(ctx, s, layer.Lease{Layers: img.Layers})
}

// findMapping returns the id mapping that has key. Its error completes a sentence whose subject is the files.
func findMapping(key string) (idmap.Mapping, error) {
	mapping := idmap.DetectMapping()
	switch {
	case mapping.Key() == key:
		return mapping, nil
	case !idmap.KeyHasSubordinateIDs(key):
		return idmap.NewSingleMapping(), nil
	}
	return mapping, fmt.Errorf("belong to the host ids %s, and this process has %s (%s)",
		key, mapping.Key(), cmp.Or(mapping.Advice, "see /etc/subuid and /etc/subgid"))
}

// selectRootMapping returns the id mapping under which the root tree's files have the image's owners.
func (b *Backend) selectRootMapping(p plan) (idmap.Mapping, error) {
	mapping, err := findMapping(p.image.MappingKey)
	if err != nil {
		return mapping, fmt.Errorf("the sandbox's files %w; restore those ids, or run `berth reset`, which deletes the sandbox's packages", err)
	}
	if !mapping.HasSubordinateIDs() && idmap.DetectMapping().HasSubordinateIDs() && !p.isBuildStep {
		b.printWarning("the sandbox has a single id, because its image was stored without your subordinate ids; to get other users, " +
			"build the image again if you built it, and run `berth reset`, which deletes the sandbox's packages")
	}
	return mapping, nil
}

// resetFileOwners gives every persistent file to the host's user, who is the only user of a sandbox without an image.
func (b *Backend) resetFileOwners(ctx context.Context, s *backend.Sandbox) error {
	store := b.OpenLayerStore()
	if !store.Mapping().HasSubordinateIDs() {
		return nil
	}
	if err := b.MaterializeFiles(ctx, s); err != nil {
		return err
	}
	for _, t := range b.listPersistentTrees(s) {
		if !t.exists() {
			continue
		}
		if err := store.Run(ctx, layer.Call{Operation: layer.OperationResetOwners, Request: t.path}); err != nil {
			return fmt.Errorf("reset the owners of the files in %s: %w", t.path, err)
		}
	}
	return nil
}

// runsAsImageUser reports whether commands run as the image's USER. Otherwise they run as id 0,
// which is the host's user, and the only user of a mapping without subordinate ids.
func (state *imageState) runsAsImageUser(spec backend.Spec) bool {
	return spec.Project == "" && !spec.HostUser && idmap.KeyHasSubordinateIDs(state.MappingKey)
}

// getStartDir returns where new shells start by default.
func (state *imageState) getStartDir(spec backend.Spec) string {
	if workdir := state.Config.WorkingDir; spec.Project == "" && workdir != "/" && workdir != "" {
		return workdir
	}
	return backend.Workspace
}

// listVolumeDirs returns the paths of the image's VOLUME instructions that are not in one of the user's mounts.
func (state *imageState) listVolumeDirs(spec backend.Spec) (dirs []string) {
	for _, volume := range slices.Sorted(maps.Keys(state.Config.Volumes)) {
		dir := path.Join("/", volume)
		isInProject := spec.Project != "" && fstree.IsWithin(dir, backend.Workspace)
		if !isInProject && !slices.ContainsFunc(spec.Volumes, func(mount config.Volume) bool { return fstree.IsWithin(dir, mount.Target) }) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// readTopmostFile returns the content of the regular file name in the highest layer that has the name, or "".
func readTopmostFile(layerDirs []string, name string) string {
	const maxSize = 16 << 20
	for _, dir := range slices.Backward(layerDirs) {
		root, err := os.OpenRoot(dir)
		if err != nil {
			continue
		}
		info, err := root.Stat(name)
		var content []byte
		if err == nil && info.Mode().IsRegular() && info.Size() <= maxSize {
			content, _ = root.ReadFile(name)
		}
		_ = root.Close()
		if err == nil {
			return string(content)
		}
	}
	return ""
}

// buildImageBootRequest returns how to boot, which seeds the directories that cover the image's files. It updates state.
func buildImageBootRequest(s *backend.Sandbox, state *imageState, guest backend.StartedGuest) wire.BootRequest {
	seededDirs := append([]string{"/run"}, state.TemporaryDirs...)
	if s.Spec.InMemory {
		seededDirs = append(seededDirs, backend.Workspace, home, "/home")
	} else if !state.Seeded {
		seededDirs = append(seededDirs, backend.Workspace, state.Home)
	}
	seededDirs = slices.DeleteFunc(seededDirs, func(dir string) bool {
		return s.Spec.HasMountAt(dir) || slices.Contains(guest.FilledDirs, dir)
	})
	state.Seeded = true

	ownedDirs := s.Spec.ListPersistentTargets(state.Home)
	if state.Home != home && !s.Spec.HasMountAt(state.Home) { // /root stays the image's, and is root's own home
		ownedDirs = slices.DeleteFunc(ownedDirs, func(dir string) bool { return dir == home })
	}
	boot := wire.BootRequest{Home: state.Home, Cwd: state.getStartDir(s.Spec), Own: ownedDirs, OtherUsers: true, SeededDirs: seededDirs}
	boot.VolumeDirs = state.listVolumeDirs(s.Spec)
	if state.runsAsImageUser(s.Spec) {
		boot.User = state.Config.User
	}
	if s.Spec.KeepEntrypoint {
		boot.Entrypoint = state.Config.Entrypoint
	}
	return boot
}

// checkContainerSettings rejects the settings of spec that need an engine, or an image that it does not have.
func checkContainerSettings(spec backend.Spec) error {
	switch {
	case len(spec.ExtraArgs) > 0:
		return config.Errorf(config.KeyExtraArgs, "the native backend has no engine to pass them to; unset it, or use the docker backend")
	case spec.KeepEntrypoint && spec.Image == "":
		return config.Errorf(config.KeyKeepEntrypoint, "the native backend has no image without --image; unset it, or pass one")
	}
	return nil
}
