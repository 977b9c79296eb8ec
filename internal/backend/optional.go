package backend

import (
	"context"
	"time"

	"github.com/berth/berth/internal/wire"
)

// The interfaces in this file are optional, as is snapshot.Driver. As with Backend, methods that
// take a Sandbox and change it are called with it locked, and may be killed at any point.

// BatchFinder is a Backend that finds many sandboxes faster than one by one.
type BatchFinder interface {
	FindAll(context.Context, []*Sandbox) ([]Status, error)
}

// Parker is a Backend that can recreate a sandbox under another Spec, with its packages.
// Without it, only the persistent directories outlast a change of settings.
type Parker interface {
	// Park ends the sandbox and releases what the engine holds for it, except for its
	// files. The next Create brings them back. Parking twice is no error.
	Park(context.Context, *Sandbox) error
	// ListTmpfsDirs lists the sandbox's directories that end with its guest. Shared code
	// archives them through a recreation and into a snapshot.
	ListTmpfsDirs(*Sandbox) []string
}

// Seeder is a Backend whose Prepare records that the persistent directories have the image's files.
type Seeder interface {
	// MarkSeeded records that for a guest which has booted, but whose booting process ended before it saved the record.
	MarkSeeded(context.Context, *Sandbox) error
}

// Resizer is a Backend that changes the limits of a sandbox that is not Absent.
type Resizer interface {
	// Resize applies Spec.Limits and sets Limits. If only a new Create could
	// apply them, the error is errors.ErrUnsupported.
	Resize(context.Context, *Sandbox) error
}

// Syncer is a Backend that copies the host's files because it cannot mount them.
type Syncer interface {
	// Sync brings the copies up to date. It is called before every call, without
	// the lock and from many goroutines, and must be quick when nothing has changed.
	Sync(context.Context, *Sandbox, *wire.Conn) error
}

// Sweeper is a Parker whose engine keeps exited containers until they are removed.
type Sweeper interface {
	Parker
	// ListContainers lists what Berth created for this state root and profile, in any state.
	ListContainers(context.Context) ([]ContainerInfo, error)
	// RemoveContainer removes a container that no record claims, and fails if it is
	// running. It first parks one that may hold a sandbox's files.
	RemoveContainer(context.Context, ContainerInfo) error
	// ListUnclaimed describes what was saved for this state root, and belongs to none
	// of these sandboxes and snapshots. Only the user may delete it.
	ListUnclaimed(ctx context.Context, instanceIDs, snapshotDirs []string) ([]Problem, error)
}

// ContainerInfo describes a container or its equivalent.
type ContainerInfo struct {
	Status
	Name string
	// Owner and InstanceID are the Name and InstanceID of the sandbox that it was created
	// for. A helper container has no InstanceID, and holds no data.
	Owner, InstanceID string
}

// IsExpired reports whether a sandbox is known to have been stopped since before cutoff.
func (s Status) IsExpired(cutoff time.Time) bool {
	return s.State == Stopped && !s.Ended.IsZero() && s.Ended.Before(cutoff)
}

// Sizer is a Backend that keeps files outside the sandbox's directories on the host.
type Sizer interface {
	// Size is their bytes, with those of the given snapshots. It needs no lock.
	Size(ctx context.Context, s *Sandbox, snapshotDirs []string) (int64, error)
}

// HealthChecker is a Backend that can say how well it works here, without creating a sandbox.
type HealthChecker interface {
	// CheckHealth fails if the backend cannot run a sandbox at all.
	CheckHealth(context.Context, Spec) (Health, error)
}

// Health describes a backend that works.
type Health struct {
	// Summary names the engine.
	Summary string
	// Details describe what works, and need no action.
	Details []string
	// UnenforcedLimits gives the limits that cannot be enforced, by key. An empty Problem is not reported.
	UnenforcedLimits map[string]Problem
	// Problems are any others.
	Problems []Problem
}

// Problem is a fault, and what a user can do about it.
type Problem struct{ What, Fix string }

// GuestStopper is a Backend whose Stop does slow work that a sandbox which is about to start again does not need.
type GuestStopper interface {
	// StopGuest ends the sandbox's processes, and leaves it Stopped. Stopping twice is no error.
	StopGuest(context.Context, *Sandbox) error
}
