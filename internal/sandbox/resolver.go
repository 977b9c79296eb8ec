package sandbox

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/secret"
)

// resolver layers a client's options over a record's settings and the profile's.
type resolver struct {
	// overrides are the client's options, as text by key.
	overrides map[string]string
	// areOverridesStored means that this client has written them to the record.
	areOverridesStored atomic.Bool
	// projectCopy, if set, is what a sandbox that this client creates has instead of a mount.
	projectCopy *backend.ProjectCopy
	// secrets receives the secrets of every configuration that is resolved.
	secrets *secret.Tracker

	mu      sync.Mutex
	profile Profile
}

// getProfile returns the profile, after reading it again if its files have changed.
func (r *resolver) getProfile() (Profile, error) {
	r.mu.Lock()
	profile := r.profile
	r.mu.Unlock()
	if !profile.Config.IsStale() {
		return profile, nil
	}
	reloaded, err := config.Load(profile.Config.Home)
	if err != nil {
		return Profile{}, err
	}
	profile.Options.reportWarnings(reloaded.Warnings...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.profile.Config = reloaded
	return r.profile, nil
}

// resolve returns record with its settings and backend. A record that names no backend is given one.
func (r *resolver) resolve(record *store.Record) (resolvedSandbox, error) {
	profile, err := r.getProfile()
	if err != nil {
		return resolvedSandbox{}, err
	}
	ownEntries := listOwnEntries(record.Settings, r.overrides)
	settings, err := layerSettings(profile.Config, record, r.overrides)
	if err == nil && config.FindDomainEntry(ownEntries) != "" && settings.Source(config.KeyNetwork).Layer == config.FromDefault {
		settings, err = settings.With(config.FromSandbox, map[string]string{config.KeyNetwork: config.NetworkAllowlist})
	}
	if err != nil {
		return resolvedSandbox{}, err
	}
	if !record.IsStored() && record.Sandbox.Spec.Copy == nil {
		record.Sandbox.Spec.Copy = r.projectCopy
	}
	variables, _ := listConfiguredVariables(settings) // the handshake reports an invalid value
	r.secrets.Add(secret.FromVariables(variables))
	if record.Backend == "" {
		record.Backend = registry.SelectCandidate(settings).Name
	}
	driver, err := profile.Backends.NewBackend(record.Backend, profile.NewHost(settings))
	sandbox := resolvedSandbox{Record: record, profile: profile, settings: settings, driver: driver, ownEntries: ownEntries}
	r.secrets.Add(buildMaskedSet(sandbox.listSecretValues()))
	return sandbox, err
}

// hasUnstoredOverrides reports whether the client has options that record lacks. Each
// client stores its own once, so that two which differ do not do so at every call.
func (r *resolver) hasUnstoredOverrides(record *store.Record) bool {
	return len(r.overrides) > 0 && !r.areOverridesStored.Load() && !maps.Equal(record.Settings, mergeSettings(record.Settings, r.overrides))
}

func layerSettings(profile *config.Config, record *store.Record, overrides map[string]string) (*config.Config, error) {
	stored := maps.Clone(record.Settings)
	// A stored network never loosens a policy that the profile has tightened since.
	restrictionRank := config.RankNetworkPolicy(profile.Network())
	isTightened := restrictionRank > config.RankNetworkPolicy(stored[config.KeyNetwork]) &&
		restrictionRank > config.RankNetworkPolicy(record.ProfileNetwork)
	if isTightened && !record.IsFirstCreation() {
		delete(stored, config.KeyNetwork)
	}
	stored = mergeSettings(stored, overrides)
	fromFlags := map[string]string{}
	for key := range overrides {
		fromFlags[key] = stored[key]
		delete(stored, key)
	}
	settings, err := profile.With(config.FromSandbox, stored)
	if err != nil {
		return nil, err
	}
	return settings.With(config.FromFlag, fromFlags)
}

// mergeSettings layers overrides over stored. Lists and maps are added to, and a
// volume replaces the one at its target.
func mergeSettings(stored, overrides map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, stored)
	for key, text := range overrides {
		merged[key] = mergeValue(key, stored[key], text)
	}
	return merged
}

func mergeValue(key, stored, override string) string {
	var pairs map[string]json.RawMessage
	var storedItems, addedItems []string
	switch {
	case stored == "" || stored == override:
	case json.Unmarshal([]byte(stored), &pairs) == nil && pairs != nil && json.Unmarshal([]byte(override), &pairs) == nil:
		merged, _ := json.Marshal(pairs) // they were just decoded
		return string(merged)
	case json.Unmarshal([]byte(stored), &storedItems) == nil && json.Unmarshal([]byte(override), &addedItems) == nil:
		if containsAll(storedItems, addedItems) {
			return encodeJSON(storedItems)
		}
		storedItems = slices.DeleteFunc(storedItems, func(item string) bool {
			return key == config.KeyVolumes && hasSameTarget(addedItems, item)
		})
		return encodeJSON(slices.Concat(storedItems, addedItems))
	}
	return override
}

func containsAll(list, items []string) bool {
	isListed := buildSet(list)
	return !slices.ContainsFunc(items, func(item string) bool { return !isListed[item] })
}

func buildSet(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// hasSameTarget reports whether one of volumes is mounted where the volume in text is.
func hasSameTarget(volumes []string, text string) bool {
	volume, err := config.ParseVolume(text)
	return err == nil && slices.ContainsFunc(volumes, func(otherText string) bool {
		other, _ := config.ParseVolume(otherText)
		return other.Target == volume.Target
	})
}
