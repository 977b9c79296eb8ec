// Package launcher has the egress program serve a sandbox, and starts the program if necessary.
package launcher

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/secret"
)

// Paths in a sandbox's directory. The sandbox cannot write backend.BinDir, and cannot see updateSocket.
const (
	socketName   = "proxy.sock"
	boundSocket  = backend.BinDir + "/" + socketName
	linkedSocket = backend.RunDir + "/" + socketName
	lockFile     = backend.BinDir + "/proxy.lock"
	updateSocket = "egress.sock"
)

// GuestSocket is the path of the proxy's socket in a confined sandbox.
const GuestSocket = backend.GuestRoot + "/" + linkedSocket

// ErrNoGuestSocket means that the guest does not listen in backend.RunDir, so no proxy can serve it.
var ErrNoGuestSocket = errors.New("the guest's socket cannot be reached from this machine")

// Proxy is the host's handle on one sandbox's proxy.
type Proxy struct {
	Sandbox *backend.Sandbox
}

func (p Proxy) getPath(name string) string { return p.Sandbox.Dir + "/" + name }

// IsRunning reports whether a process serves the sandbox. It is cheap enough for every call.
func (p Proxy) IsRunning() bool {
	isLocked, _ := filelock.IsLocked(p.getPath(lockFile)) // Start reports the error
	return isLocked
}

// Detach disowns a proxy that has yet to notice the exit of an earlier guest.
func (p Proxy) Detach() { _ = os.Remove(p.getPath(lockFile)) }

// RepairSocket links the socket of a running proxy again, if a command has deleted it.
func (p Proxy) RepairSocket() {
	if unix.Access(p.getPath(linkedSocket), unix.F_OK) != nil {
		_ = os.Link(p.getPath(boundSocket), p.getPath(linkedSocket))
	}
}

// Start has the sandbox served, unless it already is. That outlasts this process,
// and ends when the guest exits. Connections queue from the moment Start returns.
// completeSettings, which may be nil, runs once an update would reach the new proxy, so no change that it misses is lost.
func (p Proxy) Start(ctx context.Context, host backend.Host, completeSettings func(*control.Settings) error) error {
	var descriptors control.Descriptors
	defer descriptors.Close()
	var err error
	if descriptors.Liveness, err = p.openLivenessConn(); err != nil {
		return ErrNoGuestSocket
	}
	program, err := host.Egress(ctx)
	if err != nil {
		return err
	}
	if descriptors.Lock, err = p.acquireLock(ctx); descriptors.Lock == nil {
		return err
	}
	if descriptors.ProxyListener, err = p.listenForGuest(); err != nil {
		return fmt.Errorf("create the network proxy's socket: %w", err)
	}
	if descriptors.UpdateListener, err = listenUnix(p.getPath(updateSocket), 0o600); err != nil {
		return fmt.Errorf("create the network proxy's control socket: %w", err)
	}
	settings := control.Settings{
		Rules:          BuildRules(p.Sandbox.Spec),
		AuditLog:       string(audit.NewLog(p.Sandbox.Home.Dir(), p.Sandbox.PersistentDir)),
		ProxyVariables: readProxyVariables(host.Config),
	}
	if completeSettings != nil {
		if err := completeSettings(&settings); err != nil {
			return err
		}
	}
	settings.Secrets = filterHostNameSecrets(settings.Secrets)
	return newDaemon(program, host.Config.Home).register(ctx, descriptors, settings)
}

// acquireLock returns nil if a proxy holds the lock.
func (p Proxy) acquireLock(ctx context.Context) (*os.File, error) {
	if err := fstree.MakeDir(p.getPath(backend.BinDir)); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(p.getPath(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Another client holds the lock for an instant in IsRunning.
	for range (backoff.Policy{Initial: 100 * time.Microsecond, Max: 100 * time.Millisecond, Timeout: 2 * time.Second}).Attempts(ctx) {
		if p.IsRunning() {
			return nil, lock.Close()
		}
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return lock, nil
		}
	}
	_ = lock.Close()
	return nil, &os.PathError{Op: "lock", Path: lock.Name(), Err: err}
}

func (p Proxy) openLivenessConn() (*os.File, error) {
	conn, err := backend.DialUnix(filepath.Join(p.Sandbox.Dir, backend.RunDir, backend.SocketName))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.(*net.UnixConn).File()
}

// listenForGuest binds where the sandbox cannot substitute a symbolic link, and then
// hard-links the socket into backend.RunDir.
func (p Proxy) listenForGuest() (*os.File, error) {
	listener, err := listenUnix(p.getPath(boundSocket), 0o666)
	if err != nil {
		return nil, err
	}
	_ = os.RemoveAll(p.getPath(linkedSocket))
	if err := os.Link(p.getPath(boundSocket), p.getPath(linkedSocket)); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// filterHostNameSecrets keeps the values that could be part of a host name. The proxy needs no others.
func filterHostNameSecrets(secrets secret.Set) secret.Set {
	const maxHostNameLength = 253
	return slices.DeleteFunc(slices.Clone(secrets), func(one secret.Secret) bool {
		return len(one.Value) > maxHostNameLength || bytes.ContainsRune(one.Value, '\n')
	})
}

// readProxyVariables returns the host's own proxy settings, by their lower-case names.
func readProxyVariables(settings *config.Config) map[string]string {
	variables := map[string]string{}
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"} {
		lowerValue, _ := settings.Lookup(name)
		upperValue, _ := settings.Lookup(strings.ToUpper(name))
		variables[name] = cmp.Or(lowerValue, upperValue)
	}
	return variables
}
