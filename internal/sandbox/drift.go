package sandbox

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// specField ties a key that shapes a sandbox to its field of a spec.
type specField struct {
	key        string
	getPointer func(*backend.Spec) any
}

var specFields = []specField{
	{config.KeyImage, func(s *backend.Spec) any { return &s.Image }},
	{config.KeyVolumes, func(s *backend.Spec) any { return &s.Volumes }},
	{config.KeyCredentialFiles, func(s *backend.Spec) any { return &s.Credentials }},
	{config.KeyPersistent, func(s *backend.Spec) any { return &s.InMemory }},
	{config.KeyRunAsHostUser, func(s *backend.Spec) any { return &s.HostUser }},
	{config.KeyAllowSetuid, func(s *backend.Spec) any { return &s.AllowSetuid }},
	{config.KeyKeepEntrypoint, func(s *backend.Spec) any { return &s.KeepEntrypoint }},
	{config.KeyExtraArgs, func(s *backend.Spec) any { return &s.ExtraArgs }},
	{config.KeyNetwork, func(s *backend.Spec) any { return &s.Network }},
	{config.KeyNetworkAllow, func(s *backend.Spec) any { return &s.Allow }},
	{config.KeySecrets, func(s *backend.Spec) any { return &s.Secrets }},
	{config.KeyCPU, func(s *backend.Spec) any { return &s.Limits.CPU }},
	{config.KeyMemory, func(s *backend.Spec) any { return &s.Limits.MemoryMB }},
	{config.KeyDisk, func(s *backend.Spec) any { return &s.Limits.DiskMB }},
	{config.KeyPIDs, func(s *backend.Spec) any { return &s.Limits.PIDs }},
}

func (f specField) getValue(spec *backend.Spec) reflect.Value {
	return reflect.ValueOf(f.getPointer(spec)).Elem()
}

// isEqual treats a nil slice or map and an empty one as equal.
func (f specField) isEqual(a, b *backend.Spec) bool {
	valueA := f.getValue(a)
	valueB := f.getValue(b)
	isCollection := valueA.Kind() == reflect.Slice || valueA.Kind() == reflect.Map
	return isCollection && valueA.Len()+valueB.Len() == 0 || reflect.DeepEqual(valueA.Interface(), valueB.Interface())
}

// inheritFields completes desired from current, for the keys that shouldInherit
// accepts. A network that is tighter than the current one is never loosened.
func inheritFields(desired, current backend.Spec, shouldInherit func(key string) bool) backend.Spec {
	for _, field := range specFields {
		isAsRestrictive := field.key == config.KeyNetwork &&
			config.RankNetworkPolicy(desired.Network) >= config.RankNetworkPolicy(current.Network)
		if isAsRestrictive || !shouldInherit(field.key) {
			continue
		}
		field.getValue(&desired).Set(field.getValue(&current))
		desired.ExplicitKeys = slices.DeleteFunc(slices.Clone(desired.ExplicitKeys), func(key string) bool { return key == field.key })
		if slices.Contains(current.ExplicitKeys, field.key) {
			desired.ExplicitKeys = append(desired.ExplicitKeys, field.key)
		}
		switch field.key {
		case config.KeyNetwork:
			desired.Allow = current.Allow
		case config.KeyVolumes:
			desired.Project = current.Project
		}
	}
	if desired.Network == config.NetworkNone {
		desired.Allow = nil
	}
	desired.Guards = current.Guards
	desired.NetworkOverrides = current.NetworkOverrides
	return desired
}

// drift is how the settings differ from a sandbox.
type drift struct {
	keys []string
	// rejectionReason is why only `berth recreate` may apply them, if that is so.
	rejectionReason string
}

// isOnlyLimits reports whether a sandbox could take the change while it runs.
func (d drift) isOnlyLimits() bool { return len(d.keys) > 0 && containsAll(backend.LimitKeys, d.keys) }

// computeDrift compares desired with a sandbox.
func computeDrift(desired backend.Spec, sandbox backend.Stored) (result drift) {
	current := sandbox.Spec
	enforced := current
	enforced.Limits = sandbox.Limits
	for _, field := range specFields {
		// A limit that was best effort must be enforced once it is set explicitly.
		isNewlyExplicit := slices.Contains(desired.ExplicitKeys, field.key) && !slices.Contains(current.ExplicitKeys, field.key)
		differs := !field.isEqual(&desired, &current) || isNewlyExplicit && !field.isEqual(&desired, &enforced)
		followsNetwork := field.key == config.KeyNetworkAllow && desired.Network != current.Network
		if differs && !followsNetwork {
			result.keys = append(result.keys, field.key)
		}
	}
	switch {
	case len(result.keys) == 0:
	case desired.Image != current.Image:
		result.rejectionReason = fmt.Sprintf("changing its image from %q to %q would discard its installed packages", current.Image,
			desired.Image)
	case desired.InMemory && !current.InMemory:
		result.rejectionReason = "its persistent files would be inaccessible"
	case loosensIsolation(desired, current):
		result.rejectionReason = "the change would loosen its isolation"
	}
	return result
}

func loosensIsolation(desired, current backend.Spec) bool {
	becomesWritable := slices.ContainsFunc(desired.Volumes, func(volume config.Volume) bool {
		return !volume.ReadOnly && slices.ContainsFunc(current.Volumes, func(existing config.Volume) bool {
			return existing.ReadOnly && existing.Source == volume.Source && existing.Target == volume.Target
		})
	})
	loosensNetwork := config.RankNetworkPolicy(desired.Network) < config.RankNetworkPolicy(current.Network) ||
		desired.Network == current.Network && !containsAll(current.Allow, desired.Allow)
	return becomesWritable || loosensNetwork || current.HostUser && !desired.HostUser || desired.AllowSetuid && !current.AllowSetuid
}
