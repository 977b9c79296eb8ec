package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/fstree"
)

// BuildSpec returns the sandbox that settings describe. mount is the directory under --mount-cwd, if any.
func BuildSpec(settings *config.Config, mount string) (backend.Spec, error) {
	terminal := settings.Terminal
	spec := backend.Spec{
		Image:          terminal.Image,
		InMemory:       !terminal.Persistent,
		HostUser:       terminal.RunAsHostUser,
		AllowSetuid:    terminal.AllowSetuid,
		KeepEntrypoint: terminal.KeepEntrypoint,
		ExtraArgs:      terminal.ExtraArgs,
		Network:        settings.Network(),
		Limits:         backend.Limits{CPU: terminal.CPU, MemoryMB: terminal.MemoryMB, DiskMB: terminal.DiskMB, PIDs: terminal.PIDs},
	}
	var err error
	if spec.Network != config.NetworkNone {
		if spec.Allow, err = policy.ExpandEntries(terminal.NetworkAllow); err != nil {
			return spec, config.Errorf(config.KeyNetworkAllow, "%w", err)
		}
	}
	if spec.Secrets, err = expandSecretHosts(terminal.Secrets); err != nil {
		return spec, err
	}
	for _, key := range slices.Concat([]string{config.KeyImage}, backend.LimitKeys) {
		if settings.IsSet(key) {
			spec.ExplicitKeys = append(spec.ExplicitKeys, key)
		}
	}
	if image := settings.CloudImage(); image != "" {
		spec.Image = image
		spec.ExplicitKeys = append(spec.ExplicitKeys, config.KeyImage)
	}
	for _, text := range terminal.Volumes {
		volume, err := config.ParseVolume(text)
		if err != nil {
			return spec, err
		}
		if !volume.IsNamed() {
			volume.Source = settings.HostPath(volume.Source)
		}
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(earlier config.Volume) bool { return earlier.Target == volume.Target })
		spec.Volumes = append(spec.Volumes, volume)
	}
	if !spec.HasMountAt(backend.Workspace) {
		spec.Project = mount
	}
	for _, file := range terminal.CredentialFiles {
		volume, err := resolveCredential(settings, file)
		if err != nil {
			return spec, err
		}
		spec.Credentials = append(spec.Credentials, volume)
	}
	return spec, nil
}

func resolveCredential(settings *config.Config, file string) (config.Volume, error) {
	volume := config.Volume{Source: settings.HostPath(file), ReadOnly: true}
	userHome, err := os.UserHomeDir()
	isInUserHome := err == nil && fstree.IsWithin(volume.Source, userHome) && volume.Source != userHome
	switch {
	case fstree.IsWithin(settings.Root, volume.Source) || fstree.IsWithin(settings.Dir(), volume.Source):
	case fstree.IsWithin(volume.Source, settings.Dir()):
		volume.Target = ".berth" + strings.TrimPrefix(volume.Source, settings.Dir())
	case isInUserHome && (strings.HasPrefix(file, "~") || filepath.IsAbs(file)):
		volume.Target = strings.TrimPrefix(volume.Source, filepath.Clean(userHome)+"/")
	}
	if volume.Target == "" {
		return volume, config.Errorf(config.KeyCredentialFiles,
			"%s must be inside %s or start with ~/; mount anything else with docker_volumes", file, settings.Dir())
	}
	return volume, nil
}

// checkCredentials runs before an engine is given the mounts. A missing file would
// be mounted as an empty directory, or rejected without its key's name.
func checkCredentials(spec backend.Spec) error {
	for _, credential := range spec.Credentials {
		if _, err := os.Stat(credential.Source); errors.Is(err, fs.ErrNotExist) {
			return config.Errorf(config.KeyCredentialFiles, "%s does not exist", credential.Source)
		}
	}
	return nil
}
