package sandbox

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// The states that a record adds to those of an engine.
const (
	Parked  backend.State = "parked"
	Unknown backend.State = "unknown"
	// Removed means that only persistent files and snapshots remain.
	Removed backend.State = "removed"
)

// Summary is what a sandbox's record and its engine say of it.
type Summary struct {
	backend.Sandbox
	Backend, Mount, ID string
	State              backend.State
	Created, LastUsed  time.Time
	KeepsPackages      bool
	store.Metadata

	// engineState is State without what the record adds. It is empty if the engine was not asked, or failed.
	engineState backend.State
	isUnstarted bool
}

func (s resolvedSandbox) summarize(status backend.Status) Summary {
	state := cmp.Or(status.State, Unknown)
	switch {
	case s.Phase == store.PhaseRemoved:
		state = Removed
	case s.IsPaused:
		state = backend.Paused
	case state == backend.Absent && (s.Phase == store.PhaseParked || s.Phase.IsPending()):
		state = Parked
	}
	return Summary{
		Sandbox: s.Sandbox, Backend: s.Backend, Mount: string(s.Mount), ID: status.ID, State: state,
		Created: s.Created, LastUsed: s.LastUsed, KeepsPackages: s.keepsPackages(),
		Metadata: s.Metadata, engineState: status.State, isUnstarted: s.IsUnstarted,
	}
}

// Inspector describes a sandbox. It takes no lock, starts nothing, and does not count as a use.
type Inspector struct{ client *Client }

// Describe returns the summary of a sandbox that exists. If the engine fails, the state is Unknown.
func (i Inspector) Describe(ctx context.Context) (Summary, error) {
	record, err := i.client.Identity.ReadExisting()
	if err != nil {
		return Summary{}, err
	}
	return i.DescribeRecord(ctx, record)
}

// DescribeStored is Describe without the engine.
func (i Inspector) DescribeStored() (Summary, error) {
	sandbox, err := i.client.resolveExisting()
	if err != nil {
		return Summary{}, err
	}
	return sandbox.summarize(backend.Status{}), nil
}

// DescribeRecord is Describe for the sandbox's record in any phase.
func (i Inspector) DescribeRecord(ctx context.Context, record *store.Record) (Summary, error) {
	sandbox, err := i.client.resolver.resolve(record)
	if err != nil {
		return Summary{}, err
	}
	status, err := sandbox.FindStatus(ctx)
	return sandbox.summarize(status), err
}

// resolveIfRunning resolves the sandbox, and reports whether it is running.
func (i Inspector) resolveIfRunning(ctx context.Context) (sandbox resolvedSandbox, isRunning bool, err error) {
	if sandbox, err = i.client.resolveExisting(); err != nil {
		return sandbox, false, err
	}
	status, err := sandbox.FindStatus(ctx)
	return sandbox, status.State == backend.Running, err
}

// QueryActivity asks a running guest what it is doing. For a sandbox in another state, all is zero.
func (i Inspector) QueryActivity(ctx context.Context, request wire.ActivityRequest) (wire.ActivityResult, error) {
	sandbox, isRunning, err := i.resolveIfRunning(ctx)
	if !isRunning {
		return wire.ActivityResult{}, err
	}
	return queryActivity(ctx, sandbox, request)
}

// ListPorts asks a running guest for its listening ports. A sandbox in another state has none.
func (i Inspector) ListPorts(ctx context.Context) ([]wire.ListeningPort, error) {
	sandbox, isRunning, err := i.resolveIfRunning(ctx)
	if !isRunning {
		return nil, err
	}
	conn, ports, err := callOnNewConn(ctx, sandbox, activityTimeout, wire.ListPorts, wire.None{})
	if err != nil {
		return nil, err
	}
	return ports, conn.Close()
}

// MeasureDiskUsage adds up what this machine and a container engine hold for the sandbox's record, in any phase.
func (i Inspector) MeasureDiskUsage(ctx context.Context, record *store.Record) (int64, error) {
	sandbox, err := i.client.resolver.resolve(record)
	if err != nil {
		return 0, err
	}
	var engineSize int64
	var engineQuery errgroup.Group
	if sizer, isSizer := sandbox.driver.(backend.Sizer); isSizer {
		engineQuery.Go(func() (err error) {
			engineSize, err = sizer.Size(ctx, &sandbox.Sandbox, fstree.ListSubdirs(record.SnapshotsDir()))
			return err
		})
	}
	// The guest is a hard link to the cache's, and private sandboxes count for themselves.
	hostSize := fstree.MeasureSize(sandbox.Sandbox.Dir, backend.BinDir, store.PrivateDir)
	err = engineQuery.Wait()
	return hostSize + engineSize, err
}

// ListSnapshots returns the snapshots that have a name, oldest first.
func (i Inspector) ListSnapshots() ([]snapshot.Info, error) {
	record, err := i.client.Identity.ReadExisting()
	if err != nil {
		return nil, err
	}
	return listNamedSnapshots(record)
}

// listNamedSnapshots never returns nil.
func listNamedSnapshots(record *store.Record) ([]snapshot.Info, error) {
	snapshots, err := snapshot.Catalog{Dir: record.SnapshotsDir()}.List()
	infos := []snapshot.Info{}
	for _, one := range snapshots {
		if !one.IsStale() {
			infos = append(infos, one.Info)
		}
	}
	return infos, err
}
