package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// The values of Expiry.Action, which are part of the record's format.
const (
	ExpiryRemove = "remove"
	ExpiryPause  = "pause"
)

// pauseMarkerName, in a sandbox's directory, makes every call take the lock and read the record. It exists from
// before a pause until after the resume, because a client with a session does not otherwise read the record.
const pauseMarkerName = "paused"

// Metadata is the part of a record that no backend reads. A record that has any is of format 2 or later.
type Metadata struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are the private data of adapters.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Origin is set for a fork.
	Origin *Origin `json:"origin,omitempty"`
	Expiry Expiry  `json:"expiry,omitzero"`
	// IsPaused is saved after the processes are frozen, and cleared before they continue.
	IsPaused   bool `json:"paused,omitempty"`
	AutoResume bool `json:"auto_resume,omitempty"`
}

// Origin is berth.Origin, which documents it and converts from this type.
type Origin struct {
	Task     string `json:"task"`
	Mount    string `json:"mount,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
}

// Expiry is a sandbox's TTL.
type Expiry struct {
	// Deadline is zero without a TTL, and from an expiry with ExpiryPause until the resume.
	Deadline time.Time `json:"deadline,omitzero"`
	// TTL is the duration that was last set, or zero.
	TTL time.Duration `json:"ttl,omitempty"`
	// Action defaults to ExpiryRemove.
	Action string `json:"action,omitempty"`
}

// Restart sets the deadline to the TTL from now, if there is a TTL.
func (e *Expiry) Restart() {
	if e.TTL > 0 {
		e.Deadline = time.Now().Add(e.TTL).UTC().Truncate(time.Millisecond)
	}
}

// IsDue reports whether the deadline has passed.
func (e *Expiry) IsDue() bool { return !e.Deadline.IsZero() && !time.Now().Before(e.Deadline) }

// GetRemovalTime returns the deadline, or zero if the sandbox is not removed then.
func (e *Expiry) GetRemovalTime() time.Time {
	if e.Action == ExpiryPause {
		return time.Time{}
	}
	return e.Deadline
}

// IsExpired reports whether the sandbox is to be deleted, which the next holder of its lock does.
func (m *Metadata) IsExpired() bool { return m.Expiry.Action != ExpiryPause && m.Expiry.IsDue() }

// HasLabels reports whether the sandbox has every one of labels.
func (m *Metadata) HasLabels(labels map[string]string) bool {
	for key, expected := range labels {
		if value, exists := m.Labels[key]; !exists || value != expected {
			return false
		}
	}
	return true
}

func (m *Metadata) isZero() bool {
	return len(m.Labels)+len(m.Annotations) == 0 && m.Origin == nil && m.Expiry == (Expiry{}) && !m.IsPaused && !m.AutoResume
}

// selectForRemoved returns what still applies to the files of a removed sandbox.
func (m *Metadata) selectForRemoved() Metadata {
	selected := Metadata{Labels: m.Labels, Origin: m.Origin, Expiry: Expiry{Deadline: m.Expiry.GetRemovalTime()}}
	if ownerID := m.Annotations[OwnerAnnotation]; ownerID != "" {
		selected.Annotations = map[string]string{OwnerAnnotation: ownerID}
	}
	return selected
}

// OwnerAnnotation names the server that purges an ephemeral sandbox, or the files that its removal has kept.
const OwnerAnnotation = "berth.ephemeral"

func (r *Record) getPauseMarkerPath() string { return r.Sandbox.Dir + "/" + pauseMarkerName }

// HasPauseMarker reports whether the sandbox is paused or is being paused. It needs no lock, and costs one system call.
func (r *Record) HasPauseMarker() bool { return syscall.Access(r.getPauseMarkerPath(), 0) == nil }

// CreatePauseMarker makes HasPauseMarker true.
func (r *Record) CreatePauseMarker() error {
	if err := os.WriteFile(r.getPauseMarkerPath(), nil, 0o600); err != nil {
		return fmt.Errorf("mark the sandbox as paused: %w", err)
	}
	return nil
}

// RemovePauseMarker makes HasPauseMarker false.
func (r *Record) RemovePauseMarker() error {
	if err := os.Remove(r.getPauseMarkerPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("mark the sandbox as not paused: %w", err)
	}
	return nil
}
