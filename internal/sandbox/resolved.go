package sandbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
)

// keyDockerNetwork is another way to set config.KeyNetwork.
const keyDockerNetwork = "terminal.docker_network"

// resolvedSandbox is a record with the settings and the backend that apply to it.
// Its methods derive values from them, and change no sandbox.
type resolvedSandbox struct {
	*store.Record
	profile Profile
	// settings are the profile's, beneath those stored with the sandbox and this client's.
	settings *config.Config
	driver   backend.Backend
	// ownEntries are the allowlist entries that the sandbox, and not its profile, was given.
	ownEntries []string
}

func (s resolvedSandbox) getCapabilities() backend.Capabilities {
	capabilities := s.driver.Capabilities(s.Sandbox.Spec)
	capabilities.Proxied = capabilities.Proxied && (!capabilities.ProxyOptional || s.Sandbox.Proxied)
	return capabilities
}

// FindStatus asks the engine for the sandbox's state. After an error the state is empty, whatever the backend has returned with it.
func (s resolvedSandbox) FindStatus(ctx context.Context) (backend.Status, error) {
	status, err := s.driver.Find(ctx, &s.Sandbox)
	if err != nil {
		return backend.Status{}, err
	}
	return status, nil
}

// locateStorage says where the sandbox's files are. Without a backend.StorageLocator they are on another machine.
func (s resolvedSandbox) locateStorage() (backend.Storage, error) {
	locator, isLocator := s.driver.(backend.StorageLocator)
	if !isLocator {
		return backend.Storage{}, nil
	}
	storage, err := locator.LocateStorage(&s.Sandbox)
	if err != nil {
		return storage, fmt.Errorf("locate the sandbox's files: %w", err)
	}
	return storage, nil
}

// canPark reports whether the sandbox can be recreated with its packages.
func (s resolvedSandbox) canPark() bool {
	_, isParker := s.driver.(backend.Parker)
	return isParker && !s.Sandbox.Private
}

// keepsPackages reports whether a recreation loses no installed package.
func (s resolvedSandbox) keepsPackages() bool {
	_, isParker := s.driver.(backend.Parker)
	if s.driver == nil || isParker && s.Sandbox.Private { // this build may lack its backend
		return false
	}
	return !s.getCapabilities().RecreateDeletesPackages
}

// getIdleTimeout returns how long the guest may go unused before it stops. Zero is no limit.
func (s resolvedSandbox) getIdleTimeout() time.Duration {
	seconds := 0
	if s.Sandbox.Private {
		seconds = s.settings.Terminal.LifetimeSeconds
	} else if !s.Sandbox.Spec.InMemory && s.getCapabilities().IdleStop {
		seconds = s.settings.Terminal.IdleStopSeconds
	}
	return time.Duration(min(seconds, 1<<31)) * time.Second
}

func (s resolvedSandbox) isFromEnvironment(key string) bool {
	return s.profile.Config.Source(key).Layer == config.FromEnvironment || key == config.KeyNetwork && s.isFromEnvironment(keyDockerNetwork)
}

// lacksVariable reports whether the sandbox got key from an environment variable that this caller does not have.
func (s resolvedSandbox) lacksVariable(key string) bool {
	return slices.Contains(s.AmbientKeys, key) && !s.isFromEnvironment(key) && s.settings.Source(key).Layer != config.FromFlag
}

// isUnset reports whether no layer gives key a value.
func (s resolvedSandbox) isUnset(key string) bool {
	if key == config.KeyImage && s.settings.CloudImage() != "" {
		return false
	}
	return s.settings.Source(key).Layer == config.FromDefault && (key != config.KeyNetwork || s.isUnset(keyDockerNetwork))
}

// buildConfiguredSpec returns the spec that the settings describe, whatever exists.
func (s resolvedSandbox) buildConfiguredSpec() (backend.Spec, error) {
	spec, err := BuildSpec(s.settings, string(s.Mount))
	if project := s.Sandbox.Spec.Copy; project != nil && err == nil {
		err = applyProjectCopy(&spec, project)
	}
	if err == nil && config.RankNetworkPolicy(s.Sandbox.Spec.Network) <= 0 { // an existing restriction stays in force
		err = s.settings.CheckNetworkIntent()
	}
	capabilities := s.driver.Capabilities(spec)
	switch {
	case s.settings.Source(config.KeyImage).Layer >= config.FromSandbox:
	case capabilities.OptionalImages && !s.followsProfileImage():
		spec.Image = s.Sandbox.Spec.Image
	case !capabilities.Images:
		spec.Image = ""
	}
	if spec.Network == config.NetworkOpen && !capabilities.Proxied {
		spec.Allow = nil // nothing would read it
	}
	if err == nil {
		err = checkSecrets(spec, capabilities, s.Backend)
	}
	return spec, err
}

// followsProfileImage reports whether the profile's image applies on a backend with backend.Capabilities.OptionalImages.
// A sandbox that was created without an image stays so.
func (s resolvedSandbox) followsProfileImage() bool {
	isNew := s.Sandbox.Spec.Network == "" // every spec that was adopted has one
	return s.settings.Terminal.Backend == registry.Auto && s.settings.IsSet(config.KeyImage) && (isNew || s.Sandbox.Spec.Image != "")
}

// buildDesiredSpec returns the spec that the settings require of an existing sandbox.
// What a caller merely lacks stays as it is. That includes a network that the
// profile has stopped mentioning, unless the user has requested a recreation.
func (s resolvedSandbox) buildDesiredSpec(isRecreating bool) (backend.Spec, error) {
	configuredSpec, err := s.buildConfiguredSpec()
	desiredSpec := inheritFields(configuredSpec, s.Sandbox.Spec, func(key string) bool {
		if key == config.KeyImage && !s.settings.IsSet(key) && !slices.Contains(s.Sandbox.Spec.ExplicitKeys, key) {
			return true // the backend may have an image of its own
		}
		isSticky := s.profile.Options.NoConfig || key == config.KeyImage || key == config.KeyNetwork && !isRecreating
		return s.lacksVariable(key) || isSticky && s.isUnset(key)
	})
	if !isRecreating {
		desiredSpec.Allow = s.selectAllowEntries(desiredSpec)
	}
	return desiredSpec, err
}

// buildApplicableSpec is buildDesiredSpec, and also rejects a change of backend, which no sandbox survives.
func (s resolvedSandbox) buildApplicableSpec(isRecreating bool) (backend.Spec, error) {
	desiredSpec, err := s.buildDesiredSpec(isRecreating)
	if name := s.settings.Terminal.Backend; err == nil && name != registry.Auto && name != s.Backend {
		return desiredSpec, &DriftError{Keys: []string{config.KeyBackend}, Reason: fmt.Sprintf(
			"it runs on %s, and not even `berth recreate` can move it to %s; pass --backend %[1]s, use another --task, or `berth rm` it",
			s.Backend, name)}
	}
	return desiredSpec, err
}
