// Package local runs the guest on this machine, as the user, with no confinement.
package local

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// Backend implements backend.Backend.
type Backend struct{ hosted.Guests }

// New returns the backend.
func New(host backend.Host) backend.Backend { return &Backend{hosted.Guests{Host: host}} }

type driverState struct {
	// Cwd is where new shells start.
	Cwd string `json:"cwd"`
}

// Create implements backend.Backend.
func (b *Backend) Create(ctx context.Context, s *backend.Sandbox) (losses backend.Losses, err error) {
	if err := cmp.Or(b.RefuseImage("local", s.Spec), checkSpec(s.Spec)); err != nil {
		return losses, err
	}
	s.Limits = backend.Limits{}
	return b.Start(ctx, s, backend.Status{})
}

// checkSpec refuses the settings that need confinement.
func checkSpec(spec backend.Spec) error {
	const reason = "the local backend confines nothing"
	for _, setting := range []struct {
		key string
		set bool
	}{
		{config.KeyNetwork, spec.Network != config.NetworkOpen}, {config.KeyVolumes, len(spec.Volumes) > 0},
		{config.KeyCredentialFiles, len(spec.Credentials) > 0}, {config.KeyPersistent, spec.InMemory},
	} {
		if setting.set {
			return config.Errorf(setting.key, "cannot be honoured: %s; unset it, or use the native or docker backend", reason)
		}
	}
	return spec.RejectLimits(reason)
}

// Start implements backend.Backend.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, status backend.Status) (losses backend.Losses, err error) {
	if status.State == backend.Paused {
		return losses, b.Resume(s)
	}
	run := filepath.Join(s.Dir, backend.RunDir)
	if err := fstree.Remove(run); err != nil {
		return losses, err
	}
	args := []string{"serve", "--socket", filepath.Join(run, backend.SocketName), "--scratch", filepath.Join(run, "tmp"), "--state", filepath.Join(s.Dir, backend.StateDir)}
	if s.Private {
		args = append(args, "--private")
	}
	process := hosted.Process{Request: func() wire.Launch { return wire.Launch{Args: args} }, Env: buildEnvironment(b.Config, os.Environ())}
	return losses, b.Launch(ctx, s, process)
}

// Stop implements backend.Backend. It also kills the processes that a killed guest left.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	err := b.Guests.Stop(ctx, s)
	if err == nil {
		proc.KillOrphans(filepath.Join(s.Dir, backend.StateDir))
	}
	return err
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	return b.Guests.Remove(ctx, s, depth)
}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(_ context.Context, s *backend.Sandbox, _ backend.StartedGuest) (boot wire.BootRequest, err error) {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return boot, err
	}
	if boot.Home, err = b.ensureHome(); err != nil {
		return boot, err
	}
	if _, statErr := os.Stat(state.Cwd); statErr != nil {
		if state.Cwd, statErr = filepath.Abs(cmp.Or(s.Spec.Project, b.WorkingDir)); statErr != nil {
			state.Cwd = boot.Home
		}
	}
	boot.Cwd = state.Cwd
	return boot, s.SetDriverState(state)
}

// ensureHome keeps one profile's logins and caches apart from another's.
func (b *Backend) ensureHome() (string, error) {
	mode := b.Config.Terminal.HomeMode
	if real, err := os.UserHomeDir(); err == nil && (mode == "real" || mode == "auto" && b.Config.Profile == config.DefaultProfile) {
		return real, nil
	}
	own := filepath.Join(b.Config.Dir(), backend.HomeDir)
	return own, os.MkdirAll(own, 0o700)
}

// buildEnvironment is the caller's, without secrets and Berth's own settings.
// Forwarded variables are left out too, because they arrive over the stream.
func buildEnvironment(c *config.Config, caller []string) []string {
	withheld := c.Dotenv()
	if withheld == nil {
		withheld = map[string]string{}
	}
	delete(withheld, "PATH")
	for _, name := range slices.Concat(c.Terminal.ForwardEnv, []string{"BERTH_TASK", "HERMES_TASK", "PWD", "OLDPWD", "SHLVL", "_"}) {
		withheld[name] = ""
	}
	for _, key := range c.Keys() {
		withheld[key.Variable()], withheld[key.Alias] = "", ""
	}
	return slices.DeleteFunc(slices.Clone(caller), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, listed := withheld[name]
		return listed || secret.IsSecretName(name) && !isNonSecretName(name)
	})
}

// isNonSecretName names look like a secret's, and hold a path or a person's name.
func isNonSecretName(name string) bool {
	return name == "SSH_AUTH_SOCK" || name == "XAUTHORITY" || strings.HasPrefix(name, "GIT_AUTHOR_") || strings.HasSuffix(name, "_ASKPASS")
}
