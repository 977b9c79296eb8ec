package sandbox

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// Package berth documents these.
const (
	MaxLabelCount      = 64
	MaxLabelKeyBytes   = 256
	MaxLabelValueBytes = 4096
	MaxAnnotationBytes = 64 << 10

	NoTTL  time.Duration = -1
	MaxTTL               = 3650 * 24 * time.Hour

	ExpiryRemove = store.ExpiryRemove
	ExpiryPause  = store.ExpiryPause
)

// UpdateOptions are berth.UpdateOptions, which documents them and converts to this type.
type UpdateOptions struct {
	Labels       map[string]string
	RemoveLabels []string
	Annotations  map[string]string
	TTL          time.Duration
	MinTTL       time.Duration
	ExtendTTL    time.Duration
	OnExpiry     string
	AutoResume   *bool
}

// getUpdate returns the metadata in the options of a new sandbox.
func (o Options) getUpdate() UpdateOptions {
	update := UpdateOptions{Labels: o.Labels, Annotations: o.Annotations, TTL: o.TTL, OnExpiry: o.OnExpiry}
	if o.AutoResume {
		update.AutoResume = new(true)
	}
	return update
}

func (o ForkOptions) getUpdate() UpdateOptions {
	return Options{Labels: o.Labels, Annotations: o.Annotations, TTL: o.TTL, OnExpiry: o.OnExpiry, AutoResume: o.AutoResume}.getUpdate()
}

// IsEmpty reports whether the update changes nothing.
func (u UpdateOptions) IsEmpty() bool {
	hasTTL := u.TTL != 0 || u.MinTTL != 0 || u.ExtendTTL != 0
	return len(u.Labels)+len(u.RemoveLabels)+len(u.Annotations) == 0 && !hasTTL && u.OnExpiry == "" && u.AutoResume == nil
}

// validateForNewSandbox rejects an update that no new sandbox would accept.
func (u UpdateOptions) validateForNewSandbox() error { return u.applyTo(&store.Metadata{}) }

// applyTo changes metadata, or after an error leaves it as it was.
func (u UpdateOptions) applyTo(metadata *store.Metadata) error {
	updated := *metadata
	updated.Labels = mergeMaps(metadata.Labels, u.Labels)
	for _, key := range u.RemoveLabels {
		if _, isSet := u.Labels[key]; isSet {
			return wire.Errorf(wire.Invalid, "the label %.80q cannot be both set and removed", key)
		}
		delete(updated.Labels, key)
	}
	if err := validateLabels(updated.Labels); err != nil {
		return err
	}
	updated.Annotations = mergeMaps(metadata.Annotations, u.Annotations)
	maps.DeleteFunc(updated.Annotations, func(_, value string) bool { return value == "" })
	if err := validateAnnotations(updated.Annotations); err != nil {
		return err
	}
	if err := u.applyToExpiry(&updated.Expiry); err != nil {
		return err
	}
	if u.AutoResume != nil {
		updated.AutoResume = *u.AutoResume
	}
	*metadata = updated
	return nil
}

func (u UpdateOptions) applyToExpiry(expiry *store.Expiry) error {
	switch u.OnExpiry {
	case "":
	case ExpiryRemove, ExpiryPause:
		expiry.Action = u.OnExpiry
	default:
		return wire.Errorf(wire.Invalid, "the action at expiry is %.80q, and must be %s or %s", u.OnExpiry, ExpiryRemove, ExpiryPause)
	}
	longest := max(u.TTL, u.MinTTL, u.ExtendTTL)
	switch {
	case u.TTL < NoTTL || u.MinTTL < 0 || u.ExtendTTL < 0:
		return newTTLError(min(u.TTL, u.MinTTL, u.ExtendTTL))
	case longest > MaxTTL:
		return newTTLError(longest)
	case u.TTL != 0 && u.MinTTL != 0 || u.ExtendTTL != 0 && (u.TTL != 0 || u.MinTTL != 0):
		return wire.Errorf(wire.Invalid, "a TTL can be set or extended, but not both")
	case u.TTL == NoTTL:
		*expiry = store.Expiry{Action: expiry.Action}
	case u.TTL > 0, u.MinTTL > 0 && expiry.TTL > 0 && time.Until(expiry.Deadline) < u.MinTTL:
		expiry.TTL = longest
		expiry.Restart()
	case u.ExtendTTL > 0:
		return extendExpiry(expiry, u.ExtendTTL)
	}
	return nil
}

// newTTLError takes the largest duration for one that has overflowed.
func newTTLError(ttl time.Duration) error {
	const day = 24 * time.Hour
	value := ttl.String()
	if ttl == math.MaxInt64 {
		value = "out of range"
	} else if ttl > day {
		value = fmt.Sprintf("%.7g days", ttl.Hours()/day.Hours())
	}
	return wire.Errorf(wire.Invalid, "the TTL is %s; it must be positive, and at most %d days", value, MaxTTL/day)
}

