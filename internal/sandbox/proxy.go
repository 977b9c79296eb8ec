package sandbox

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/launcher"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// guestSocketTimeout is how long a guest that answers over another transport has to listen on the host too.
const guestSocketTimeout = 2 * time.Second

// proxyCheckInterval is how often WatchProxy checks that the proxy runs.
const proxyCheckInterval = time.Second

// startProxy has the sandbox served, with the given values of its secrets. loadSpec returns the spec to enforce.
func startProxy(
	ctx context.Context, sandbox resolvedSandbox, variables []wire.Variable, values map[string]control.Value,
	loadSpec func() (backend.Spec, error),
) error {
	proxy := launcher.Proxy{Sandbox: &sandbox.Sandbox}
	return proxy.Start(ctx, sandbox.profile.NewHost(sandbox.settings), func(settings *control.Settings) error {
		spec, err := loadSpec()
		if err != nil {
			return err
		}
		settings.Remedy = sandbox.buildRemedy()
		settings.Secrets = secret.FromVariables(variables)
		settings.Values = values
		settings.Rules, err = sandbox.buildRules(spec)
		return err
	})
}

// getLockedSpec is the loadSpec of a caller that holds the sandbox's lock.
func (s resolvedSandbox) getLockedSpec() (backend.Spec, error) { return s.Sandbox.Spec, nil }

// readStoredSpec is the loadSpec of any other caller: another process may have changed the allowlist.
func (s resolvedSandbox) readStoredSpec() (backend.Spec, error) {
	record, err := s.Identity.ReadExisting()
	if err != nil {
		return backend.Spec{}, err
	}
	return record.Sandbox.Spec, nil
}

// startWithProxy runs start, and starts the proxy as soon as the new guest listens, while that still builds its jail.
func (m *Machine) startWithProxy(ctx context.Context, start func() (backend.Losses, error)) (backend.Losses, error) {
	m.isProxyStarted = false
	m.prefetchInherited()
	if !m.getCapabilities().Proxied {
		return start()
	}
	record := *m.Record // start changes the original
	sandbox := m.resolvedSandbox
	sandbox.Record = &record
	proxyCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	proxyErr := make(chan error)
	go func() {
		_, err := startProxyForBoot(proxyCtx, sandbox)
		proxyErr <- err // the boot retries, and reports it
	}()
	losses, err := start()
	if err != nil {
		cancel()
	}
	m.isProxyStarted = <-proxyErr == nil && err == nil
	return losses, err
}

// ensureProxyForBoot is startProxyForBoot, unless startWithProxy has started a proxy that still runs.
func (m *Machine) ensureProxyForBoot(ctx context.Context) (string, error) {
	isStarted := m.isProxyStarted
	m.isProxyStarted = false
	if isStarted && m.getCapabilities().Proxied && (launcher.Proxy{Sandbox: &m.Sandbox}).IsRunning() {
		return launcher.GuestSocket, nil
	}
	return startProxyForBoot(ctx, m.resolvedSandbox)
}

// startProxyForBoot starts the proxy of a guest that is about to boot. It returns the
// path of its socket in the sandbox, or "" if the sandbox has none.
func startProxyForBoot(ctx context.Context, sandbox resolvedSandbox) (string, error) {
	if !sandbox.getCapabilities().Proxied {
		return "", nil
	}
	variables, err := sandbox.listVariables()
	if err != nil {
		return "", err
	}
	err = launcher.ErrNoGuestSocket
	if runtime.GOOS == "linux" && sandbox.Sandbox.WaitForSocket(ctx, guestSocketTimeout) {
		launcher.Proxy{Sandbox: &sandbox.Sandbox}.Detach()
		err = startProxy(ctx, sandbox, variables, sandbox.listSecretValues(), sandbox.getLockedSpec)
	}
	if errors.Is(err, launcher.ErrNoGuestSocket) && ctx.Err() == nil {
		err = config.Errorf(config.KeyNetwork,
			"%s needs an engine that runs on this machine's own kernel, and %w; use open or none", sandbox.Sandbox.Spec.Network, err)
	}
	return launcher.GuestSocket, err
}

// ensureProxy restarts a proxy that was killed. A failure is only a notice, since the call may not need the network.
func ensureProxy(ctx context.Context, session *GuestSession, notices *Notices) {
	if !session.sandbox.getCapabilities().Proxied {
		return
	}
	if proxy := (launcher.Proxy{Sandbox: &session.sandbox.Sandbox}); proxy.IsRunning() {
		proxy.RepairSocket()
		return
	}
	err := startProxy(ctx, session.sandbox, session.Env, session.secrets.values, session.sandbox.readStoredSpec)
	if err == nil {
		restartProxies(ctx, session.sandbox.profile)
	} else if !errors.Is(err, launcher.ErrNoGuestSocket) && ctx.Err() == nil {
		notices.Add("the sandbox has no network, because its proxy cannot be started; `berth stop` restarts both: " + err.Error())
	}
}

// WatchProxy restarts a proxy that is killed while a command or terminal runs on the session, until stop is called or ctx ends.
func (s *GuestSession) WatchProxy(ctx context.Context) (stop func()) {
	if !s.sandbox.getCapabilities().Proxied {
		return func() {}
	}
	stopped := make(chan struct{})
	// Most commands end before the timer starts the goroutine.
	timer := time.AfterFunc(proxyCheckInterval, func() {
		for s.isOpen() && ctx.Err() == nil {
			ensureProxy(ctx, s, &Notices{}) // the next call reports a failure
			select {
			case <-stopped:
				return
			case <-time.After(proxyCheckInterval):
			}
		}
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}

// restartProxies gives the profile's other running sandboxes their network back, since
// the process that was killed served them too. Each one's next call retries what fails.
func restartProxies(ctx context.Context, profile Profile) {
	records, _ := store.ListRecords(profile.Config)
	for _, record := range records {
		if (launcher.Proxy{Sandbox: &record.Sandbox}).IsRunning() {
			continue
		}
		// The lock keeps the record's policy that of the guest which runs.
		_, _ = profile.NewClientOf(record.Identity).Operations().IfUnlocked(ctx, func(machine *Machine) (bool, error) {
			variables, err := machine.listVariables()
			if err != nil || machine.Phase != store.PhaseCreated || !machine.getCapabilities().Proxied {
				return false, err
			}
			// This caller's values may be another account's. The proxy reads .env, and the sandbox's next call sends the rest.
			return true, startProxy(ctx, machine.resolvedSandbox, variables, nil, machine.getLockedSpec)
		})
	}
}

// sendSecretsToProxy has a running proxy mask masked and inject values, which may have been rotated since it started.
func sendSecretsToProxy(sandbox resolvedSandbox, masked secret.Set, values map[string]control.Value) error {
	if !sandbox.getCapabilities().Proxied {
		return nil
	}
	return launcher.Proxy{Sandbox: &sandbox.Sandbox}.SendSecrets(masked, values)
}
