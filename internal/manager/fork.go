package manager

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
)

// maxConcurrentInspections bounds the engine calls of DescribeSandboxes.
const maxConcurrentInspections = 8

// ForkRequest is all that a remote caller may set on a fork.
type ForkRequest struct {
	Snapshot string            `json:"snapshot" doc:"Copy this snapshot, and not the sandbox as it is."`
	Network  string            `json:"network" enum:"open,allowlist,none" doc:"It cannot be looser than the source's."`
	Env      map[string]string `json:"env" doc:"Variables, added to the source's."`

	Ephemeral  bool     `json:"ephemeral" doc:"Purge the copy when the server exits."`
	ForwardEnv []string `json:"forward_env" doc:"Private server only. Variables to forward without storing them."`
	MetadataRequest
}

// buildOptions rejects a malformed request. The fork itself compares the network with the source's.
func (r ForkRequest) buildOptions() (berth.ForkOptions, error) {
	err := SandboxRequest{Network: r.Network, Env: r.Env}.validate(config.NetworkOpen)
	return berth.ForkOptions{
		Snapshot: r.Snapshot, Network: r.Network, Env: r.Env, ForwardEnv: r.ForwardEnv,
		Labels: r.Labels, Annotations: r.Annotations, TTL: convertTTL(r.TTLSeconds), OnExpiry: r.OnExpiry, AutoResume: r.AutoResume,
	}, err
}

// createForks calls createCopies with the options of request. It continues if ctx is cancelled, and then purges ephemeral forks.
func (m *Manager) createForks(
	ctx context.Context, source *berth.Sandbox, request ForkRequest,
	createCopies func(context.Context, berth.ForkOptions) ([]*berth.Sandbox, error),
) ([]*berth.Sandbox, error) {
	options, err := request.buildOptions()
	if err != nil {
		return nil, err
	}
	if len(request.ForwardEnv) > 0 {
		if err := m.requireTrust("forward_env"); err != nil {
			return nil, err
		}
	}
	if request.Ephemeral {
		var endCreation func()
		if options.Annotations, endCreation, err = m.beginEphemeral(); err != nil {
			return nil, err
		}
		defer endCreation()
	} else if options.TTL == 0 {
		info, err := source.Inspect(ctx)
		if err != nil {
			return nil, err
		}
		if info.Annotations[ownerAnnotation] != "" { // a persistent fork is made to outlast an ephemeral source, and so its TTL
			options.TTL = berth.NoTTL
		}
	}
	forks, err := createCopies(context.WithoutCancel(ctx), options)
	if err == nil && request.Ephemeral {
		err = discardIfCancelled(ctx, forks...)
	}
	if err != nil {
		return nil, err
	}
	for _, fork := range forks {
		m.setSecretValues(getAddress(fork), m.getSecretValues(getAddress(source)))
	}
	return forks, nil
}

// ForkSandbox copies source to a new task, and continues if ctx is cancelled.
func (m *Manager) ForkSandbox(ctx context.Context, source *berth.Sandbox, task string, request ForkRequest) (berth.Info, error) {
	address := Address{Task: task}
	if _, err := m.BuildOptions(address); err != nil {
		return berth.Info{}, err
	}
	forks, err := m.createForks(ctx, source, request, func(ctx context.Context, options berth.ForkOptions) ([]*berth.Sandbox, error) {
		defer m.lifecycleLocks.Lock(address)()
		fork, err := source.Fork(ctx, task, options)
		return []*berth.Sandbox{fork}, err
	})
	if err != nil {
		return berth.Info{}, err
	}
	return m.registerSandbox(context.WithoutCancel(ctx), getAddress(forks[0]), forks[0])
}

// ForkSandboxMany copies source to the tasks prefix-1 to prefix-count, and continues if ctx is cancelled.
func (m *Manager) ForkSandboxMany(
	ctx context.Context, source *berth.Sandbox, prefix string, count int, request ForkRequest,
) ([]berth.Info, error) {
	forks, err := m.createForks(ctx, source, request, func(ctx context.Context, options berth.ForkOptions) ([]*berth.Sandbox, error) {
		return source.ForkMany(ctx, prefix, count, options)
	})
	if err != nil {
		return nil, err
	}
	for _, fork := range forks {
		m.clients.evict(getAddress(fork))
		defer func() { _ = fork.Close() }() //nolint:gocritic // the clients have no connection, and are described first
	}
	return DescribeSandboxes(context.WithoutCancel(ctx), forks)
}

// DescribeSandboxes inspects each of clients.
func DescribeSandboxes(ctx context.Context, clients []*berth.Sandbox) ([]berth.Info, error) {
	infos := make([]berth.Info, len(clients))
	var group errgroup.Group
	group.SetLimit(maxConcurrentInspections)
	for index, client := range clients {
		group.Go(func() (err error) {
			infos[index], err = client.Inspect(ctx)
			return err
		})
	}
	return infos, group.Wait()
}