func extendExpiry(expiry *store.Expiry, extension time.Duration) error {
	switch {
	case expiry.TTL == 0:
		return wire.Errorf(wire.Invalid, "the sandbox has no TTL to extend; set one first")
	case expiry.Deadline.IsZero(): // it was paused at its deadline
		expiry.TTL = min(expiry.TTL+extension, MaxTTL)
	case time.Until(expiry.Deadline)+extension > MaxTTL:
		return newTTLError(time.Until(expiry.Deadline) + extension)
	default:
		expiry.Deadline = expiry.Deadline.Add(extension).Truncate(time.Millisecond)
	}
	return nil
}

// mergeMaps returns a new map, or nil if both are empty.
func mergeMaps(stored, added map[string]string) map[string]string {
	if len(stored)+len(added) == 0 {
		return nil
	}
	merged := map[string]string{}
	maps.Copy(merged, stored)
	maps.Copy(merged, added)
	return merged
}

func validateLabels(labels map[string]string) error {
	if len(labels) > MaxLabelCount {
		return wire.Errorf(wire.Invalid, "a sandbox has at most %d labels, and this would have %d", MaxLabelCount, len(labels))
	}
	for key, value := range labels {
		if key == "" || len(key) > MaxLabelKeyBytes || strings.Contains(key, "=") || !utf8.ValidString(key) {
			return wire.Errorf(wire.Invalid, "the label key %.80q has %d bytes, and must be 1 to %d bytes of UTF-8, without =",
				key, len(key), MaxLabelKeyBytes)
		}
		if len(value) > MaxLabelValueBytes || !utf8.ValidString(value) {
			return wire.Errorf(wire.Invalid, "the value of the label %.80q has %d bytes, and must be at most %d bytes of UTF-8",
				key, len(value), MaxLabelValueBytes)
		}
	}
	return nil
}

func validateAnnotations(annotations map[string]string) error {
	byteCount := 0
	for key, value := range annotations {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return wire.Errorf(wire.Invalid, "the annotation %.80q must be UTF-8", key)
		}
		byteCount += len(key) + len(value)
	}
	if byteCount > MaxAnnotationBytes {
		return wire.Errorf(wire.Invalid, "a sandbox's annotations are at most %d bytes, and these are %d", MaxAnnotationBytes, byteCount)
	}
	return nil
}

// applyUpdate changes the record's metadata, and does not save it.
func (m *Machine) applyUpdate(update UpdateOptions) error {
	if m.Sandbox.Private && update.TTL > 0 {
		return wire.Errorf(wire.Unsupported, "a private sandbox ends with its client, and takes no TTL; set docker_persist_across_processes")
	}
	if update.OnExpiry == ExpiryPause {
		if _, err := m.getPauser(); err != nil {
			return err
		}
	}
	return update.applyTo(&m.Metadata)
}

// Update changes the sandbox's labels, annotations, TTL and resume policy. It does not start the sandbox.
func (o Operations) Update(ctx context.Context, update UpdateOptions) error {
	if err := o.client.CheckFallback(); err != nil { // a TTL deletes the sandbox
		return err
	}
	return o.withMachine(ctx, func(machine *Machine) error {
		previousRemovalTime := machine.Expiry.GetRemovalTime()
		if err := machine.applyUpdate(update); err != nil {
			return err
		}
		// The engine is first, so that it never removes a sandbox whose record has a later deadline.
		if !machine.Expiry.GetRemovalTime().Equal(previousRemovalTime) {
			if err := machine.setEngineDeadline(ctx, machine.Expiry.GetRemovalTime()); err != nil {
				return err
			}
		}
		return machine.Save()
	})
}

// setEngineDeadline has an engine that outlasts this machine remove the sandbox after deadline. Zero cancels that.
func (m *Machine) setEngineDeadline(ctx context.Context, deadline time.Time) error {
	if expirer, isExpirer := m.driver.(backend.Expirer); isExpirer {
		return expirer.SetDeadline(ctx, &m.Sandbox, deadline)
	}
	return nil
}

// inheritMetadata sets the metadata of a new fork. It inherits only the parent's deadline, unless options has a TTL.
func (m *Machine) inheritMetadata(parent *store.Record, options ForkOptions) error {
	m.Origin = &store.Origin{Task: parent.Identity.Task, Mount: parent.Identity.Mount, Snapshot: options.Snapshot}
	if options.TTL == 0 && parent.Expiry.TTL > 0 {
		m.Expiry = parent.Expiry
		if m.Expiry.Deadline.IsZero() {
			m.Expiry.Restart()
		}
		m.client.Notices.Add("the fork expires at " + m.Expiry.Deadline.Local().Format(time.DateTime) +
			", since its parent has a TTL; `berth update --ttl` changes that")
	}
	return m.applyUpdate(options.getUpdate())
}
