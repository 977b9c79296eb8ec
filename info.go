package berth

import (
	"cmp"
	"context"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// State is a sandbox's lifecycle state.
type State string

// A call brings a sandbox in any of these states back to Running, except after Pause.
const (
	Running = State(backend.Running)
	Paused  = State(backend.Paused)
	Stopped = State(backend.Stopped)
	// Absent means that the engine has lost the sandbox. Its persistent files remain.
	Absent = State(backend.Absent)
	// Parked means that its container was removed, and its files and packages saved.
	Parked = State(sandbox.Parked)
	// Unknown means that the engine query failed.
	Unknown = State(sandbox.Unknown)
)

// Removed is the state of the files and snapshots that Remove has kept. Only ListPage lists them.
const Removed = State(sandbox.Removed)

// Limits bound a sandbox's resources. Zero is no limit.
type Limits struct {
	// CPU is in cores.
	CPU      float64 `json:"cpu"`
	MemoryMB int     `json:"memory_mb"`
	DiskMB   int     `json:"disk_mb"`
	PIDs     int     `json:"pids"`
}

// Info describes a sandbox.
type Info struct {
	Task    string `json:"task"`
	Profile string `json:"profile"`
	Backend string `json:"backend"`
	State   State  `json:"state"`
	// ID and Name are the engine's.
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Image   string    `json:"image,omitempty"`
	Created time.Time `json:"created"`
	// LastUsed is when a client last attached, to within a minute.
	LastUsed time.Time `json:"last_used"`
	// Mount is the sandbox's project on the host, if it has one: the directory that is mounted at /workspace, or copied there.
	Mount string `json:"mount,omitempty"`
	// Copied means that the sandbox has a copy of Mount.
	Copied bool `json:"copied,omitempty"`
	// Dir is where the host keeps the sandbox's files. After a fork or a restore on native, they are
	// in layers, which only the sandbox can read.
	Dir     string   `json:"dir"`
	Private bool     `json:"private,omitempty"`
	Volumes []string `json:"volumes,omitempty"`
	Network string   `json:"network"`
	// Limits are those in force, which may be fewer than the defaults ask for.
	Limits Limits `json:"limits"`
	// KeepsPackages is false where Recreate keeps only /workspace and the home directory.
	KeepsPackages bool `json:"keeps_packages"`

	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"-"`
	// Origin is set for a fork.
	Origin *Origin `json:"origin,omitempty"`
	// ExpiresAt is zero without a TTL, and while the sandbox is paused at its TTL.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// OnExpiry is set if the sandbox has a TTL, or would be paused at one that is set later.
	OnExpiry   string `json:"on_expiry,omitempty"`
	AutoResume bool   `json:"auto_resume,omitempty"`
}

func convertSummary(s sandbox.Summary) Info {
	info := Info{
		Task: s.Task, Profile: s.Home.Profile, Backend: s.Backend, State: State(s.State), ID: s.ID, Name: s.Name, Image: s.Spec.Image,
		Created: s.Created, LastUsed: s.LastUsed, Mount: s.Mount, Dir: s.PersistentDir, Private: s.Private, Network: s.Spec.Network,
		Limits: Limits(s.Limits), KeepsPackages: s.KeepsPackages, Copied: s.Spec.Copy != nil,
		Labels: s.Labels, Annotations: s.Annotations, Origin: (*Origin)(s.Origin), ExpiresAt: s.Expiry.Deadline, AutoResume: s.AutoResume,
	}
	if s.Expiry.TTL > 0 || !s.Expiry.Deadline.IsZero() || s.Expiry.Action == ExpiryPause {
		info.OnExpiry = cmp.Or(s.Expiry.Action, ExpiryRemove)
	}
	for _, v := range s.Spec.Volumes {
		text := v.Source + ":" + v.Target
		if v.ReadOnly {
			text += ":ro"
		}
		info.Volumes = append(info.Volumes, text)
	}
	return info
}

// Inspect describes the sandbox, and does not start it.
func (s *Sandbox) Inspect(ctx context.Context) (Info, error) {
	summary, err := s.client.Inspector().Describe(ctx)
	return convertSummary(summary), err
}

// ReadName returns Info.Name from the sandbox's record. Unlike Inspect, it does not query the engine.
func (s *Sandbox) ReadName() (string, error) {
	record, err := s.client.Identity.ReadExisting()
	if err != nil {
		return "", err
	}
	return record.Sandbox.Name, nil
}

// List describes the sandboxes of the profile that the options name, by task.
// If an engine query fails, its sandboxes are Unknown, and the error says why.
func List(ctx context.Context, o Options) ([]Info, error) {
	page, err := ListPage(ctx, o, ListQuery{})
	return page.Sandboxes, err
}

// Usage is a sandbox's resource usage. All fields are zero unless it is running.
type Usage struct {
	// CPU is in cores, over a quarter of a second.
	CPU         float64 `json:"cpu"`
	MemoryBytes int64   `json:"memory_bytes"`
	// Processes excludes Berth's own, idle shells and what the image's entrypoint started.
	Processes int `json:"processes"`
	// Busy means that there are such processes, or that a call is in progress.
	Busy bool `json:"busy"`
}

// Usage measures the sandbox. It does not start it, nor keep it from being idle.
func (s *Sandbox) Usage(ctx context.Context) (Usage, error) {
	a, err := s.client.Inspector().QueryActivity(ctx, wire.ActivityRequest{Load: true})
	return Usage{CPU: a.CPU, MemoryBytes: a.MemoryBytes, Processes: a.Processes, Busy: a.Busy}, err
}

// DiskUsage is the bytes of the sandbox's files, packages and snapshots, on this
// machine and in a container engine. It excludes the image, the user's mounts,
// files that this user may not list, and files on a remote backend. It visits
// every file, so it is slow on a large sandbox. A layer that forks share counts
// only for the oldest sandbox that uses it.
func (s *Sandbox) DiskUsage(ctx context.Context) (int64, error) {
	record, err := s.client.Identity.ReadExisting()
	if err != nil {
		return 0, err
	}
	return s.client.Inspector().MeasureDiskUsage(ctx, record)
}
