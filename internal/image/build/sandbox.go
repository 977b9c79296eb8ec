package build

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/native"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/launcher"
	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

const (
	// sandboxDirName is the name of every step's directory, and so of the one audit record that has the refused connections.
	sandboxDirName = "image-build"
	// pingInterval keeps the guest from reaching wire.OwnerTimeout.
	pingInterval = time.Second
)

// stepSandbox is a booted sandbox that has no record, and ends with this process.
type stepSandbox struct {
	*native.BuildSandbox
	layers *layer.Store
	record *backend.Sandbox
	conn   *wire.Conn

	stopOnce sync.Once
	stopErr  error
}

// startSandbox boots a sandbox on chain, with the profile's limits and allowlist and none of its variables or volumes.
func (b *builder) startSandbox(ctx context.Context, chain layer.Chain, mounts []wire.Entry, network string) (*stepSandbox, error) {
	scratchDir, err := b.session.CreateScratchDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(scratchDir, sandboxDirName)
	sandbox := &stepSandbox{layers: b.layers, record: &backend.Sandbox{
		Home: b.Host.Config.Home, Dir: dir, PersistentDir: dir, Private: true,
		Spec: backend.Spec{Network: network, Allow: b.Spec.Allow, Limits: b.Spec.Limits, ExplicitKeys: b.Spec.ExplicitKeys},
	}}
	if sandbox.BuildSandbox, err = native.StartBuildSandbox(ctx, b.Host, sandbox.record, chain, mounts); err != nil {
		return nil, fmt.Errorf("start a sandbox: %w", err)
	}
	if err := b.bootSandbox(ctx, sandbox); err != nil {
		sandbox.remove(ctx)
		return nil, fmt.Errorf("boot a sandbox: %w", err)
	}
	return sandbox, nil
}

func (b *builder) bootSandbox(ctx context.Context, sandbox *stepSandbox) error {
	transport, err := sandbox.record.DialSocket()
	if err != nil {
		return err
	}
	sandbox.conn = wire.NewClient(transport)
	if _, err := sandbox.conn.Handshake(ctx, wire.HelloRequest{Version: wire.Version, Owner: true}); err != nil {
		return err
	}
	go pingUntilClosed(sandbox.conn)
	request := wire.BootRequest{Home: "/", Inherited: b.getInherited()}
	if sandbox.record.Spec.Network != config.NetworkNone {
		if err := (launcher.Proxy{Sandbox: sandbox.record}).Start(ctx, b.Host, nil); err != nil {
			return err
		}
		request.Proxy = launcher.GuestSocket
	}
	_, err = wire.Boot.Stream(ctx, sandbox.conn, request, request.Inherited.GetBootData())
	return err
}

func pingUntilClosed(conn *wire.Conn) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-conn.Done():
			return
		case <-ticker.C:
			_ = conn.Ping() // the call in progress reports a lost connection
		}
	}
}

// getInherited returns the host's certificate authorities. Its time zone is left out, so that an image does not depend on it.
func (b *builder) getInherited() wire.Inherited {
	if b.inherited == nil {
		collected, warnings := hostenv.Collect(b.Host.Config, backend.Capabilities{})
		for _, warning := range warnings {
			b.printLine("warning: %s", warning)
		}
		b.inherited = &wire.Inherited{Trust: collected.Trust}
	}
	return *b.inherited
}

// stop ends every process of the sandbox, even if ctx has ended. It may be called again, also concurrently.
func (s *stepSandbox) stop(ctx context.Context) error {
	s.stopOnce.Do(func() {
		s.stopErr = s.Stop(context.WithoutCancel(ctx))
		if s.conn != nil {
			_ = s.conn.Close()
		}
	})
	return s.stopErr
}

// remove stops the sandbox and deletes its files. What it cannot delete is deleted after the session.
func (s *stepSandbox) remove(ctx context.Context) {
	if s.stop(ctx) == nil {
		_ = s.layers.Discard(context.WithoutCancel(ctx), s.record.Dir)
	}
}
