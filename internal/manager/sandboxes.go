package manager

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// NoSandboxError means that an address has no sandbox. It matches berth.ErrNoSandbox.
type NoSandboxError struct{ Task string }

func (e *NoSandboxError) Error() string {
	return fmt.Sprintf("there is no sandbox for the task %.200q", e.Task)
}
func (e *NoSandboxError) Unwrap() error { return berth.ErrNoSandbox }

// AcquireSandbox returns the pooled client of an existing sandbox. The caller must call release, and must not close the client.
func (m *Manager) AcquireSandbox(address Address) (client *berth.Sandbox, release func(), err error) {
	return m.clients.acquire(address, false, func() (*berth.Sandbox, error) {
		options, err := m.BuildOptions(address)
		if err != nil {
			return nil, err
		}
		client, err := berth.Find(options)
		// Any other error about a mount would tell the caller which host directories exist.
		if errors.Is(err, berth.ErrNoSandbox) || err != nil && options.MountDir {
			return nil, &NoSandboxError{Task: address.Task}
		}
		return client, err
	})
}

// getProfileOptions returns the options that select the manager's profile.
func (m *Manager) getProfileOptions() sandbox.Options {
	return sandbox.Options{Home: m.home.Root, Profile: m.home.Profile}
}

// InspectSandbox describes a sandbox without starting it.
func (m *Manager) InspectSandbox(ctx context.Context, address Address) (berth.Info, error) {
	client, release, err := m.AcquireSandbox(address)
	if err != nil {
		return berth.Info{}, err
	}
	defer release()
	return client.Inspect(ctx)
}

// CreateSandbox creates a sandbox, and continues if ctx is cancelled; an ephemeral one is then purged. If the task has one,
// a request with no settings returns it, and any other request fails unless it has Reuse.
func (m *Manager) CreateSandbox(ctx context.Context, request SandboxRequest) (info berth.Info, isNew bool, err error) {
	address := Address{Task: request.Task}
	options, err := m.BuildOptions(address)
	if err != nil {
		return info, false, err
	}
	if err := m.checkSandboxRequest(request); err != nil {
		return info, false, err
	}
	if err := request.applyProjectTo(&options); err != nil {
		return info, false, err
	}
	var ownerAnnotations map[string]string
	if request.Ephemeral {
		var endCreation func()
		if ownerAnnotations, endCreation, err = m.beginEphemeral(); err != nil {
			return info, false, err
		}
		defer endCreation()
	}

	defer m.lifecycleLocks.Lock(address)()
	info, err = m.inspectSelected(ctx, options)
	isNew = errors.Is(err, berth.ErrNoSandbox)
	options.SecretValues = nil // a new sandbox must not get those of an earlier one
	if !isNew {
		options.SecretValues = m.getSecretValues(Address(getRef(info)))
		if err != nil || !request.hasSettings() && !request.hasProject() {
			return info, false, err
		}
		if err := m.checkReuse(request, info); err != nil && request.hasSettings() {
			return info, false, err
		}
	}
	request.applyTo(&options)
	requestCtx := ctx
	ctx = context.WithoutCancel(ctx)
	isEphemeral := isNew && request.Ephemeral
	if isEphemeral {
		options.Annotations = ownerAnnotations
		if err := movePersistentFiles(ctx, options); err != nil {
			return info, false, err
		}
	}
	client, err := berth.Open(ctx, options)
	if err != nil {
		return info, false, err
	}
	if isEphemeral {
		if err := discardIfCancelled(requestCtx, client); err != nil {
			return info, false, err
		}
	}
	m.setSecretValues(getAddress(client), options.SecretValues)
	info, err = m.registerSandbox(ctx, getAddress(client), client)
	return info, isNew, err
}

// inspectSelected describes the sandbox that options select, whose project may be a parent of options.Dir.
func (m *Manager) inspectSelected(ctx context.Context, options berth.Options) (berth.Info, error) {
	if options.NoProject {
		return m.InspectSandbox(ctx, Address{Task: options.Task})
	}
	client, err := berth.Find(options)
	if err != nil {
		return berth.Info{}, err
	}
	defer func() { _ = client.Close() }() // it has no connection
	return client.Inspect(ctx)
}

// registerSandbox describes a new sandbox, and takes ownership of its client. Only a private sandbox
// needs that client. Any other gets one from berth.Find, which cannot create it again after a deletion.
func (m *Manager) registerSandbox(ctx context.Context, address Address, client *berth.Sandbox) (berth.Info, error) {
	m.clients.evict(address)
	info, err := client.Inspect(ctx)
	if err != nil || !info.Private {
		return info, errors.Join(err, client.Close())
	}
	_, release, err := m.clients.acquire(address, true, func() (*berth.Sandbox, error) { return client, nil })
	if err != nil {
		return info, err
	}
	release()
	return info, nil
}

// DeleteSandbox removes a sandbox, and continues if ctx is cancelled. With Purge it also deletes the files of one that was removed earlier.
func (m *Manager) DeleteSandbox(ctx context.Context, address Address, removeOptions berth.RemoveOptions) (err error) {
	ctx = context.WithoutCancel(ctx)
	defer m.lifecycleLocks.Lock(address)()
	defer func() {
		if err == nil {
			m.evictSandbox(address)
		}
	}()
	defer m.clients.evict(address)
	client, release, err := m.AcquireSandbox(address)
	if err == nil {
		defer release()
		err = client.Remove(ctx, removeOptions)
	}
	if !errors.Is(err, berth.ErrNoSandbox) || !removeOptions.Purge || address.Mount != "" {
		return err
	}
	options, err := m.BuildOptions(address)
	if err != nil {
		return err
	}
	return berth.Purge(ctx, options)
}

// ReadAudit returns the last limit events of a sandbox's audit record, and whether there are earlier ones.
func (m *Manager) ReadAudit(address Address, limit int) (events []berth.AuditEvent, hasMore bool, err error) {
	options, err := m.BuildOptions(address)
	if err != nil {
		return nil, false, err
	}
	if limit < 0 {
		return nil, false, wire.Errorf(wire.Invalid, "limit cannot be negative, and is %d", limit)
	}
	limit = min(limit, 1<<30) // so that adding 1 cannot overflow
	events, err = berth.Audit(options, berth.AuditQuery{Last: limit + 1})
	return events[max(0, len(events)-limit):], len(events) > limit, err
}
