// Package ssh runs sandboxes in an account on another machine, through the
// system's ssh client. The host is the only boundary.
package ssh

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// root holds Berth's files in the remote account's home.
const (
	root     = ".berth-remote"
	rootWord = `"$HOME"/` + root
)

// Backend implements backend.Backend.
type Backend struct {
	host backend.Host
	remote.Mirror
}

// New returns the backend.
func New(host backend.Host) backend.Backend {
	return &Backend{host: host, SharedHome: true}
}

// driverState says where a sandbox was made.
type driverState struct {
	Destination
	remote.Names
}

func (state driverState) getWorkspace() string { return "workspaces/" + state.StorageOwner }

func (b *Backend) getConfiguredDestination() Destination {
	c := b.host.Config
	t := c.Terminal.SSH
	d := Destination{Host: t.Host, User: t.User}
	if c.IsSet(config.KeySSHPort) {
		d.Port = t.Port
	}
	if t.Key != "" {
		d.Key = c.HostPath(t.Key)
	}
	if t.Config != "" {
		d.Config = c.HostPath(t.Config)
	}
	return d
}

// findMovedKey names the key by which the settings now point at another account than the sandbox's.
func (b *Backend) findMovedKey(state driverState) string {
	switch now := b.getConfiguredDestination(); {
	case now.Host == "" || state.Host == "":
	case now.Host != state.Host:
		return config.KeySSHHost
	case now.User != state.User:
		return config.KeySSHUser
	case now.Port != state.Port:
		return config.KeySSHPort
	}
	return ""
}

// resolveDriverState returns the sandbox's state, with the configured Destination if that is the same account: its key may be a new one.
func (b *Backend) resolveDriverState(s *backend.Sandbox) (driverState, error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if configured := b.getConfiguredDestination(); configured.Host != "" && b.findMovedKey(state) == "" {
		state.Destination = configured
	}
	return state, err
}

// withResident runs fn on the sandbox's guest, in the account where it was made.
func (b *Backend) withResident(ctx context.Context, s *backend.Sandbox, fn func(driverState, remote.Resident) error) error {
	state, err := b.resolveDriverState(s)
	if err != nil {
		return err
	}
	if state.Host == "" {
		return newNoHostError()
	}
	if state.Name == "" {
		if state.Names, err = remote.NamesOf(s, ""); err != nil {
			return err
		}
	}
	state.Names = state.ResolveFor(s)
	sh, err := state.Shell(ctx)
	if err != nil {
		return err
	}
	return state.ClassifyError(fn(state, remote.Resident{Shell: sh, Dir: rootWord + "/sandboxes/" + state.Name, Cache: rootWord + "/guests"}))
}

// Find implements backend.Backend.
func (b *Backend) Find(ctx context.Context, s *backend.Sandbox) (status backend.Status, err error) {
	err = b.withResident(ctx, s, func(state driverState, guest remote.Resident) (err error) {
		if status.State, err = guest.State(ctx); err == nil && status.State != backend.Absent {
			status.ID = state.Host + ":" + root + "/sandboxes/" + state.Name
		}
		return err
	})
	return status, err
}

func (b *Backend) checkSpec(spec backend.Spec) error {
	const unconfined = "the ssh backend confines nothing"
	switch {
	case b.host.Config.Source(config.KeyImage).Layer >= config.FromSandbox: // one in the profile is for its containers
		return config.Errorf(config.KeyImage, "the ssh backend runs no image; leave out --image")
	case spec.Network != config.NetworkOpen:
		return config.Errorf(config.KeyNetwork, "%s cannot be enforced: %s", spec.Network, unconfined)
	case spec.InMemory:
		return config.Errorf(config.KeyPersistent, "the ssh backend always keeps its files on disk; unset it")
	case slices.ContainsFunc(spec.Volumes, config.Volume.IsNamed):
		return config.Errorf(config.KeyVolumes, "the ssh backend has no named volumes")
	}
	if err := spec.RejectLimits(unconfined); err != nil {
		return err
	}
	return remote.CheckSpec(spec, "ssh")
}

