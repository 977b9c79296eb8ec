package berth

import (
	"context"
	"time"

	"github.com/berth/berth/internal/sandbox"
)

// MaxForkCount is the most forks that one call of ForkMany creates.
const MaxForkCount = sandbox.MaxForkCount

// ForkOptions adjust Fork and ForkMany. All but Snapshot are stored with the fork, so they apply to every later caller.
type ForkOptions struct {
	// Snapshot, if set, names the snapshot to copy instead of the current state.
	Snapshot string
	// Network is open, allowlist or none. One that is looser than this sandbox's is rejected.
	Network string
	// Env is added to this sandbox's variables.
	Env map[string]string
	// ForwardEnv names further variables that each caller passes on, and that are never stored.
	ForwardEnv []string

	// Labels, Annotations and AutoResume are as in Options, and are not inherited.
	Labels, Annotations map[string]string
	// TTL is the fork's own, or NoTTL. Without one, the fork has this sandbox's deadline and OnExpiry.
	TTL        time.Duration
	OnExpiry   string
	AutoResume bool
}

// Fork makes the sandbox of a new task as a copy of this one: its files, packages, shell state,
// services and stored settings, without its processes or snapshots. The fork is running, and
// must be closed. If the task has a sandbox, the error is ErrExists. Files that Remove
// has kept for it move to the task TASK.kept-N, which a notice of this sandbox names.
//
// Mounts are not copied. Those given to this sandbox alone, and its mounted
// directory, are read-only in the fork. The profile's apply as to any sandbox.
func (s *Sandbox) Fork(ctx context.Context, task string, o ForkOptions) (*Sandbox, error) {
	fork, err := s.client.Operations().Fork(ctx, task, sandbox.ForkOptions(o))
	if err != nil {
		return nil, err
	}
	return &Sandbox{fork}, nil
}

// ForkMany is Fork for the tasks prefix-1 to prefix-count, from one snapshot. It creates all of them or none.
// Forks that have a service or run the image's entrypoint are running. Others may be Parked, and start at their first call.
// Each must be closed.
func (s *Sandbox) ForkMany(ctx context.Context, prefix string, count int, o ForkOptions) ([]*Sandbox, error) {
	clients, err := s.client.Operations().ForkMany(ctx, prefix, count, sandbox.ForkOptions(o))
	if err != nil {
		return nil, err
	}
	forks := make([]*Sandbox, len(clients))
	for index, client := range clients {
		forks[index] = &Sandbox{client}
	}
	return forks, nil
}