// ValidateSpec implements backend.Backend.
func (b *Backend) ValidateSpec(_ context.Context, s *backend.Sandbox) error {
	if s.DriverState == nil && b.getConfiguredDestination().Host == "" {
		return newNoHostError()
	}
	return b.checkSpec(s.Spec)
}

func newNoHostError() error {
	return config.Errorf(config.KeySSHHost, "the ssh backend needs a host; run `berth config set ssh_host HOST`")
}

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	if err := b.checkSpec(s.Spec); err != nil {
		return losses, err
	}
	s.Spec.Image = ""
	if old, _ := backend.DecodeDriverState[driverState](s); b.findMovedKey(old) != "" {
		_, _ = fmt.Fprintf(b.host.Progress, "berth: any files of the task's earlier sandbox stay on %s, in ~/%s/%s\n",
			old.Host, root, old.getWorkspace())
		s.DriverState = nil
		losses.Files = true
	}
	if s.DriverState != nil {
		err = b.withResident(ctx, s, func(state driverState, guest remote.Resident) error {
			out, err := remote.RunForOutput(ctx, guest.Shell, fmt.Sprintf("[ -d %s/%s ] || echo lost", rootWord, state.getWorkspace()))
			losses.Files = out == "lost"
			return err
		})
		if err != nil {
			return losses, err
		}
	}
	_, err = b.Start(ctx, s, backend.Status{})
	return losses, err
}

// Start implements backend.Backend. The sandbox gets this host's guest.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, _ backend.Status) (losses backend.Losses, err error) {
	return losses, b.withResident(ctx, s, func(state driverState, guest remote.Resident) error {
		if _, err := guest.Start(ctx, b.host, s); err != nil {
			return err
		}
		return s.SetDriverState(state)
	})
}

// Dial implements backend.Backend.
func (b *Backend) Dial(ctx context.Context, s *backend.Sandbox) (conn io.ReadWriteCloser, err error) {
	if state, _ := backend.DecodeDriverState[driverState](s); b.findMovedKey(state) != "" {
		return nil, config.Errorf(b.findMovedKey(state),
			"has changed since the sandbox was created on %s; set it back, or `berth rm` the sandbox", state.Host)
	}
	err = b.withResident(ctx, s, func(_ driverState, guest remote.Resident) (err error) {
		conn, err = guest.Dial(ctx)
		return err
	})
	return conn, err
}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context, s *backend.Sandbox, _ backend.StartedGuest) (boot wire.BootRequest, err error) {
	err = b.withResident(ctx, s, func(state driverState, guest remote.Resident) error {
		// Only its owner may look into the account's sandboxes.
		home, err := remote.RunForOutput(ctx, guest.Shell,
			fmt.Sprintf(`chmod 700 %s && mkdir -p %[1]s/%s && echo "$HOME"`, rootWord, state.getWorkspace()))
		boot = wire.BootRequest{Home: home, Cwd: path.Join(home, root, state.getWorkspace())}
		return cmp.Or(err, s.SetDriverState(state))
	})
	return boot, err
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	return b.withResident(ctx, s, func(_ driverState, guest remote.Resident) error { return guest.Stop(ctx, "") })
}

// Remove implements backend.Backend. The account's home is never Berth's to delete.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if s.DriverState == nil && b.ValidateSpec(ctx, s) != nil {
		return nil // it was refused before the host was asked
	}
	return b.withResident(ctx, s, func(state driverState, guest remote.Resident) error {
		script := remote.EraseCopies(s) + "; " + guest.BuildEraseScript(depth)
		if depth >= backend.PersistentFiles {
			script += "; " + remote.RemoveTree(rootWord+"/"+state.getWorkspace())
		}
		return guest.Stop(ctx, script)
	})
}
